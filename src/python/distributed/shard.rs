//! The class `Shard`: the index of one chunk, on a worker.

use numpy::{Element, IntoPyArray, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::metric::{PyFittedMetric, RoundArguments};
use super::neighbor_lists::{KnnArrays, NearestArrays, convert_lists, convert_nearest};
use crate::distributed::{EDGE_KEY_EXTRA_COLUMNS, NeighborLists, Shard, ShardRows};
use crate::kernel::Float;
use crate::mst::Edge;
use crate::python::arrays::{FloatVariant, Matrix, Vector, with_float};
use crate::python::executor::run_inline;
use crate::python::options::Options;
use crate::util::error::Result;

/// The fields of [`ShardRows`]. The values are a matrix of the shard's float type.
type RowArrays<'py> = (Bound<'py, PyAny>, PyReadonlyArray1<'py, u32>);
/// Query ids, neighbor ids and weights.
type EdgeArrays<'py> = (Vector<'py, u32>, Vector<'py, u32>, Vector<'py, f64>);
/// The new neighbors of one side of a cross search, and each row's lower bound to the other side.
type CrossResult<'py> = (KnnArrays<'py>, Vector<'py, f64>);

/// Borrows `matrix` as type `T`, and runs `work` on its values without the GIL.
fn run_with_values<T: Float + Element, R: Send>(
    matrix: &Bound<PyAny>,
    work: impl FnOnce(&[T]) -> Result<R> + Send,
) -> PyResult<R> {
    let array: PyReadonlyArray2<T> = matrix.extract()?;
    let values = array.as_slice()?;
    run_inline(matrix.py(), || work(values))
}

/// Like [`run_with_values`], with the row ids.
fn run_with_rows<T: Float + Element, R: Send>(
    rows: &RowArrays,
    work: impl FnOnce(ShardRows<T>) -> Result<R> + Send,
) -> PyResult<R> {
    let row_ids = rows.1.as_slice()?;
    run_with_values(&rows.0, |values| work(ShardRows { values, row_ids }))
}

fn convert_edges(py: Python<'_>, edges: Vec<Edge>) -> EdgeArrays<'_> {
    let (query_ids, neighbor_ids, weights): (Vec<u32>, Vec<u32>, Vec<f64>) =
        edges.into_iter().map(|edge| (edge.a, edge.b, edge.weight)).collect();
    (query_ids.into_pyarray(py), neighbor_ids.into_pyarray(py), weights.into_pyarray(py))
}

/// Each method wraps the method of [`Shard`] that has the same name.
#[pyclass(frozen, name = "Shard", module = "rhdb._core")]
pub(super) struct PyShard(FloatVariant<Shard<f32>, Shard<f64>>);

#[pymethods]
impl PyShard {
    #[new]
    fn new(rows: RowArrays, metric: &PyFittedMetric, options: Options) -> PyResult<Self> {
        let (metric, options) = (&metric.0, &options.get_search_options(&options.create_executor(None)?)?);
        Ok(Self(match metric.is_f64 {
            false => FloatVariant::F32(run_with_rows(&rows, |rows| Shard::new(rows, metric, options))?),
            true => FloatVariant::F64(run_with_rows(&rows, |rows| Shard::new(rows, metric, options))?),
        }))
    }

    fn get_engine(&self) -> String {
        with_float!(&self.0, shard => shard.engine.to_string())
    }

    /// Returns the rows in `selected_ids`, which must be in ascending order, or all rows for `None`.
    fn gather_rows<'py>(
        &self,
        py: Python<'py>,
        selected_ids: Option<PyReadonlyArray1<u32>>,
    ) -> PyResult<(Bound<'py, PyAny>, Vector<'py, u32>)> {
        let selected_ids = selected_ids.as_ref().map(PyReadonlyArray1::as_slice).transpose()?;
        let is_selected = |row_id| selected_ids.is_none_or(|ids| ids.binary_search(&row_id).is_ok());
        with_float!(&self.0, shard => {
            let (values, row_ids) = run_inline(py, || Ok(shard.gather_rows(is_selected)))?;
            Ok((values.into_pyarray(py).reshape([row_ids.len(), shard.dim()])?.into_any(), row_ids.into_pyarray(py)))
        })
    }

    fn compute_bounding_box<'py>(&self, py: Python<'py>) -> Vector<'py, f64> {
        py.detach(|| with_float!(&self.0, shard => shard.compute_bounding_box())).into_pyarray(py)
    }

    fn search_self<'py>(&self, py: Python<'py>, required_count: usize) -> PyResult<KnnArrays<'py>> {
        let lists = run_inline(py, || with_float!(&self.0, shard => shard.search_self(required_count)))?;
        Ok(convert_lists(py, lists))
    }

    /// Returns the result for `queries`, and that for this shard's rows.
    fn cross_search<'py>(
        &self,
        py: Python<'py>,
        queries: RowArrays,
        query_radii: PyReadonlyArray1<f64>,
        reference_radii: PyReadonlyArray1<f64>,
        max_length: usize,
    ) -> PyResult<(CrossResult<'py>, CrossResult<'py>)> {
        let mut query_lists = NeighborLists::new(query_radii.to_vec()?, max_length);
        let mut reference_lists = NeighborLists::new(reference_radii.to_vec()?, max_length);
        let [query_bounds, reference_bounds] = with_float!(&self.0, shard => {
            run_with_rows(&queries, |queries| shard.cross_search(queries, &mut query_lists, &mut reference_lists))?
        });
        let convert_side = |lists: NeighborLists, bounds: Vec<f64>| {
            (convert_lists(py, lists.truncate_lists()), bounds.into_pyarray(py))
        };
        Ok((convert_side(query_lists, query_bounds), convert_side(reference_lists, reference_bounds)))
    }

    fn find_cross_edges<'py>(
        &self,
        py: Python<'py>,
        queries: RowArrays,
        upper_bounds: PyReadonlyArray1<f64>,
        round: RoundArguments,
    ) -> PyResult<EdgeArrays<'py>> {
        let (upper_bounds, round) = (upper_bounds.as_slice()?, round.borrow_input()?);
        let edges = with_float!(&self.0, shard => {
            run_with_rows(&queries, |queries| Ok(shard.find_cross_edges(queries, upper_bounds, round)))?
        });
        Ok(convert_edges(py, edges))
    }

    fn find_internal_edges<'py>(
        &self,
        py: Python<'py>,
        row_ids: PyReadonlyArray1<u32>,
        upper_bounds: PyReadonlyArray1<f64>,
        round: RoundArguments,
    ) -> PyResult<EdgeArrays<'py>> {
        let (row_ids, upper_bounds, round) =
            (row_ids.as_slice()?, upper_bounds.as_slice()?, round.borrow_input()?);
        let search =
            || Ok(with_float!(&self.0, shard => shard.find_internal_edges(row_ids, upper_bounds, round)));
        Ok(convert_edges(py, run_inline(py, search)?))
    }

    fn find_neighbors<'py>(&self, queries: Bound<'py, PyAny>, k: usize) -> PyResult<NearestArrays<'py>> {
        let nearest = with_float!(&self.0, shard => run_with_values(&queries, |queries| shard.find_neighbors(queries, k))?);
        convert_nearest(queries.py(), nearest)
    }

    fn find_nearest_edges<'py>(
        &self,
        queries: Bound<'py, PyAny>,
        core_rdists: PyReadonlyArray1<f64>,
        core_distances: PyReadonlyArray1<f64>,
        alpha: f64,
    ) -> PyResult<Matrix<'py, f64>> {
        let (core_rdists, distances) = (core_rdists.as_slice()?, core_distances.as_slice()?);
        with_float!(&self.0, shard => {
            let keys = run_with_values(&queries, |queries| Ok(shard.find_nearest_edges((queries, core_rdists), distances, alpha)))?;
            keys.into_pyarray(queries.py()).reshape([core_rdists.len(), shard.dim() + EDGE_KEY_EXTRA_COLUMNS])
        })
    }
}
