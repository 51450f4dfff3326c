//! The class `_core.Layout`, and the fits that produce a layout.

use std::sync::Arc;

use half::f16;
use numpy::{IntoPyArray, PyArrayMethods, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::Matrix;
use super::clustering::{ClusteringOutput, build_clustering};
use super::cost::Cost;
use super::executor::Executor;
use super::input::{Floats, Input};
use super::options::Options;
use super::result::AnyResult;
use crate::hdbscan::ClusterEmbeddings;
use crate::input::{Data, Embeddings};
use crate::layout::{self, GraphLayout, KnownNeighbors};
use crate::util::control::Control;
use crate::util::error::{Error, Result};

/// The work of a layout, in passes over a row of one value. It sends all but tiny inputs to the thread pool.
const LAYOUT_PASS_COUNT: usize = 100;

#[derive(FromPyObject)]
pub(super) enum EmbeddingInput<'py> {
    Floats(Floats<'py>),
    F16(PyReadonlyArray2<'py, f16>),
    I8(PyReadonlyArray2<'py, i8>),
    U8(PyReadonlyArray2<'py, u8>),
    Sparse(Input<'py>),
}

impl EmbeddingInput<'_> {
    pub fn embeddings(&self) -> PyResult<Embeddings<'_>> {
        Ok(match self {
            Self::Floats(array) => array.points()?.into(),
            Self::Sparse(input) => match input.data()? {
                Data::Points(points) => points.into(),
                Data::Graph(_) => {
                    return Err(
                        Error::Data("a layout requires feature vectors, but X is a graph".into()).into()
                    );
                }
            },
            Self::F16(array) => Embeddings::from_f16(array.as_slice()?, array.shape()[1])?,
            Self::I8(array) => Embeddings::from_i8(array.as_slice()?, array.shape()[1])?,
            Self::U8(array) => Embeddings::from_u8(array.as_slice()?, array.shape()[1])?,
        })
    }
}

/// The layout checks its own memory, so this states only the work.
fn estimate_cost(row_count: usize) -> Cost {
    Cost::per_row("layout", row_count, 0).with_passes(LAYOUT_PASS_COUNT)
}

fn read_layout_options(options: &Options, executor: &Executor) -> PyResult<GraphLayout> {
    let default = GraphLayout::new();
    let known_lists =
        options.get::<Option<_>>("known_neighbor_rows")?.zip(options.get("known_neighbor_rdists")?);
    Ok(GraphLayout {
        component_count: options.get_or("n_components", default.component_count)?,
        neighbor_count: options.get_or("n_neighbors", default.neighbor_count)?,
        epoch_count: options.get_or("n_epochs", default.epoch_count)?,
        exact_neighbors: options.get("exact_neighbors")?,
        seed: options.get("seed")?,
        search_options: options.get_search_options(executor)?,
        known_neighbors: known_lists.map(|(rows, rdists)| Arc::new(KnownNeighbors { rows, rdists })),
    })
}

pub(super) fn read_clustering_options(options: &Options, executor: &Executor) -> PyResult<ClusterEmbeddings> {
    Ok(ClusterEmbeddings {
        layout: read_layout_options(options, executor)?,
        min_cluster_size: options.get("min_cluster_size")?,
        min_samples: options.get("min_samples")?,
        method: options.get("cluster_selection_method")?,
    })
}

#[pyfunction]
pub(super) fn reduce_dimensions(input: EmbeddingInput, options: Options) -> PyResult<Layout> {
    let (embeddings, executor) = (input.embeddings()?, options.create_executor(None)?);
    let graph_layout = read_layout_options(&options, &executor)?;
    let layout = executor.run(estimate_cost(embeddings.rows()), || graph_layout.fit(embeddings))?;
    Ok(Layout { inner: Arc::new(layout), n_jobs: executor.n_jobs })
}

#[pyfunction]
pub(super) fn cluster_embeddings<'py>(
    input: EmbeddingInput,
    options: Options<'py>,
) -> PyResult<ClusteringOutput<'py>> {
    let (embeddings, executor) = (input.embeddings()?, options.create_executor(None)?);
    let clusterer = read_clustering_options(&options, &executor)?;
    build_clustering(&executor, estimate_cost(embeddings.rows()), || clusterer.fit(embeddings))
}

/// Returns the layout that `result` was fitted on, if any.
#[pyfunction]
pub(super) fn get_layout(result: AnyResult, n_jobs: Option<i64>) -> PyResult<Option<Layout>> {
    Ok(result.get_model()?.layout.clone().map(|inner| Layout { inner, n_jobs }))
}

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct Layout {
    pub inner: Arc<layout::Layout>,
    /// The fit's `n_jobs`, which later calls inherit.
    pub n_jobs: Option<i64>,
}

impl Layout {
    /// Runs `work`, which reads all fitted rows.
    pub fn run<R: Send>(&self, py: Python, work: impl FnOnce(&Control) -> Result<R> + Send) -> PyResult<R> {
        let executor = Executor::new(py, self.n_jobs, None)?;
        let control = &executor.control;
        executor.run(estimate_cost(self.inner.embeddings.rows()), || work(control))
    }
}

fn convert_coordinates(py: Python<'_>, values: Vec<f32>, column_count: usize) -> PyResult<Matrix<'_, f32>> {
    let shape = [values.len() / column_count, column_count];
    values.into_pyarray(py).reshape(shape)
}

#[pymethods]
impl Layout {
    fn coordinates<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py, f32>> {
        Cost::per_row(
            "coordinates",
            self.inner.embeddings.rows(),
            size_of::<f32>() * self.inner.n_components(),
        )
        .check_memory()?;
        convert_coordinates(py, self.inner.coordinates().to_vec(), self.inner.n_components())
    }

    fn compute_map<'py>(&self, py: Python<'py>) -> PyResult<Matrix<'py, f32>> {
        convert_coordinates(py, self.run(py, |control| self.inner.compute_map(control))?, 2)
    }

    fn transform<'py>(&self, input: EmbeddingInput, options: Options<'py>) -> PyResult<Matrix<'py, f32>> {
        let (queries, executor) = (input.embeddings()?, options.create_executor(self.n_jobs)?);
        let (cost, control) = (estimate_cost(self.inner.count_query_work(queries.rows())), &executor.control);
        let values = executor.run(cost, || self.inner.transform(queries, control))?;
        convert_coordinates(executor.py, values, self.inner.n_components())
    }

    fn is_approximate(&self) -> bool {
        self.inner.is_approximate()
    }

    /// Returns the name of the metric if the rows are stored sparse or bit-packed.
    fn sparse_metric(&self) -> Option<&'static str> {
        self.inner.metric.sparse.map(|sparse| sparse.name)
    }

    fn columns(&self) -> usize {
        self.inner.embeddings.columns()
    }

    fn n_jobs(&self) -> Option<i64> {
        self.n_jobs
    }
}
