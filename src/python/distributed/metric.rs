//! The class `FittedMetric`: the metric that a local fit of all blocks would have.

use numpy::{
    Element, IntoPyArray, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods,
};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use super::callback::Callback;
use crate::distributed::{self, RoundInput};
use crate::input::Points;
use crate::kernel::Float;
use crate::metric::{FittedMetric, Omitted, RowBatch, Rows, SortedRows};
use crate::mst::MutualReachability;
use crate::persist::{decode_metric, encode_metric};
use crate::python::arrays::Vector;
use crate::python::cost::Cost;
use crate::python::executor::run_inline;
use crate::python::input::Floats;
use crate::python::options::Options;
use crate::util::error::{Result, allocate_matrix};

#[pyclass(frozen, name = "FittedMetric", module = "rhdb._core")]
pub(super) struct PyFittedMetric(pub FittedMetric);

#[pymethods]
impl PyFittedMetric {
    /// Reads the output of `to_bytes`.
    #[new]
    fn new(data: &[u8]) -> PyResult<Self> {
        Ok(Self(decode_metric(data)?))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        Ok(PyBytes::new(py, &encode_metric(&self.0)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        Ok((self.to_bytes(py)?,))
    }

    /// See [`FittedMetric::from_magnitudes`].
    #[staticmethod]
    fn from_magnitudes(
        magnitudes: [f64; 2],
        is_f32: bool,
        column_count: usize,
        options: Options,
    ) -> PyResult<Self> {
        Ok(Self(FittedMetric::from_magnitudes(&options.get_metric()?, magnitudes, is_f32, column_count)?))
    }

    /// See [`FittedMetric::from_sorted_rows`]. `source` has `value_count` values, and is described at
    /// [`Callback::visit_batches`].
    #[staticmethod]
    fn from_sorted_rows(source: Py<PyAny>, value_count: usize, options: Options) -> PyResult<Self> {
        let (executor, metric, source) =
            (options.create_executor(None)?, options.get_metric()?, Callback::new(source));
        let (control, cost) =
            (&executor.control, Cost::per_row("fitting the metric", 0, 0).with_values(value_count));
        let fitted = executor.run(cost, || FittedMetric::from_sorted_rows(&metric, &source, control));
        fitted.map(Self).map_err(|error| source.resolve_error(error))
    }

    /// Returns the transforms of the `rows` for which the metric is defined, and the labels of [`scan_block`].
    fn transform_rows<'py>(
        &self,
        py: Python<'py>,
        rows: Floats,
    ) -> PyResult<(Bound<'py, PyAny>, Vector<'py, i8>)> {
        let rows = Rows { points: rows.points()?, metric: &self.0 };
        let omitted = run_inline(py, || self.0.validate_queries(rows.points))?;
        let included_rows = omitted.list_included_rows(rows.points.rows());
        let values = match self.0.is_f64 {
            false => write_matrix::<f32>(py, rows, &included_rows)?,
            true => write_matrix::<f64>(py, rows, &included_rows)?,
        };
        Ok((values, label_excluded_rows(py, &omitted, rows.points.rows())))
    }

    fn count_columns(&self) -> usize {
        self.0.column_count()
    }

    fn convert_rdists<'py>(&self, rdists: PyReadonlyArray1<'py, f64>) -> Vector<'py, f64> {
        let mut distances = rdists.as_array().to_vec();
        rdists.py().detach(|| self.0.conversion.convert_in_place(&mut distances));
        distances.into_pyarray(rdists.py())
    }

    /// See [`distributed::compute_box_bounds`].
    fn compute_box_bounds<'py>(
        &self,
        py: Python<'py>,
        boxes: PyReadonlyArray1<f64>,
    ) -> PyResult<Vector<'py, f64>> {
        let boxes = boxes.as_slice()?;
        let min_rdists = py.detach(|| match self.0.is_f64 {
            false => distributed::compute_box_bounds::<f32>(&self.0, boxes),
            true => distributed::compute_box_bounds::<f64>(&self.0, boxes),
        });
        Ok(min_rdists.into_pyarray(py))
    }
}

/// Returns the transforms of `selected_rows` as a matrix.
fn write_matrix<'py, T: Float + Element>(
    py: Python<'py>,
    rows: Rows,
    selected_rows: &[u32],
) -> PyResult<Bound<'py, PyAny>> {
    let (row_count, dim) = (selected_rows.len(), rows.metric.kernel.dim);
    let values = run_inline(py, || {
        let mut values: Vec<T> =
            allocate_matrix(row_count, dim, || format!("transforming {row_count} rows"))?;
        selected_rows
            .iter()
            .zip(values.chunks_mut(dim))
            .for_each(|(&row, output)| rows.write_query_row(row, output));
        Ok(values)
    })?;
    Ok(values.into_pyarray(py).reshape([row_count, dim])?.into_any())
}

impl Callback {
    /// Calls the object's `method` with 0, 1 and so on, until it returns `None`. Otherwise it returns the
    /// float64 matrix and the row weights of a batch.
    fn visit_batches(&self, method: &str, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        let fetch_batch = |object: &Bound<PyAny>, batch_index: usize| {
            let batch: Option<(PyReadonlyArray2<f64>, PyReadonlyArray1<f64>)> =
                object.call_method1(method, (batch_index,))?.extract()?;
            let Some((values, weights)) = batch else { return Ok(None) };
            let rows = Vec::from_iter(weights.as_slice()?.iter().copied().enumerate());
            Ok(Some((values.to_vec()?, values.shape()[1], rows)))
        };
        for batch_index in 0.. {
            let Some((values, column_count, rows)) = self.run(|object| fetch_batch(object, batch_index))?
            else {
                break;
            };
            visit(RowBatch { points: Points::from_floats(&values, column_count), rows: &rows })?;
        }
        Ok(())
    }
}

impl SortedRows for Callback {
    fn visit_row_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        self.visit_batches("fetch_row_batch", visit)
    }

    fn visit_column_batches(&self, visit: &mut dyn FnMut(RowBatch) -> Result<()>) -> Result<()> {
        self.visit_batches("fetch_column_batch", visit)
    }
}

/// The core rdists and the components of all rows, the metric, and alpha.
#[derive(FromPyObject)]
pub(super) struct RoundArguments<'py>(
    PyReadonlyArray1<'py, f64>,
    PyReadonlyArray1<'py, u32>,
    Bound<'py, PyFittedMetric>,
    f64,
);

impl RoundArguments<'_> {
    pub fn borrow_input(&self) -> PyResult<RoundInput<'_>> {
        let reachability = MutualReachability { conversion: self.2.get().0.conversion, alpha: self.3 };
        Ok(RoundInput { core_rdists: self.0.as_slice()?, components: self.1.as_slice()?, reachability })
    }
}

/// Returns the negative label of each excluded row and 0 for the others, and the minimum and maximum
/// magnitude in the included rows.
#[pyfunction]
pub(super) fn scan_block<'py>(
    py: Python<'py>,
    rows: Floats,
    options: Options,
) -> PyResult<(Vector<'py, i8>, [f64; 2])> {
    let (points, metric) = (rows.points()?, options.get_metric()?);
    let (omitted, magnitudes) = run_inline(py, || FittedMetric::scan_rows(&metric, points))?;
    Ok((label_excluded_rows(py, &omitted, points.rows()), magnitudes))
}

fn label_excluded_rows<'py>(py: Python<'py>, omitted: &Omitted, row_count: usize) -> Vector<'py, i8> {
    let mut labels = vec![0; row_count];
    omitted.0.iter().for_each(|entry| labels[entry.0 as usize] = -1);
    omitted.mark_labels(&mut labels);
    labels.into_iter().map(|label| label as i8).collect::<Vec<_>>().into_pyarray(py)
}
