//! Borrows contiguous NumPy arrays, which the Python layer prepares, as the crate's input types.

use numpy::{PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::arrays::{FloatVariant, with_float};
use crate::input::{ColumnIndices, Data, Graph, Points, Values};

pub(super) type Floats<'py> = FloatVariant<PyReadonlyArrayDyn<'py, f32>, PyReadonlyArrayDyn<'py, f64>>;

/// Not derived: a derived conversion builds an exception for each variant that does not match, which
/// takes longer than a small fit.
impl<'py> FromPyObject<'_, 'py> for Floats<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let is_f32 = array.is_instance_of::<PyArrayDyn<f32>>();
        Ok(if is_f32 { Self::F32(array.extract()?) } else { Self::F64(array.extract()?) })
    }
}

impl Floats<'_> {
    fn values(&self) -> PyResult<Values<'_>> {
        Ok(with_float!(self, array => array.as_slice()?.into()))
    }

    pub fn points(&self) -> PyResult<Points<'_>> {
        let column_count = with_float!(self, array => array.shape().last().copied());
        Ok(Points::new(self.values()?, column_count.unwrap_or(0))?)
    }
}

/// The column indices of sparse rows, in the width that SciPy stores.
#[derive(FromPyObject)]
pub(super) enum Indices<'py> {
    U32(PyReadonlyArray1<'py, u32>),
    U64(PyReadonlyArray1<'py, u64>),
}

/// A dense array, the `indptr`, `indices` and `data` of a CSR distance graph, or rows in a compressed layout.
#[derive(FromPyObject)]
pub(super) enum Input<'py> {
    Dense(Floats<'py>),
    DistanceGraph(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, Floats<'py>),
    /// Distances from query rows to fitted rows. The last field is the number of fitted rows.
    QueryGraph(PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, u32>, Floats<'py>, usize),
    SparseRows {
        offsets: PyReadonlyArray1<'py, usize>,
        columns: Indices<'py>,
        values: Floats<'py>,
        column_count: usize,
    },
    PackedBits {
        bytes: PyReadonlyArrayDyn<'py, u8>,
        column_count: usize,
    },
}

impl Input<'_> {
    pub fn data(&self) -> PyResult<Data<'_>> {
        Ok(match self {
            Self::Dense(array) => array.points()?.into(),
            Self::DistanceGraph(offsets, neighbors, distances) => {
                Graph::new(offsets.as_slice()?, neighbors.as_slice()?, distances.values()?)?.into()
            }
            Self::QueryGraph(offsets, neighbors, distances, fitted_count) => {
                let (offsets, neighbors) = (offsets.as_slice()?, neighbors.as_slice()?);
                Graph::to_fitted(offsets, neighbors, distances.values()?, *fitted_count)?.into()
            }
            Self::SparseRows { offsets, columns, values, column_count } => {
                let columns: ColumnIndices = match columns {
                    Indices::U32(columns) => columns.as_slice()?.into(),
                    Indices::U64(columns) => columns.as_slice()?.into(),
                };
                Points::from_csr(offsets.as_slice()?, columns, values.values()?, *column_count)?.into()
            }
            Self::PackedBits { bytes, column_count } => {
                Points::from_bits(bytes.as_slice()?, *column_count)?.into()
            }
        })
    }
}
