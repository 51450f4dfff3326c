//! Parameter sweeps, and the score of a clustering.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::Vector;
use super::clustering::{Clustering, ClusteringOutput, build_clustering};
use super::cost::Cost;
use super::executor::Executor;
use super::input::Input;
use super::options::Options;
use crate::sweep::{Cell, Sweep};
use crate::util::control::Control;
use crate::util::error::Result;

/// The work of a sweep relative to a fit.
const SWEEP_PASS_COUNT: usize = 10;
/// Bytes per row and `min_samples` value: a spanning tree, core distances and weights.
const TREE_BYTES_PER_ROW: usize = 48;
/// Bytes per row and `min_samples` value: the labels of two cells under two selection methods.
const LABEL_BYTES_PER_ROW: usize = 4 * size_of::<u32>();
/// The length of the default `min_samples` axis.
const DEFAULT_TREE_COUNT: usize = 5;
/// The length of the default `min_cluster_size` axis.
const DEFAULT_SIZE_COUNT: usize = 10;

#[pyfunction]
pub(super) fn score(py: Python, clustering: &Clustering) -> PyResult<f64> {
    clustering.run(py, "score", 32, |inner, _| Ok(inner.score()))
}

/// Returns the score of other rows, from their predicted labels and probabilities.
#[pyfunction]
pub(super) fn score_rows(
    py: Python,
    clustering: &Clustering,
    labels: PyReadonlyArray1<i64>,
    probabilities: PyReadonlyArray1<f64>,
) -> PyResult<f64> {
    let (labels, probabilities) = (labels.as_slice()?, probabilities.as_slice()?);
    clustering.run(py, "score", 32, |inner, _| inner.score_rows(labels, probabilities))
}

#[pyfunction]
pub(super) fn sweep(input: Input, options: Options) -> PyResult<Grid> {
    let (data, executor) = (input.data()?, options.create_executor(None)?);
    let sweep = Sweep {
        base: options.get_hdbscan(&executor)?,
        min_samples: options.get_grid_axis("min_samples")?,
        min_cluster_size: options.get_grid_axis("min_cluster_size")?,
        considers_leaves: options.get("consider_leaves")?,
    };
    let tree_count = sweep.min_samples.as_ref().map_or(DEFAULT_TREE_COUNT, Vec::len);
    let cell_count = tree_count * sweep.min_cluster_size.as_ref().map_or(DEFAULT_SIZE_COUNT, Vec::len);
    let cost = Cost::for_fit("sweep", data, &sweep.base.search_options)
        .with_passes(SWEEP_PASS_COUNT)
        .add_bytes(data.rows() * tree_count * TREE_BYTES_PER_ROW)
        .add_concurrent_hierarchies(cell_count);
    Ok(Grid { inner: executor.run(cost, || sweep.fit(data))?, n_jobs: executor.n_jobs })
}

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct Grid {
    inner: crate::sweep::Grid,
    n_jobs: Option<i64>,
}

#[pymethods]
impl Grid {
    /// Returns each cell's `min_samples`, `min_cluster_size`, cluster count, noise fraction and score.
    fn cells(&self) -> Vec<(usize, usize, usize, f64, f64)> {
        let convert_cell =
            |cell: &Cell| (cell.min_samples, cell.min_cluster_size, cell.n_clusters, cell.noise, cell.score);
        self.inner.cells().iter().map(convert_cell).collect()
    }

    /// Returns `min_samples` and `min_cluster_size` of the best cell, and whether it selects leaves although
    /// the sweep does not.
    fn best(&self, py: Python) -> PyResult<(usize, usize, bool)> {
        let best = self.run_ranking(py, crate::sweep::Grid::find_best)?;
        Ok((best.min_samples, best.min_cluster_size, best.method != self.inner.cells()[0].method))
    }

    fn clustering<'py>(&self, py: Python<'py>, options: Options) -> PyResult<ClusteringOutput<'py>> {
        let (min_samples, min_cluster_size) = (options.get("min_samples")?, options.get("min_cluster_size")?);
        let (executor, cost) =
            (Executor::new(py, self.n_jobs, None)?, Cost::for_hierarchy(self.inner.row_count()));
        build_clustering(&executor, cost, || self.inner.clustering(min_samples, min_cluster_size))
    }

    fn agreement<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.run_ranking(py, crate::sweep::Grid::agreement)?.into_pyarray(py))
    }

    fn quality<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.run_ranking(py, crate::sweep::Grid::quality)?.into_pyarray(py))
    }
}

impl Grid {
    /// Runs `query`, which compares the cells unless an earlier query has.
    fn run_ranking<R: Send>(
        &self,
        py: Python,
        query: fn(&crate::sweep::Grid, &Control) -> Result<R>,
    ) -> PyResult<R> {
        let (executor, tree_count) = (Executor::new(py, self.n_jobs, None)?, self.inner.tree_count());
        let cost =
            Cost::per_row("comparing the cells", self.inner.row_count(), tree_count * LABEL_BYTES_PER_ROW)
                .with_passes(self.inner.cells().len())
                .add_concurrent_hierarchies(2 * tree_count);
        let control = &executor.control;
        executor.run(cost, || query(&self.inner, control))
    }
}
