//! Insertion into a fitted clustering.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::clustering::{Clustering, ClusteringOutput, build_clustering};
use super::cost::Cost;
use super::input::Input;
use super::options::Options;
use crate::engine::SearchOptions;
use crate::input::{Data, Values};

#[pyfunction]
pub(super) fn insert_rows<'py>(
    clustering: &Clustering,
    input: Input,
    options: Options<'py>,
) -> PyResult<ClusteringOutput<'py>> {
    let Data::Points(points) = input.data()? else {
        return Err(PyTypeError::new_err("Y must hold feature vectors, but is a distance graph"));
    };
    let executor = options.create_executor(clustering.n_jobs)?;
    let mut insertion = clustering.inner.prepare_insertion(points).control(executor.control.clone());
    if let Some(weights) = options.get::<Option<Vec<f64>>>("sample_weight")? {
        insertion = insertion.sample_weight(weights);
    }
    // New `f64` rows promote the stored ones.
    let is_f64 = points.is_dense() && matches!(points.values, Values::F64(_));
    let row_bytes = clustering.row_bytes().max(usize::from(is_f64) * clustering.dim() * size_of::<f64>());
    let cost = Cost::for_insertion(clustering.row_count() + points.rows(), row_bytes);
    build_clustering(&executor, cost.with_passes(points.columns()), || insertion.run())
}

/// Fits `input`, the distances among the fitted rows and new ones, with the parameters of `clustering`. The
/// option `sample_weight` covers the new rows.
#[pyfunction]
pub(super) fn refit<'py>(
    clustering: &Clustering,
    input: Input,
    options: Options<'py>,
) -> PyResult<ClusteringOutput<'py>> {
    let (data, executor) = (input.data()?, options.create_executor(clustering.n_jobs)?);
    let search_options = options.get_search_options(&executor)?;
    let cost = Cost::for_fit("insert_rows", data, &search_options);
    let SearchOptions { metric, excluded_rows, weights, control, .. } = search_options;
    build_clustering(&executor, cost, || {
        clustering.inner.refit_input(data, (metric, excluded_rows), weights.as_deref(), &control)
    })
}
