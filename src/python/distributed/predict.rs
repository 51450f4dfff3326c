//! The steps of a distributed prediction that need the hierarchy and not the fitted rows.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use crate::distributed::count_required_neighbors;
use crate::hdbscan::predict::NearestEdge;
use crate::python::arrays::Vector;
use crate::python::clustering::Clustering;
use crate::python::executor::run_inline;

/// Returns the weights by input row, the result of [`count_required_neighbors`], and alpha.
#[pyfunction]
pub(super) fn get_query_settings<'py>(
    py: Python<'py>,
    clustering: &Clustering,
) -> (Option<Vector<'py, f64>>, Option<usize>, f64) {
    let model = &clustering.inner.model;
    let (permutation, omitted) = (&model.spanning_tree.permutation, &model.spanning_tree.omitted);
    let weights = model.weights.as_ref().map(|weights| omitted.scatter_to_rows(permutation, weights, 0.0));
    let required_count =
        count_required_neighbors(model.weights.clone(), permutation.len(), model.min_samples);
    (weights.map(|weights| weights.into_pyarray(py)), required_count, model.alpha)
}

/// Returns the labels and probabilities of new rows that attach to the fitted `rows` by edges of `weights`. An
/// infinite weight means no edge.
#[pyfunction]
pub(super) fn predict_from_edges<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    rows: PyReadonlyArray1<u32>,
    weights: PyReadonlyArray1<f64>,
) -> PyResult<(Vector<'py, i64>, Vector<'py, f64>)> {
    let make_edge = |(&row, &weight): (&u32, &f64)| {
        if weight.is_finite() { NearestEdge { row, weight } } else { NearestEdge::NONE }
    };
    let edges: Vec<_> = rows.as_slice()?.iter().zip(weights.as_slice()?).map(make_edge).collect();
    let prediction = run_inline(py, || Ok(clustering.inner.predict_from_edges(&edges)))?;
    Ok((prediction.labels.into_pyarray(py), prediction.probabilities.into_pyarray(py)))
}
