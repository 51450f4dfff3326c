//! Sparse and bit-packed rows in a model file. They are stored untransformed, and loading fits their metric again.

use safetensors::Dtype;

use super::container::{ModelReader, ModelWriter, check_field, create_corrupt_error};
use crate::engine::{AnyIndex, PreparedIndex, SearchOptions};
use crate::input::{OwnedRows, Points, RowFormat};
use crate::metric::{FittedMetric, Metric, SparseMetric};
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_allocation};

/// The setting that names the metric. A file has it if and only if its rows are sparse or bit-packed.
pub(super) const SPARSE_METRIC_SETTING: &str = "sparse_metric";
/// The names of the arrays of the fitted rows and of the zero-weight rows start with these.
pub(super) const FITTED_PREFIX: &str = "rows";
pub(super) const ZERO_WEIGHT_PREFIX: &str = "weightless_rows";

/// Adds the arrays of `rows`, whose names start with `prefix`.
pub(super) fn write_sparse_rows<'a>(rows: &'a OwnedRows, prefix: &str, writer: &mut ModelWriter<'a>) {
    match rows.format {
        RowFormat::Bits => return writer.write_array(&format!("{prefix}_bits"), &rows.bytes),
        RowFormat::F32 => writer.write_array(&format!("{prefix}_values"), &rows.f32_values),
        RowFormat::F64 => writer.write_array(&format!("{prefix}_values"), &rows.f64_values),
    }
    writer.write_array(&format!("{prefix}_offsets"), &rows.offsets);
    writer.write_array(&format!("{prefix}_columns"), &rows.columns);
}

pub(super) fn write_sparse_metric(metric: &SparseMetric, writer: &mut ModelWriter) {
    writer.write_string(SPARSE_METRIC_SETTING, metric.name);
    writer.write_number("width", metric.column_count);
}

fn list_array_names(prefix: &str) -> [String; 4] {
    ["bits", "values", "offsets", "columns"].map(|name| format!("{prefix}_{name}"))
}

/// Reads and validates the rows whose arrays start with `prefix`. Their values may be NaN or infinite.
pub(super) fn read_sparse_rows(reader: &ModelReader, prefix: &str) -> Result<OwnedRows> {
    let names = list_array_names(prefix);
    check_allocation(2 * names.iter().map(|name| reader.get_byte_count(name)).sum::<usize>(), || {
        "loading the rows".into()
    })?;
    let [bits, values, offsets, columns] = &names;
    let mut rows = OwnedRows { column_count: reader.read_setting("width")?, ..OwnedRows::default() };
    let points = if reader.get_dtype(bits).is_some() {
        rows.bytes = reader.read_array(bits, None, |_| true)?.into();
        Points::from_bits(&rows.bytes, rows.column_count)
    } else {
        rows.offsets = reader.read_array(offsets, None, |_| true)?.into();
        rows.columns = reader.read_array(columns, None, |_| true)?.into();
        if reader.get_dtype(values) == Some(Dtype::F32) {
            (rows.format, rows.f32_values) =
                (RowFormat::F32, reader.read_array(values, None, |_| true)?.into());
            Points::from_csr(&rows.offsets, &rows.columns, &rows.f32_values, rows.column_count)
        } else {
            (rows.format, rows.f64_values) =
                (RowFormat::F64, reader.read_array(values, None, |_| true)?.into());
            Points::from_csr(&rows.offsets, &rows.columns, &rows.f64_values, rows.column_count)
        }
    };
    points.map_err(create_corrupt_error)?;
    check_field(rows.is_canonical(), columns).map(|()| rows)
}

/// Reads the `row_count` rows of weight 0, for which `metric` must be defined.
pub(super) fn read_zero_weight_entries(
    reader: &ModelReader,
    metric: &FittedMetric,
    row_count: usize,
) -> Result<OwnedRows> {
    let rows = read_sparse_rows(reader, ZERO_WEIGHT_PREFIX)?;
    let is_valid = metric.validate_queries(rows.as_points()).is_ok_and(|omitted| omitted.0.is_empty());
    check_field(is_valid && rows.as_points().rows() == row_count, ZERO_WEIGHT_PREFIX).map(|()| rows)
}

/// Reports an error about the stored rows or their metric as one about the file.
pub(super) fn convert_input_error(error: Error) -> Error {
    if matches!(error, Error::Data(_) | Error::Parameter { .. }) {
        create_corrupt_error(error)
    } else {
        error
    }
}

/// Reads the `kept_count` fitted rows, and builds their index.
pub(super) fn read_inverted_index(
    reader: &ModelReader,
    metric: Metric,
    kept_count: usize,
    control: &Control,
) -> Result<(FittedMetric, AnyIndex<'static>)> {
    let rows = read_sparse_rows(reader, FITTED_PREFIX)?;
    let options = SearchOptions { metric, control: control.clone(), ..SearchOptions::default() };
    let prepared =
        PreparedIndex::from_features(rows.as_points(), None, &options).map_err(convert_input_error)?;
    check_field(prepared.omitted.0.is_empty() && rows.as_points().rows() == kept_count, FITTED_PREFIX)?;
    prepared
        .metric
        .zip(prepared.index.into_owned())
        .ok_or_else(|| create_corrupt_error("the rows are not valid"))
}
