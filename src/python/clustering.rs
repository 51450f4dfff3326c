//! The class `_core.Clustering`, and the conversion that every call that produces one shares.

use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::cost::Cost;
use super::executor::Executor;
use super::spanning_tree::{SpanningTree, TreeOwner};
use crate::hdbscan::{self, Model};
use crate::util::control::Control;
use crate::util::error::Result;

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct Clustering {
    pub inner: hdbscan::Clustering,
    /// The fit's `n_jobs`, which later calls inherit.
    pub n_jobs: Option<i64>,
}

/// A clustering, its labels and its probabilities.
pub(super) type ClusteringOutput<'py> = (Clustering, Vector<'py, i64>, Vector<'py, f64>);

/// Runs `build` on `executor`, and computes the labels and probabilities in the same job.
pub(super) fn build_clustering<'py>(
    executor: &Executor<'py>,
    cost: Cost,
    build: impl FnOnce() -> Result<hdbscan::Clustering> + Send,
) -> PyResult<ClusteringOutput<'py>> {
    let (labels, probabilities, inner) = executor
        .run(cost, || build().map(|inner| (inner.compute_labels(), inner.compute_probabilities(), inner)))?;
    let Executor { py, n_jobs, .. } = *executor;
    Ok((Clustering { inner, n_jobs }, labels.into_pyarray(py), probabilities.into_pyarray(py)))
}

/// Returns each row's sample weight, which is 0 for an omitted row.
pub(super) fn compute_row_weights<'py>(py: Python<'py>, model: &Model) -> PyResult<Vector<'py, f64>> {
    let Model { spanning_tree: tree, weights, .. } = model;
    Cost::per_row("sample_weight", tree.rows(), size_of::<f64>()).check_memory()?;
    let mut row_weights = vec![0.0; tree.rows()];
    for (slot, &row) in tree.permutation.iter().enumerate() {
        row_weights[row as usize] = weights.as_ref().map_or(1.0, |weights| weights[slot]);
    }
    Ok(row_weights.into_pyarray(py))
}

impl Clustering {
    pub fn row_count(&self) -> usize {
        self.inner.spanning_tree().rows()
    }

    /// The number of values in a stored row, or 0 for precomputed distances.
    pub fn dim(&self) -> usize {
        self.inner.model.dim()
    }

    /// The bytes of a stored row.
    pub fn row_bytes(&self) -> usize {
        self.inner.model.row_bytes()
    }

    /// Runs `work`, which reads all fitted rows and allocates at most `bytes_per_row` for each.
    pub fn run<R: Send>(
        &self,
        py: Python,
        operation: &'static str,
        bytes_per_row: usize,
        work: impl FnOnce(&hdbscan::Clustering, &Control) -> Result<R> + Send,
    ) -> PyResult<R> {
        let executor = Executor::new(py, self.n_jobs, None)?;
        let cost = Cost::for_model(operation, &self.inner.model, bytes_per_row);
        let control = &executor.control;
        executor.run(cost, || work(&self.inner, control))
    }
}

#[pymethods]
impl Clustering {
    fn outlier_scores<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self
            .run(py, "outlier_scores", 10, |inner, _| Ok(inner.compute_outlier_scores()))?
            .into_pyarray(py))
    }

    fn persistence<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Cost::per_row("persistence", self.row_count(), 0).add_bytes(8 * self.n_clusters()).check_memory()?;
        Ok(self.inner.persistence().into_pyarray(py))
    }

    /// Returns each row's sample weight, which is 0 for an omitted row.
    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        compute_row_weights(py, &self.inner.model)
    }

    fn n_clusters(&self) -> usize {
        self.inner.n_clusters()
    }

    fn min_cluster_size(&self) -> usize {
        self.inner.min_cluster_size()
    }

    fn min_samples(&self) -> usize {
        self.inner.min_samples()
    }

    fn n_jobs(&self) -> Option<i64> {
        self.n_jobs
    }

    /// Returns the number of input columns, or `None` for precomputed distances.
    pub fn columns(&self) -> Option<usize> {
        self.inner.model.column_count()
    }

    fn is_approximate(&self) -> bool {
        self.inner.is_approximate()
    }

    fn algorithm(&self) -> String {
        self.inner.algorithm().to_string()
    }

    fn spanning_tree(&self) -> SpanningTree {
        SpanningTree { owner: TreeOwner::Model(Arc::clone(&self.inner.model)), n_jobs: self.n_jobs }
    }
}
