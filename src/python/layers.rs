//! The scales of a hierarchy. The Python layer builds each one's clustering with `recut`.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::clustering::Clustering;
use super::cost::Cost;
use super::executor::Executor;
use super::options::Options;
use crate::hierarchy::Scale;

/// The `min_cluster_size`, persistence and cluster count of each scale.
type ScaleRecords = Vec<(usize, u64, usize)>;

/// Returns the scales of the layers, and the whole curve.
#[pyfunction]
pub(super) fn find_scales(
    py: Python,
    clustering: &Clustering,
    options: Options,
) -> PyResult<(ScaleRecords, ScaleRecords)> {
    let executor = Executor::new(py, clustering.n_jobs, None)?;
    let mut search = clustering.inner.find_layers().control(executor.control.clone());
    search.min_cluster_size = options.get_or("min_cluster_size", search.min_cluster_size)?;
    search.min_size_ratio = options.get_or("min_size_ratio", search.min_size_ratio)?;
    search.max_layers = options.get("max_layers")?;
    let (scales, curve) =
        executor.run(Cost::for_hierarchy(clustering.row_count()), || search.find_scales())?;
    let convert_scale = |scale: Scale| (scale.min_cluster_size, scale.persistence, scale.n_clusters);
    Ok((scales.into_iter().map(convert_scale).collect(), curve.into_iter().map(convert_scale).collect()))
}

/// Returns the label in `coarser` of each cluster of `finer`. Both are layers of one hierarchy.
#[pyfunction]
pub(super) fn find_parent_labels<'py>(
    py: Python<'py>,
    finer: &Clustering,
    coarser: &Clustering,
) -> Vector<'py, i64> {
    finer.inner.find_parent_labels(&coarser.inner).into_pyarray(py)
}
