//! HDBSCAN: the fit, its stages, and other extractions from a fitted hierarchy.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, convert_indices, convert_to_matrix};
use super::clustering::{Clustering, ClusteringOutput, build_clustering};
use super::cost::Cost;
use super::executor::Executor;
use super::input::Input;
use super::options::Options;
use super::spanning_tree::{SpanningTree, TreeOwner};
use crate::hierarchy::{CondensedEdge, CondensedTree};

/// Peak bytes per row of selecting by known labels: the classes, and three lists of the labeled rows.
const KNOWN_LABEL_BYTES_PER_ROW: usize = 96;

#[pyfunction]
pub(super) fn hdbscan<'py>(input: Input, options: Options<'py>) -> PyResult<ClusteringOutput<'py>> {
    let (data, executor) = (input.data()?, options.create_executor(None)?);
    let hdbscan = options.get_hdbscan(&executor)?;
    build_clustering(&executor, Cost::for_fit("hdbscan", data, &hdbscan.search_options), || hdbscan.fit(data))
}

#[pyfunction]
pub(super) fn spanning_tree(input: Input, options: Options) -> PyResult<SpanningTree> {
    let (data, executor) = (input.data()?, options.create_executor(None)?);
    let hdbscan = options.get_hdbscan(&executor)?;
    let cost = Cost::for_fit("spanning_tree", data, &hdbscan.search_options);
    let tree = executor.run(cost, || hdbscan.spanning_tree(data))?;
    Ok(SpanningTree { owner: TreeOwner::Standalone(tree), n_jobs: executor.n_jobs })
}

#[pyfunction]
pub(super) fn core_distances<'py>(input: Input, options: Options<'py>) -> PyResult<Vector<'py, f64>> {
    let (data, executor) = (input.data()?, options.create_executor(None)?);
    let hdbscan = options.get_hdbscan(&executor)?;
    let cost = Cost::for_fit("core_distances", data, &hdbscan.search_options);
    Ok(executor.run(cost, || hdbscan.core_distances(data))?.into_pyarray(executor.py))
}

#[pyfunction]
pub(super) fn recut<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    options: Options,
) -> PyResult<ClusteringOutput<'py>> {
    let executor = Executor::new(py, clustering.n_jobs, None)?;
    let mut recut = clustering.inner.recut().control(executor.control.clone());
    recut.min_cluster_size = options.get_or("min_cluster_size", recut.min_cluster_size)?;
    recut.selection = options.get_selection(recut.selection)?;
    if options.contains("known_labels")? || options.contains("cannot_link")? {
        // The copies below can each be too small for a trial allocation, and still exhaust the memory.
        Cost::for_hierarchy(clustering.row_count()).check_memory()?;
    }
    if options.contains("known_labels")? {
        (recut.supervision.classes, recut.known_labels) = (None, options.get("known_labels")?);
    }
    if options.contains("cannot_link")? {
        let rows: Vec<i64> = options.get("cannot_link")?;
        Cost::per_row("cannot_link", rows.len(), size_of::<i64>()).check_memory()?;
        recut.cannot_link = Some(rows.as_chunks().0.to_vec());
    }
    let has_labels = recut.known_labels.is_some() || recut.supervision.classes.is_some();
    let cost = Cost::for_hierarchy(clustering.row_count())
        .add_bytes(usize::from(has_labels) * clustering.row_count() * KNOWN_LABEL_BYTES_PER_ROW)
        .add_bytes(recut.cannot_link.as_ref().map_or(0, |pairs| pairs.len() * size_of::<[u32; 2]>()));
    build_clustering(&executor, cost, || recut.run())
}

#[pyfunction]
pub(super) fn cut<'py>(
    py: Python<'py>,
    clustering: &Clustering,
    options: Options,
) -> PyResult<Vector<'py, i64>> {
    let distance = options.get_or("distance", f64::NAN)?;
    let min_cluster_size = options.get_or("min_cluster_size", clustering.inner.min_cluster_size())?;
    Ok(clustering.run(py, "cut", 56, |inner, _| inner.cut(distance, min_cluster_size))?.into_pyarray(py))
}

/// Returns the parent, child, lambda and size of each edge, and the cluster id of each label.
#[pyfunction]
pub(super) fn condensed_tree<'py>(
    py: Python<'py>,
    clustering: &Clustering,
) -> PyResult<CondensedTreeArrays<'py>> {
    let tree = clustering.run(py, "condensed_tree", 96, |inner, _| Ok(inner.condensed_tree()))?;
    convert_condensed_tree(py, tree)
}

/// The edges of a condensed tree, and the ids of its selected clusters.
pub(super) type CondensedTreeArrays<'py> = (Matrix<'py, f64>, Vector<'py, i64>);

pub(super) fn convert_condensed_tree(
    py: Python<'_>,
    tree: CondensedTree,
) -> PyResult<CondensedTreeArrays<'_>> {
    let convert_edge = |edge: CondensedEdge| [edge.parent as f64, edge.child as f64, edge.lambda, edge.size];
    Ok((convert_to_matrix(py, tree.edges, convert_edge)?, convert_indices(py, tree.selected)))
}
