//! Neighbor lists as NumPy arrays, which Dask can transfer and spill, and the tasks that read them.

use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::metric::{PyFittedMetric, RoundArguments};
use crate::distributed::{NearestRows, NeighborLists, RowMinEdges};
use crate::neighbors::CoreCriterion;
use crate::python::arrays::{Matrix, Vector, convert_indices};

/// [`NeighborLists`] in CSR form: radii, offsets, rdists, row ids and the maximum list length.
pub(super) type KnnArrays<'py> =
    (Vector<'py, f64>, Vector<'py, usize>, Vector<'py, f64>, Vector<'py, u32>, usize);

/// Borrowed [`KnnArrays`].
#[derive(FromPyObject)]
pub(super) struct KnnView<'py>(
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, usize>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, u32>,
    usize,
);

impl KnnView<'_> {
    /// Yields each list's radius and entries.
    fn iter_lists(&self) -> PyResult<impl Iterator<Item = (f64, impl Iterator<Item = (f64, u32)>)> + Send> {
        let (offsets, rdists, row_ids) = (self.1.as_slice()?, self.2.as_slice()?, self.3.as_slice()?);
        let lists = offsets.windows(2).map(|range| (range[0]..range[1]).map(|i| (rdists[i], row_ids[i])));
        Ok(self.0.as_slice()?.iter().copied().zip(lists))
    }

    fn to_lists(&self) -> PyResult<NeighborLists> {
        let (radii, entries) =
            self.iter_lists()?.map(|(radius, entries)| (radius, entries.collect())).unzip();
        Ok(NeighborLists { radii, entries, max_length: self.4 })
    }
}

pub(super) fn convert_lists(py: Python<'_>, lists: NeighborLists) -> KnnArrays<'_> {
    let mut offsets = vec![0];
    lists.entries.iter().for_each(|entries| offsets.push(offsets[offsets.len() - 1] + entries.len()));
    let (rdists, row_ids): (Vec<f64>, Vec<u32>) = lists.entries.into_iter().flatten().unzip();
    let (radii, offsets) = (lists.radii.into_pyarray(py), offsets.into_pyarray(py));
    (radii, offsets, rdists.into_pyarray(py), row_ids.into_pyarray(py), lists.max_length)
}

/// The rdists and the ids of [`NearestRows`].
pub(super) type NearestArrays<'py> = (Matrix<'py, f64>, Matrix<'py, u32>);

pub(super) fn convert_nearest(py: Python<'_>, nearest: NearestRows) -> PyResult<NearestArrays<'_>> {
    let shape = [nearest.ids.len() / nearest.k, nearest.k];
    Ok((nearest.rdists.into_pyarray(py).reshape(shape)?, nearest.ids.into_pyarray(py).reshape(shape)?))
}

/// See [`NeighborLists::select_nearest`].
#[pyfunction]
pub(super) fn select_listed_neighbors<'py>(
    py: Python<'py>,
    lists: KnnView,
    k: usize,
    ranks: PyReadonlyArray1<u32>,
    metric: &PyFittedMetric,
) -> PyResult<(NearestArrays<'py>, Vector<'py, i64>)> {
    let (lists, ranks) = (lists.to_lists()?, ranks.as_slice()?);
    let (nearest, incomplete_lists) = py.detach(|| lists.select_nearest(k, ranks, metric.0.conversion))?;
    Ok((convert_nearest(py, nearest)?, convert_indices(py, incomplete_lists)))
}

/// Merges `parts`, the lists of the same rows against other chunks, into `lists`.
#[pyfunction]
pub(super) fn merge_neighbor_lists<'py>(
    py: Python<'py>,
    lists: KnnView,
    parts: Vec<KnnView>,
) -> PyResult<KnnArrays<'py>> {
    let (lists, parts) =
        (lists.to_lists()?, parts.iter().map(KnnView::to_lists).collect::<PyResult<Vec<_>>>()?);
    Ok(convert_lists(py, py.detach(|| parts.into_iter().fold(lists, NeighborLists::merge_lists))))
}

/// See [`NeighborLists::compute_core_rdists`]. `weights` is indexed by row id.
#[pyfunction]
pub(super) fn compute_core_rdists<'py>(
    py: Python<'py>,
    lists: KnnView,
    min_samples: usize,
    weights: Option<PyReadonlyArray1<f64>>,
) -> PyResult<Vector<'py, f64>> {
    let (lists, weights) = (lists.to_lists()?, weights.as_ref().map(PyReadonlyArray1::as_slice).transpose()?);
    Ok(py.detach(|| lists.compute_core_rdists(CoreCriterion { min_samples, weights })).into_pyarray(py))
}

/// Returns the fields of [`RowMinEdges`] for the chunk that starts at `first_row_id`.
#[pyfunction]
pub(super) fn find_listed_edges<'py>(
    py: Python<'py>,
    lists: KnnView,
    first_row_id: usize,
    round: RoundArguments,
) -> PyResult<(Vector<'py, u32>, Vector<'py, f64>, Vector<'py, f64>)> {
    let (lists, round) = ((first_row_id..).zip(lists.iter_lists()?), round.borrow_input()?);
    let mut edges = RowMinEdges::default();
    py.detach(|| {
        lists.for_each(|(row_id, (radius, entries))| edges.push_row(row_id, radius, entries, round))
    });
    Ok((
        edges.neighbor_ids.into_pyarray(py),
        edges.weights.into_pyarray(py),
        edges.lower_bounds.into_pyarray(py),
    ))
}
