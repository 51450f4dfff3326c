//! The centers and the fitted rows of any result.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, convert_indices};
use super::result::AnyResult;
use crate::hdbscan::Center;
use crate::input::{OwnedRows, RowFormat};

/// Peak bytes per row of finding medoids, excluding two copies of the rows.
const MEDOID_BYTES_PER_ROW: usize = 160;
/// The same for centroids.
const CENTROID_BYTES_PER_ROW: usize = 80;

#[pyfunction]
pub(super) fn medoids<'py>(py: Python<'py>, result: AnyResult) -> PyResult<Vector<'py, i64>> {
    let bytes_per_row = MEDOID_BYTES_PER_ROW + 2 * result.get_model()?.row_bytes();
    let rows =
        result.run("medoids", bytes_per_row, |result, control| result.get_members().find_medoids(control))?;
    Ok(convert_indices(py, rows))
}

#[pyfunction]
pub(super) fn centroids<'py>(py: Python<'py>, result: AnyResult) -> PyResult<Matrix<'py, f64>> {
    let bytes_per_row = CENTROID_BYTES_PER_ROW + 2 * result.get_model()?.row_bytes();
    let values = result
        .run("centroids", bytes_per_row, |result, control| result.get_members().compute_centroids(control))?;
    reshape_to_input_columns(py, &result, values)
}

/// Returns each cluster's center and radius.
#[pyfunction]
pub(super) fn summarize_clusters<'py>(
    py: Python<'py>,
    result: AnyResult,
    use_medoids: bool,
) -> PyResult<(Matrix<'py, f64>, Vector<'py, f64>)> {
    let center = if use_medoids { Center::Medoid } else { Center::Centroid };
    let bytes_per_row = MEDOID_BYTES_PER_ROW + 2 * result.get_model()?.row_bytes();
    let summaries = result.run("summarize_clusters", bytes_per_row, |result, control| {
        result.get_members().summarize_clusters(center, control)
    })?;
    let radii: Vec<f64> = summaries.iter().map(|summary| summary.radius).collect();
    let centers = summaries.into_iter().flat_map(|summary| summary.center).collect();
    Ok((reshape_to_input_columns(py, &result, centers)?, radii.into_pyarray(py)))
}

#[pyfunction]
pub(super) fn fitted_rows<'py>(py: Python<'py>, result: AnyResult) -> PyResult<Matrix<'py, f64>> {
    let model = result.get_model()?;
    let bytes_per_row = 16 + model.row_bytes() + model.dim() * size_of::<f64>();
    let values = result.run("copying the fitted rows", bytes_per_row, |_, _| model.reconstruct_rows())?;
    reshape_to_input_columns(py, &result, values)
}

/// The offsets, columns and values of compressed sparse rows.
type CsrArrays<'py> = (Vector<'py, i64>, Vector<'py, i64>, Vector<'py, f64>);

/// Returns the fitted rows, or `None` unless the model stores sparse or bit-packed rows.
#[pyfunction]
pub(super) fn export_sparse_rows<'py>(
    py: Python<'py>,
    result: AnyResult,
) -> PyResult<Option<CsrArrays<'py>>> {
    let model = result.get_model()?;
    let rows = result.run("copying the fitted rows", 32 + 48 * model.dim(), |_, _| {
        Ok(model.export_sparse_rows().map(|rows| rows.convert_format(RowFormat::F64)))
    })?;
    Ok(rows.map(|OwnedRows { offsets, columns, f64_values, .. }| {
        let columns: Vec<i64> = columns.into_iter().map(|column| column as i64).collect();
        (convert_indices(py, offsets), columns.into_pyarray(py), f64_values.into_pyarray(py))
    }))
}

fn reshape_to_input_columns<'py>(
    py: Python<'py>,
    result: &AnyResult,
    values: Vec<f64>,
) -> PyResult<Matrix<'py, f64>> {
    let column_count = result.get_model()?.column_count().unwrap_or(1);
    let shape = [values.len() / column_count, column_count];
    values.into_pyarray(py).reshape(shape)
}
