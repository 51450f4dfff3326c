//! Queries against a fitted clustering, and the exemplars of its clusters.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, convert_indices};
use super::clustering::Clustering;
use super::cost::{Cost, count_values};
use super::input::Input;
use super::options::Options;
use crate::hdbscan::predict::Query;
use crate::util::error::Result;

/// The work of attaching a query row to the hierarchy, in passes over its values.
pub(super) const QUERY_PASS_COUNT: usize = 4;
/// Peak bytes per query row: its attachment, its sort entry and the four outputs of `predict`.
pub(super) const QUERY_BYTES_PER_ROW: usize = 112;
/// Bytes per fitted row of the lookup tables that the first queries build.
pub(super) const CACHE_BYTES_PER_ROW: usize = 48;

/// What a query computes.
#[derive(Clone, Copy, PartialEq)]
enum QueryKind {
    Prediction,
    /// Membership, with this many output bytes per query row.
    Membership(usize),
}

/// Estimates the cost of a query of `row_count` rows that hold `value_count` values.
fn estimate_query_cost(
    clustering: &Clustering,
    kind: QueryKind,
    row_count: usize,
    value_count: usize,
) -> Cost {
    let (cache, fitted_count) = (&clustering.inner.prediction_cache, clustering.row_count());
    let cost = match kind {
        QueryKind::Prediction => Cost::per_row("predict", row_count, QUERY_BYTES_PER_ROW),
        QueryKind::Membership(bytes) => Cost::per_row("membership", row_count, QUERY_BYTES_PER_ROW + bytes),
    };
    let cost = cost.with_values(value_count);
    match kind {
        QueryKind::Prediction => cost.with_passes(QUERY_PASS_COUNT),
        _ if cache.cluster_index.get().is_some() => {
            cost.with_passes(QUERY_PASS_COUNT + clustering.inner.n_clusters())
        }
        // The first membership query builds an index of every cluster, from a copy of its rows.
        _ => cost
            .with_passes(fitted_count * clustering.dim().max(1))
            .add_bytes(fitted_count * (CACHE_BYTES_PER_ROW + 3 * clustering.row_bytes())),
    }
}

/// Runs `work` on the rows of `input`, or on the fitted rows if there is none.
fn run_query<R: Send>(
    clustering: &Clustering,
    input: Option<Input>,
    options: &Options,
    kind: QueryKind,
    work: impl FnOnce(Query) -> Result<R> + Send,
) -> PyResult<R> {
    let (inner, fitted_count) = (&clustering.inner, clustering.row_count());
    let (executor, assign_noise) =
        (options.create_executor(clustering.n_jobs)?, options.get_or("assign_noise", false)?);
    let (query, row_count, value_count) = match input.as_ref().map(Input::data).transpose()? {
        Some(data) => {
            let placed_count = inner.layout().map_or(0, |layout| layout.count_query_work(data.rows()));
            (inner.query(data), data.rows(), count_values(data).max(placed_count * clustering.dim()))
        }
        None => (inner.query_fitted(), fitted_count, fitted_count * clustering.dim().max(1)),
    };
    let is_cached = inner.model.reference_set.get().is_some()
        && (!assign_noise || inner.prediction_cache.members.get().is_some());
    let cost = estimate_query_cost(clustering, kind, row_count, value_count).add_bytes(if is_cached {
        0
    } else {
        fitted_count * CACHE_BYTES_PER_ROW
    });
    let query = query.assign_noise(assign_noise).control(executor.control.clone());
    executor.run(cost, || work(query))
}

/// Labels, probabilities, outlier scores and the fitted rows that the queries attach to.
type PredictionArrays<'py> = (Vector<'py, i64>, Vector<'py, f64>, Vector<'py, f64>, Vector<'py, i64>);

#[pyfunction]
pub(super) fn predict<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    input: Option<Input>,
    options: Options,
) -> PyResult<PredictionArrays<'py>> {
    let prediction = run_query(clustering, input, &options, QueryKind::Prediction, |query| query.predict())?;
    Ok((
        prediction.labels.into_pyarray(py),
        prediction.probabilities.into_pyarray(py),
        prediction.outlier_scores.into_pyarray(py),
        prediction.neighbors.into_pyarray(py),
    ))
}

#[pyfunction]
pub(super) fn membership<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    input: Option<Input>,
    options: Options,
) -> PyResult<(Matrix<'py, f64>,)> {
    let kind = QueryKind::Membership(clustering.inner.n_clusters() * size_of::<f64>());
    let membership = run_query(clustering, input, &options, kind, |query| query.membership())?;
    Ok((membership.strengths.into_pyarray(py).reshape([membership.rows, membership.clusters])?,))
}

/// Returns the labels and strengths of each row's `top` strongest clusters.
#[pyfunction]
pub(super) fn top_membership<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    input: Option<Input>,
    options: Options,
) -> PyResult<(Matrix<'py, i64>, Matrix<'py, f64>)> {
    let top: usize = options.get_or("top", 1)?;
    let kind = QueryKind::Membership(top.min(clustering.inner.n_clusters()) * size_of::<(i64, f64)>());
    let membership = run_query(clustering, input, &options, kind, |query| query.top_membership(top))?;
    let shape = [membership.rows, membership.top];
    Ok((
        membership.labels.into_pyarray(py).reshape(shape)?,
        membership.strengths.into_pyarray(py).reshape(shape)?,
    ))
}

#[pyfunction]
pub(super) fn exemplars<'py>(py: Python<'py>, clustering: &Clustering) -> PyResult<Vec<Vector<'py, i64>>> {
    let rows_by_label = clustering.run(py, "exemplars", 48, |inner, _| Ok(inner.exemplars()))?;
    Ok(rows_by_label.into_iter().map(|rows| convert_indices(py, rows)).collect())
}
