//! DBSCAN and flat cuts, and the class `_core.DbscanClusters`.

use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::clustering::{Clustering, compute_row_weights};
use super::cost::{Cost, count_values};
use super::executor::{Executor, run_inline};
use super::input::Input;
use super::options::Options;
use super::predict::{CACHE_BYTES_PER_ROW, QUERY_BYTES_PER_ROW, QUERY_PASS_COUNT};
use crate::dbscan::{Dbscan, DbscanModel};
use crate::hdbscan::Model;

/// Bytes per row of building the model of a fit: labels, slots, core distances, weights and omitted rows.
const MODEL_BYTES_PER_ROW: usize = 40;
/// Peak bytes per row of a flat cut: the components, two copies of the labels, and the core mask.
const CUT_BYTES_PER_ROW: usize = 64;

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct DbscanClusters {
    pub inner: Arc<DbscanModel>,
    /// The fit's `n_jobs`, which later calls inherit.
    pub n_jobs: Option<i64>,
}

/// A result, its labels and its core mask.
type DbscanOutput<'py> = (DbscanClusters, Vector<'py, i64>, Vector<'py, bool>);

pub(super) fn convert_clusters<'py>(
    executor: &Executor<'py>,
    clusters: crate::dbscan::DbscanClusters,
) -> DbscanOutput<'py> {
    let Executor { py, n_jobs, .. } = *executor;
    let result = DbscanClusters { inner: clusters.model, n_jobs };
    (result, clusters.labels.into_pyarray(py), clusters.core_mask.into_pyarray(py))
}

impl DbscanClusters {
    /// Returns the model, and builds it on first use.
    pub fn get_model(&self, py: Python) -> PyResult<&Model> {
        if !self.inner.is_built() {
            Cost::per_row("building the model", self.inner.row_count, MODEL_BYTES_PER_ROW).check_memory()?;
            run_inline(py, || Ok(self.inner.get_members().cluster_count))?;
        }
        Ok(self.inner.get_members().model)
    }
}

#[pymethods]
impl DbscanClusters {
    /// Returns new arrays of the labels and the core mask.
    fn copy_arrays<'py>(&self, py: Python<'py>) -> PyResult<(Vector<'py, i64>, Vector<'py, bool>)> {
        Cost::per_row("labels", self.get_model(py)?.spanning_tree.rows(), 17).check_memory()?;
        let labels = self.inner.get_members().labels.to_vec();
        Ok((labels.into_pyarray(py), self.inner.compute_core_mask().into_pyarray(py)))
    }

    /// Returns each row's sample weight, which is 0 for an omitted row.
    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        compute_row_weights(py, self.get_model(py)?)
    }

    fn n_clusters(&self) -> usize {
        self.inner.cluster_count
    }

    fn eps(&self) -> f64 {
        self.inner.settings.eps
    }

    fn min_cluster_size(&self) -> Option<usize> {
        self.inner.settings.min_cluster_size
    }

    fn min_samples(&self, py: Python) -> PyResult<usize> {
        Ok(self.get_model(py)?.min_samples)
    }

    fn n_jobs(&self) -> Option<i64> {
        self.n_jobs
    }

    /// Returns the number of input columns, or `None` for precomputed distances.
    fn columns(&self, py: Python) -> PyResult<Option<usize>> {
        Ok(self.get_model(py)?.column_count())
    }
}

#[pyfunction]
pub(super) fn dbscan<'py>(input: Input, options: Options<'py>) -> PyResult<DbscanOutput<'py>> {
    let (data, executor, default) = (input.data()?, options.create_executor(None)?, Dbscan::default());
    let dbscan = Dbscan {
        eps: options.get_or("eps", default.eps)?,
        min_samples: options.get_or("min_samples", default.min_samples)?,
        min_cluster_size: options.get("min_cluster_size")?,
        search_options: options.get_search_options(&executor)?,
    };
    let cost = Cost::for_fit("dbscan", data, &dbscan.search_options);
    Ok(convert_clusters(&executor, executor.run(cost, || dbscan.fit(data))?))
}

#[pyfunction]
pub(super) fn cut_clusters<'py>(
    clustering: &Clustering,
    options: Options<'py>,
) -> PyResult<DbscanOutput<'py>> {
    let (inner, executor) = (&clustering.inner, options.create_executor(clustering.n_jobs)?);
    let distance = options.get_or("distance", f64::NAN)?;
    let min_cluster_size = options.get_or("min_cluster_size", inner.min_cluster_size())?;
    let cost = Cost::per_row("cut_clusters", clustering.row_count(), CUT_BYTES_PER_ROW);
    Ok(convert_clusters(&executor, executor.run(cost, || inner.cut_clusters(distance, min_cluster_size))?))
}

/// Labels the rows of `input`, or the fitted rows if there is none. Also returns which rows are members.
#[pyfunction]
pub(super) fn predict_dbscan<'py>(
    clusters: &DbscanClusters,
    input: Option<Input>,
    options: Options<'py>,
) -> PyResult<(Vector<'py, i64>, Vector<'py, bool>)> {
    let (inner, executor) = (&*clusters.inner, options.create_executor(clusters.n_jobs)?);
    let (data, assign_noise) = (input.as_ref().map(Input::data).transpose()?, options.get("assign_noise")?);
    let model = clusters.get_model(executor.py)?;
    let fitted_cost = Cost::for_model("predict", model, QUERY_BYTES_PER_ROW);
    let cost = data.map_or(fitted_cost, |data| {
        Cost::per_row("predict", data.rows(), QUERY_BYTES_PER_ROW).with_values(count_values(data))
    });
    let cache_bytes =
        if inner.cache.is_built(model, assign_noise) { 0 } else { inner.row_count * CACHE_BYTES_PER_ROW };
    let (cost, control) = (cost.with_passes(QUERY_PASS_COUNT).add_bytes(cache_bytes), &executor.control);
    let (labels, is_member) = executor.run(cost, || inner.predict(data, assign_noise, control))?;
    Ok((labels.into_pyarray(executor.py), is_member.into_pyarray(executor.py)))
}
