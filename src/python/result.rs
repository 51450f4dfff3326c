//! The operations that `_core.Clustering` and `_core.DbscanClusters` share.

use pyo3::prelude::*;

use super::clustering::Clustering;
use super::cost::Cost;
use super::dbscan::DbscanClusters;
use super::executor::Executor;
use crate::hdbscan::{ClusterMembers, Model};
use crate::persist::{UserMetadata, encode_clustering, encode_dbscan};
use crate::util::control::Control;
use crate::util::error::Result;

/// The part of a result that is used without the GIL.
pub(super) trait ClusterResult: Sync {
    fn get_members(&self) -> ClusterMembers<'_>;
    fn encode(&self, metadata: &UserMetadata) -> Result<Vec<u8>>;
}

impl ClusterResult for Clustering {
    fn get_members(&self) -> ClusterMembers<'_> {
        self.inner.get_members()
    }

    fn encode(&self, metadata: &UserMetadata) -> Result<Vec<u8>> {
        encode_clustering(&self.inner, metadata)
    }
}

impl ClusterResult for DbscanClusters {
    fn get_members(&self) -> ClusterMembers<'_> {
        self.inner.get_members()
    }

    fn encode(&self, metadata: &UserMetadata) -> Result<Vec<u8>> {
        encode_dbscan(&self.inner, metadata)
    }
}

/// An argument of either result class.
#[derive(FromPyObject)]
pub(super) enum AnyResult<'py> {
    Hdbscan(Bound<'py, Clustering>),
    Dbscan(Bound<'py, DbscanClusters>),
}

impl AnyResult<'_> {
    pub fn get_model(&self) -> PyResult<&Model> {
        match self {
            Self::Hdbscan(result) => Ok(&result.get().inner.model),
            Self::Dbscan(result) => result.get().get_model(result.py()),
        }
    }

    /// Runs `work`, which reads all fitted rows and allocates at most `bytes_per_row` for each.
    pub fn run<R: Send>(
        &self,
        operation: &'static str,
        bytes_per_row: usize,
        work: impl FnOnce(&dyn ClusterResult, &Control) -> Result<R> + Send,
    ) -> PyResult<R> {
        let (py, n_jobs, result): (_, _, &dyn ClusterResult) = match self {
            Self::Hdbscan(result) => (result.py(), result.get().n_jobs, result.get()),
            Self::Dbscan(result) => (result.py(), result.get().n_jobs, result.get()),
        };
        let executor = Executor::new(py, n_jobs, None)?;
        let control = &executor.control;
        executor.run(Cost::for_model(operation, self.get_model()?, bytes_per_row), || work(result, control))
    }
}

/// Returns the canonical name of the metric, or `"precomputed"`.
#[pyfunction]
pub(super) fn get_metric_name(result: AnyResult) -> PyResult<&'static str> {
    Ok(result.get_model()?.get_metric_name())
}

/// Returns whether the model stores sparse or bit-packed rows, and accepts queries in those layouts.
#[pyfunction]
pub(super) fn has_sparse_rows(result: AnyResult) -> PyResult<bool> {
    Ok(result.get_model()?.input_metric().is_some_and(|metric| metric.sparse.is_some()))
}
