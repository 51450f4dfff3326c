//! OPTICS. Python holds an ordering as NumPy arrays, and passes it back for each cluster extraction.

use numpy::{IntoPyArray, PyReadonlyArray1, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, convert_indices, convert_to_matrix};
use super::cost::Cost;
use super::executor::{Executor, run_inline};
use super::input::Input;
use super::options::Options;
use crate::optics::{Optics, Reachability, Xi};
use crate::util::error::Error;

/// The bytes per row of a [`Reachability`].
const ORDERING_BYTES_PER_ROW: usize = 40;
/// Peak bytes per row of extracting clusters from an ordering.
const EXTRACTION_BYTES_PER_ROW: usize = 48;

/// The fields of a [`Reachability`], in the order of [`OrderingView`].
type OrderingArrays<'py> =
    (Vector<'py, i64>, Vector<'py, f64>, Vector<'py, f64>, Vector<'py, i64>, Vec<i64>, usize, f64);

/// The ordering, reachability, core distances, predecessors, labels of omitted rows, `min_samples` and
/// `max_eps`. Pickles hold this tuple.
#[derive(FromPyObject)]
pub(super) struct OrderingView<'py>(
    PyReadonlyArray1<'py, i64>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, i64>,
    Vec<i64>,
    usize,
    f64,
);

impl OrderingView<'_> {
    /// Copies the arrays, and validates the lengths and row indices that the extraction relies on.
    fn into_reachability(self, options: &Options) -> PyResult<Reachability> {
        let Self(ordering, reachability, core_distances, predecessor, omitted_labels, min_samples, max_eps) =
            self;
        let row_count = ordering.len();
        Cost::per_row("copying the ordering", row_count, ORDERING_BYTES_PER_ROW).check_memory()?;
        let result = Reachability {
            ordering: ordering.as_slice()?.iter().map(|&row| row as usize).collect(),
            reachability: reachability.as_slice()?.to_vec(),
            core_distances: core_distances.as_slice()?.to_vec(),
            predecessor: predecessor.as_slice()?.iter().map(|&row| row.try_into().ok()).collect(),
            excluded_labels: omitted_labels,
            min_samples,
            max_eps,
            is_haversine: options.get("is_haversine")?,
        };
        let is_valid = [reachability.len(), core_distances.len(), predecessor.len()] == [row_count; 3]
            && result.excluded_labels.len() <= row_count
            && result.ordering.iter().chain(result.predecessor.iter().flatten()).all(|&row| row < row_count);
        let message = "the arrays of this ordering have been changed. Call rhdb.optics again";
        Ok(is_valid.then_some(result).ok_or_else(|| Error::Data(message.into()))?)
    }
}

fn get_xi_options(options: &Options, executor: &Executor) -> PyResult<Xi> {
    let default = Xi::default();
    Ok(Xi {
        xi: options.get_or("xi", default.xi)?,
        min_cluster_size: options.get("min_cluster_size")?,
        predecessor_correction: options.get_or("predecessor_correction", default.predecessor_correction)?,
        control: executor.control.clone(),
    })
}

#[pyfunction]
pub(super) fn optics<'py>(py: Python<'py>, input: Input, options: Options) -> PyResult<OrderingArrays<'py>> {
    let (data, executor, default) = (input.data()?, options.create_executor(None)?, Optics::new());
    // Labels are extracted lazily, but an invalid extraction option should fail before the fit.
    get_xi_options(&options, &executor)?.check_options()?;
    let optics = Optics {
        min_samples: options.get_or("min_samples", default.min_samples)?,
        max_eps: options.get_or("max_eps", default.max_eps)?,
        search_options: options.get_search_options(&executor)?,
    };
    let cost =
        Cost::for_fit("optics", data, &optics.search_options).add_bytes(data.rows() * ORDERING_BYTES_PER_ROW);
    let result = executor.run(cost, || optics.fit(data))?;
    let predecessor: Vec<i64> =
        result.predecessor.into_iter().map(|row| row.map_or(-1, |row| row as i64)).collect();
    Ok((
        convert_indices(py, result.ordering),
        result.reachability.into_pyarray(py),
        result.core_distances.into_pyarray(py),
        predecessor.into_pyarray(py),
        result.excluded_labels,
        result.min_samples,
        result.max_eps,
    ))
}

/// Returns the labels, and the first and last position of every cluster in the ordering.
#[pyfunction]
pub(super) fn optics_xi<'py>(
    py: Python<'py>,
    ordering: OrderingView,
    options: Options,
) -> PyResult<(Vector<'py, i64>, Matrix<'py, i64>)> {
    let (result, executor) = (ordering.into_reachability(&options)?, options.create_executor(None)?);
    let xi = get_xi_options(&options, &executor)?;
    let cost = Cost::per_row("xi", result.ordering.len(), EXTRACTION_BYTES_PER_ROW);
    let clusters = executor.run(cost, || result.xi(&xi))?;
    let hierarchy =
        convert_to_matrix(py, clusters.hierarchy, |span| [*span.start() as i64, *span.end() as i64])?;
    Ok((clusters.labels.into_pyarray(py), hierarchy))
}

#[pyfunction]
pub(super) fn optics_cut<'py>(
    py: Python<'py>,
    ordering: OrderingView,
    options: Options,
) -> PyResult<Vector<'py, i64>> {
    let result = ordering.into_reachability(&options)?;
    let eps = options.get_or("eps", result.max_eps)?;
    Cost::per_row("cut", result.ordering.len(), size_of::<i64>()).check_memory()?;
    Ok(run_inline(py, || result.cut(eps))?.into_pyarray(py))
}
