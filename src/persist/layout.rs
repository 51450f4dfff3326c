//! A [`Layout`] in a model file, alone or as part of a clustering. Its names have the prefix `layout.`.

use std::borrow::Cow;
use std::path::Path;

use safetensors::Dtype;

use super::container::{Element, ModelReader, ModelWriter, check_field, create_corrupt_error};
use super::file::{ResultKind, UserMetadata, read_file, write_file, write_metadata};
use super::metric::{read_metric, write_metric};
use super::sparse::{
    FITTED_PREFIX, SPARSE_METRIC_SETTING, convert_input_error, read_sparse_rows, write_sparse_metric,
    write_sparse_rows,
};
use crate::input::{Elements, Embeddings, with_elements};
use crate::layout::{Layout, LayoutSettings, MAX_COMPONENTS, MAX_NEIGHBORS};
use crate::metric::{FittedMetric, Metric};
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_allocation};

const PREFIX: &str = "layout.";
/// No optimization moves a row this far, and below it a squared distance is finite.
const MAX_COORDINATE: f32 = 1e15;

impl Layout {
    /// Writes the layout, including its rows, to one file. An existing file is replaced atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &encode_layout(self, &UserMetadata::new())?)
    }

    /// Reads the layout in a file that [`save`](Self::save) or [`Clustering::save`](crate::Clustering::save) wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), |bytes| read_required_layout(&ModelReader::new(bytes)?))
    }
}

pub(crate) fn encode_layout(layout: &Layout, metadata: &UserMetadata) -> Result<Vec<u8>> {
    let mut writer = ModelWriter::default();
    ResultKind::Layout.write(&mut writer);
    write_layout(layout, &mut writer);
    write_metadata(metadata, &mut writer);
    writer.serialize()
}

pub(super) fn read_required_layout(reader: &ModelReader) -> Result<Layout> {
    read_layout(reader)?.ok_or_else(|| Error::Model("holds no layout".into()))
}

pub(super) fn write_layout<'a>(layout: &'a Layout, writer: &mut ModelWriter<'a>) {
    let LayoutSettings { component_count, neighbor_count, is_approximate, fitted_count } = layout.settings;
    writer.prefix = PREFIX;
    writer.write_number("n_components", component_count);
    writer.write_number("n_neighbors", neighbor_count);
    writer.write_number("fitted_count", fitted_count);
    writer.write_string("approximate", is_approximate);
    writer.write_array("coordinates", layout.coordinates());
    if let Some((metric, rows)) = layout.metric.sparse.zip(layout.embeddings.as_sparse_rows()) {
        write_sparse_metric(&metric, writer);
        write_sparse_rows(rows, FITTED_PREFIX, writer);
    } else {
        writer.write_string("is_f64", layout.metric.is_f64);
        write_metric(&layout.metric, writer);
        with_elements!(&layout.embeddings.elements, _, values => writer.write_array("rows", values));
    }
    writer.prefix = "";
}

/// Reads the layout, if the file has one.
pub(super) fn read_layout(reader: &ModelReader) -> Result<Option<Layout>> {
    let reader = &reader.with_prefix(PREFIX);
    if reader.get_dtype("coordinates").is_none() {
        return Ok(None);
    }
    let settings = LayoutSettings {
        component_count: reader.read_setting("n_components")?,
        neighbor_count: reader.read_setting("n_neighbors")?,
        is_approximate: reader.read_setting("approximate")?,
        fitted_count: reader.read_setting("fitted_count")?,
    };
    check_field((1..=MAX_COMPONENTS).contains(&settings.component_count), "layout.n_components")?;
    check_field((1..=MAX_NEIGHBORS).contains(&settings.neighbor_count), "layout.n_neighbors")?;
    check_allocation(reader.get_byte_count("rows") + reader.get_byte_count("coordinates"), || {
        "loading the layout".into()
    })?;
    let (metric, embeddings) = match reader.read_optional_setting(SPARSE_METRIC_SETTING)? {
        Some(metric) => read_sparse_embeddings(reader, &metric, settings.fitted_count)?,
        None => read_dense_embeddings(reader)?,
    };
    check_field(metric.sparse.is_none() || !settings.is_approximate, "layout.approximate")?;
    check_field(settings.fitted_count <= embeddings.rows(), "layout.fitted_count")?;
    let is_valid_coordinate = |value: f32| value.is_nan() || value.abs() < MAX_COORDINATE;
    let coordinates = reader.read_array(
        "coordinates",
        Some(embeddings.rows() * settings.component_count),
        is_valid_coordinate,
    )?;
    let layout = Layout::new(embeddings, metric, settings, coordinates.into_owned());
    check_field(layout.has_consistent_rows(), "layout.rows").map(|()| Some(layout))
}

fn read_dense_embeddings(reader: &ModelReader) -> Result<(FittedMetric, Embeddings<'static>)> {
    let metric = read_metric(reader, reader.read_setting("is_f64")?)?;
    let elements = match reader.get_dtype("rows").unwrap_or(Dtype::F64) {
        Dtype::F16 => Elements::F16(read_owned_rows(reader)?),
        Dtype::I8 => Elements::I8(read_owned_rows(reader)?),
        Dtype::U8 => Elements::U8(read_owned_rows(reader)?),
        Dtype::F32 => Elements::F32(read_owned_rows(reader)?),
        _ => Elements::F64(read_owned_rows(reader)?),
    };
    let embeddings = Embeddings::new(elements, metric.column_count()).map_err(create_corrupt_error)?;
    Ok((metric, embeddings))
}

/// Reads sparse or bit-packed rows, and fits `metric` again to the first `fitted_count`.
fn read_sparse_embeddings(
    reader: &ModelReader,
    metric: &Metric,
    fitted_count: usize,
) -> Result<(FittedMetric, Embeddings<'static>)> {
    let rows = read_sparse_rows(reader, FITTED_PREFIX)?;
    let fitted_rows = rows.as_points().slice_rows(0..fitted_count.min(rows.as_points().rows()));
    let (metric, _) =
        FittedMetric::fit(metric, fitted_rows, None, &Control::new()).map_err(convert_input_error)?;
    Ok((metric, Embeddings::from_sparse_rows(rows)))
}

fn read_owned_rows<V: Element>(reader: &ModelReader) -> Result<Cow<'static, [V]>> {
    Ok(reader.read_array("rows", None, |_| true)?.into_owned().into())
}
