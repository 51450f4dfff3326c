//! The class `_core.SpanningTree`. Each method returns a new array, which the Python layer caches.

use std::sync::Arc;

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Matrix, Vector, convert_linkage, convert_to_matrix};
use super::cost::Cost;
use super::executor::Executor;
use crate::hdbscan::Model;
use crate::mst;

/// Peak bytes per row of the linkage matrix: its four columns, the union-find and the sorted ties.
const LINKAGE_BYTES_PER_ROW: usize = 96;

pub(super) enum TreeOwner {
    Standalone(mst::SpanningTree),
    Model(Arc<Model>),
}

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct SpanningTree {
    pub owner: TreeOwner,
    pub n_jobs: Option<i64>,
}

impl SpanningTree {
    /// Runs `export`, which allocates at most `bytes_per_row` for each row of the tree.
    fn run_export<R: Send>(
        &self,
        py: Python,
        operation: &'static str,
        bytes_per_row: usize,
        export: fn(&mst::SpanningTree) -> R,
    ) -> PyResult<R> {
        let tree = match &self.owner {
            TreeOwner::Standalone(tree) => tree,
            TreeOwner::Model(model) => &model.spanning_tree,
        };
        let cost = Cost::per_row(operation, tree.rows(), bytes_per_row);
        Executor::new(py, self.n_jobs, None)?.run(cost, || Ok(export(tree)))
    }
}

#[pymethods]
impl SpanningTree {
    fn edges<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py, i64>> {
        let edges = self.run_export(py, "spanning_tree.edges", 40, mst::SpanningTree::edges)?;
        convert_to_matrix(py, edges, |endpoints| endpoints.map(|row| row as i64))
    }

    fn weights<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.run_export(py, "spanning_tree.weights", 24, mst::SpanningTree::weights)?.into_pyarray(py))
    }

    fn core_distances<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, f64>> {
        Ok(self.run_export(py, "core_distances", 12, mst::SpanningTree::core_distances)?.into_pyarray(py))
    }

    /// Returns SciPy's linkage matrix.
    fn linkage<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py, f64>> {
        let merges = self.run_export(py, "linkage", LINKAGE_BYTES_PER_ROW, mst::SpanningTree::linkage)?;
        convert_linkage(py, merges)
    }
}
