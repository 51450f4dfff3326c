//! The class `Coordinator`, which runs on the client and calls back into Python to reach the workers.

use numpy::{PyArrayMethods, PyReadonlyArray1, ToPyArray};
use pyo3::prelude::*;

use super::callback::Callback;
use super::metric::PyFittedMetric;
use crate::distributed::{ChunkLayout, Coordinator, EdgeRequest, RowMinEdges, Workers};
use crate::input::check_fit_row_count;
use crate::mst::Edge;
use crate::python::arrays::Vector;
use crate::python::clustering::{ClusteringOutput, build_clustering};
use crate::python::cost::Cost;
use crate::python::executor::{Executor, run_inline};
use crate::python::options::Options;
use crate::util::error::Result;

/// The arrays of a [`ChunkLayout`], in the order of its fields.
#[derive(FromPyObject)]
struct LayoutArrays<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, f64>,
);

/// The Python object must have the same methods.
impl Workers for Callback {
    fn find_listed_edges(&mut self, components: &[u32]) -> Result<RowMinEdges> {
        self.run(|object| {
            let arrays = object.call_method1("find_listed_edges", (components.to_pyarray(object.py()),))?;
            let (ids, weights, bounds): (
                PyReadonlyArray1<u32>,
                PyReadonlyArray1<f64>,
                PyReadonlyArray1<f64>,
            ) = arrays.extract()?;
            Ok(RowMinEdges {
                neighbor_ids: ids.to_vec()?,
                weights: weights.to_vec()?,
                lower_bounds: bounds.to_vec()?,
            })
        })
    }

    fn find_min_edges(&mut self, requests: &[EdgeRequest]) -> Result<Vec<Edge>> {
        self.run(|object| {
            let py = object.py();
            let tuples = requests.iter().map(
                |EdgeRequest { chunk, row_ids, upper_bounds, max_rdists, target_chunks }| {
                    let bounds = (upper_bounds.to_pyarray(py), max_rdists.to_pyarray(py));
                    (*chunk, row_ids.to_pyarray(py), bounds, target_chunks.clone())
                },
            );
            let (a, b, weights): (PyReadonlyArray1<u32>, PyReadonlyArray1<u32>, PyReadonlyArray1<f64>) =
                object.call_method1("find_min_edges", (tuples.collect::<Vec<_>>(),))?.extract()?;
            let edges = a.as_slice()?.iter().zip(b.as_slice()?).zip(weights.as_slice()?);
            Ok(edges.map(|((&a, &b), &weight)| Edge { a, b, weight }).collect())
        })
    }
}

#[pyclass(frozen, name = "Coordinator", module = "rhdb._core")]
pub(super) struct PyCoordinator {
    inner: Coordinator,
    n_jobs: Option<i64>,
}

#[pymethods]
impl PyCoordinator {
    #[new]
    fn new(row_count: usize, options: Options) -> PyResult<Self> {
        check_fit_row_count(row_count)?;
        let executor = options.create_executor(None)?;
        let inner = Coordinator::new(options.get_hdbscan(&executor)?, row_count)?;
        Ok(Self { inner, n_jobs: executor.n_jobs })
    }

    fn get_min_samples(&self) -> usize {
        self.inner.min_samples()
    }

    fn count_required_neighbors(&self) -> Option<usize> {
        self.inner.count_required_neighbors()
    }

    /// Returns the quantized weights, indexed by input row.
    fn get_weights<'py>(&self, py: Python<'py>) -> Option<Vector<'py, f64>> {
        self.inner.weights.as_ref().map(|weights| weights.to_pyarray(py))
    }

    /// Runs Borůvka's algorithm on `workers`, then builds the hierarchy.
    fn build_clustering<'py>(
        &self,
        py: Python<'py>,
        arrays: LayoutArrays,
        metric: &PyFittedMetric,
        engine: &str,
        workers: Py<PyAny>,
    ) -> PyResult<ClusteringOutput<'py>> {
        let layout = ChunkLayout {
            permutation: arrays.0.as_slice()?,
            offsets: arrays.1.as_slice()?,
            min_rdists: arrays.2.as_slice()?,
            core_rdists: arrays.3.as_slice()?,
            cross_rdists: arrays.4.as_slice()?,
            conversion: metric.0.conversion,
        };
        let (mut workers, engine) = (Callback::new(workers), engine.parse()?);
        // The rounds run on this thread, so that Ctrl-C interrupts the callbacks' wait for the workers.
        let edges = run_inline(py, || self.inner.find_mst_edges(layout, &mut workers));
        let edges = edges.map_err(|error| workers.resolve_error(error))?;
        build_clustering(
            &Executor::new(py, self.n_jobs, None)?,
            Cost::for_hierarchy(layout.core_rdists.len()),
            || self.inner.build_clustering(edges, layout, engine),
        )
    }
}
