//! Branch detection, and the class `_core.Branches`. Each method returns new arrays.

use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Matrix, Vector, convert_indices, convert_linkage, convert_to_matrix};
use super::clustering::Clustering;
use super::cost::Cost;
use super::executor::Executor;
use super::hdbscan::{CondensedTreeArrays, convert_condensed_tree};
use super::options::{OptionValue, Options};
use crate::hdbscan::{self, BranchLabels, BranchOptions};
use crate::hierarchy::SelectionMethod;
use crate::mst::Edge;
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_parameter};

/// Peak bytes per row of a detection, excluding the copies of the rows: the outputs, the trees and the queries.
const DETECTION_BYTES_PER_ROW: usize = 400;
/// The peak number of copies of a cluster's rows: gathered, deduplicated, and in its index with their codes.
const ROW_COPY_COUNT: usize = 4;
/// The work of a detection, in passes over the values of the rows.
const DETECTION_PASS_COUNT: usize = 16;
/// Peak bytes per row of any export but the graph: a tree's records and their conversion.
const EXPORT_BYTES_PER_ROW: usize = 128;

/// Labels and probabilities: the final ones, the clusters' and the branches'.
type LabelArrays<'py> = [(Vector<'py, i64>, Vector<'py, f64>); 3];

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct Branches {
    pub inner: hdbscan::Branches,
    n_jobs: Option<i64>,
    /// The bytes of a stored row.
    row_bytes: usize,
}

#[pyfunction]
pub(super) fn detect_branches(clustering: &Clustering, options: Options) -> PyResult<Branches> {
    let executor = options.create_executor(clustering.n_jobs)?;
    let mut detector = clustering.inner.detect_branches().control(executor.control.clone());
    let default = detector.options;
    detector.options = BranchOptions {
        graph: options.get("branch_detection_method")?,
        label_sides_as_branches: options.get("label_sides_as_branches")?,
        min_branch_size: options.get_or("min_branch_size", default.min_branch_size)?,
        max_branch_size: options.get("max_branch_size")?,
        method: options.get_or("branch_selection_method", BranchSelection(default.method))?.0,
        epsilon: options.get("branch_selection_epsilon")?,
        persistence: options.get("branch_selection_persistence")?,
        allow_single_branch: options.get("allow_single_branch")?,
    };
    let custom_labels: Option<Vec<i64>> = options.get("cluster_labels")?;
    let custom_probabilities: Vec<f64> = options.get("cluster_probabilities")?;
    let cost = estimate_detection_cost(clustering.row_count(), clustering.row_bytes());
    let inner = executor.run(cost, || match custom_labels {
        Some(labels) => detector.run_on_custom_clusters(labels, custom_probabilities),
        None => detector.run(),
    })?;
    Ok(Branches { inner, n_jobs: clustering.n_jobs, row_bytes: clustering.row_bytes() })
}

/// Returns the keyword options from which [`detect_branches`] reads `options`.
pub(super) fn convert_options(py: Python<'_>, options: BranchOptions) -> PyResult<Bound<'_, PyDict>> {
    let dict = PyDict::new(py);
    dict.set_item("branch_detection_method", options.graph.as_str())?;
    dict.set_item("label_sides_as_branches", options.label_sides_as_branches)?;
    dict.set_item("min_branch_size", options.min_branch_size)?;
    dict.set_item("max_branch_size", options.max_branch_size)?;
    dict.set_item("branch_selection_method", options.method.as_str())?;
    dict.set_item("branch_selection_epsilon", options.epsilon)?;
    dict.set_item("branch_selection_persistence", options.persistence)?;
    dict.set_item("allow_single_branch", options.allow_single_branch)?;
    Ok(dict)
}

/// A selection method whose error names `branch_selection_method`.
struct BranchSelection(SelectionMethod);

impl OptionValue for BranchSelection {
    fn convert(name: &'static str, value: &Bound<PyAny>) -> PyResult<Self> {
        let method = value.extract::<String>().ok().and_then(|text| text.parse().ok());
        Ok(Self(method.ok_or(Error::parameter(name, "\"eom\" or \"leaf\"", value.repr()?))?))
    }
}

fn estimate_detection_cost(row_count: usize, row_bytes: usize) -> Cost {
    Cost::per_row("detect_branches", row_count, DETECTION_BYTES_PER_ROW + ROW_COPY_COUNT * row_bytes)
        .with_passes(DETECTION_PASS_COUNT * row_bytes.div_ceil(size_of::<f64>()))
}

fn convert_labels(py: Python<'_>, outputs: BranchLabels) -> LabelArrays<'_> {
    let pairs = [
        (outputs.labels, outputs.probabilities),
        (outputs.cluster_labels, outputs.cluster_probabilities),
        (outputs.branch_labels, outputs.branch_probabilities),
    ];
    pairs.map(|(labels, probabilities)| (labels.into_pyarray(py), probabilities.into_pyarray(py)))
}

impl Branches {
    /// Runs `export`, which reads every fitted row.
    pub fn run_export<R: Send>(
        &self,
        py: Python,
        operation: &'static str,
        export: impl FnOnce(&hdbscan::Branches, &Control) -> Result<R> + Send,
    ) -> PyResult<R> {
        let executor = Executor::new(py, self.n_jobs, None)?;
        let cost = Cost::per_row(operation, self.inner.fitted().labels.len(), EXPORT_BYTES_PER_ROW);
        let control = &executor.control;
        executor.run(cost, || export(&self.inner, control))
    }
}

#[pymethods]
impl Branches {
    fn fitted<'py>(&self, py: Python<'py>) -> PyResult<LabelArrays<'py>> {
        Ok(convert_labels(py, self.run_export(py, "labels", |inner, _| Ok(inner.fitted().clone()))?))
    }

    fn branch_counts<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        convert_indices(py, self.inner.branch_counts())
    }

    fn centralities<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.run_export(py, "centralities", |inner, _| Ok(inner.centralities()))?.into_pyarray(py))
    }

    fn persistence<'py>(&self, py: Python<'py>) -> Vec<Vector<'py, f64>> {
        self.inner.persistence().into_iter().map(|values| values.into_pyarray(py)).collect()
    }

    fn members<'py>(&self, py: Python<'py>) -> PyResult<Vec<Vector<'py, i64>>> {
        let members = self.run_export(py, "members", |inner, _| Ok(inner.members()))?;
        Ok(members.into_iter().map(|rows| convert_indices(py, rows)).collect())
    }

    fn condensed_trees<'py>(&self, py: Python<'py>) -> PyResult<Vec<CondensedTreeArrays<'py>>> {
        let trees = self.run_export(py, "condensed_trees", |inner, _| Ok(inner.condensed_trees()))?;
        trees.into_iter().map(|tree| convert_condensed_tree(py, tree)).collect()
    }

    fn linkages<'py>(&self, py: Python<'py>) -> PyResult<Vec<Matrix<'py, f64>>> {
        let linkages = self.run_export(py, "linkages", |inner, _| Ok(inner.linkages()))?;
        linkages.into_iter().map(|merges| convert_linkage(py, merges)).collect()
    }

    /// Returns, for each cluster, the two rows and the mutual reachability of each edge of its graph.
    fn graph_edges<'py>(&self, py: Python<'py>) -> PyResult<Vec<Matrix<'py, f64>>> {
        let executor = Executor::new(py, self.n_jobs, None)?;
        let (inner, control) = (&self.inner, &executor.control);
        let cost = estimate_detection_cost(inner.fitted().labels.len(), self.row_bytes);
        let graphs = executor.run(cost, || inner.list_graph_edges(control))?;
        let convert_edge = |Edge { a, b, weight }| [a.into(), b.into(), weight];
        graphs.into_iter().map(|edges| convert_to_matrix(py, edges, convert_edge)).collect()
    }

    /// Extends the `labels`, `probabilities` and `neighbors` that `predict` returned.
    fn assign_branches<'py>(&self, py: Python<'py>, prediction: Options) -> PyResult<LabelArrays<'py>> {
        let (labels, probabilities, neighbors): (Vec<i64>, Vec<f64>, Vec<i64>) =
            (prediction.get("labels")?, prediction.get("probabilities")?, prediction.get("neighbors")?);
        let has_equal_lengths = labels.len() == probabilities.len() && labels.len() == neighbors.len();
        check_parameter(has_equal_lengths, "labels", "as long as probabilities and neighbors", labels.len())?;
        Cost::per_row("predict", labels.len(), EXPORT_BYTES_PER_ROW).check_memory()?;
        Ok(convert_labels(py, self.inner.assign_branches(labels, probabilities, &neighbors)))
    }
}
