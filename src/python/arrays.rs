//! NumPy array types, and conversions that move a `Vec` into NumPy without copying it.

use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods};
use pyo3::prelude::*;

use crate::hierarchy::Merge;

pub(super) type Vector<'py, V> = Bound<'py, PyArray1<V>>;
pub(super) type Matrix<'py, V> = Bound<'py, PyArray2<V>>;

/// A value whose type depends on the dtype: `Single` for float32, `Double` for float64.
pub(super) enum FloatVariant<Single, Double> {
    F32(Single),
    F64(Double),
}

/// Evaluates `$body` with `$value` bound to the content of a [`FloatVariant`].
macro_rules! with_float {
    ($variant:expr, $value:ident => $body:expr) => {
        match $variant {
            $crate::python::arrays::FloatVariant::F32($value) => $body,
            $crate::python::arrays::FloatVariant::F64($value) => $body,
        }
    };
}
pub(super) use with_float;

/// Converts `items` to a matrix with one row per item.
pub(super) fn convert_to_matrix<Item, V: Element, const COLUMN_COUNT: usize>(
    py: Python<'_>,
    items: Vec<Item>,
    convert_item: impl FnMut(Item) -> [V; COLUMN_COUNT],
) -> PyResult<Matrix<'_, V>> {
    let rows: Vec<_> = items.into_iter().map(convert_item).collect();
    let shape = [rows.len(), COLUMN_COUNT];
    rows.into_flattened().into_pyarray(py).reshape(shape)
}

/// Converts indices to int64, NumPy's index type.
pub(super) fn convert_indices(py: Python<'_>, indices: Vec<usize>) -> Vector<'_, i64> {
    indices.into_iter().map(|index| index as i64).collect::<Vec<_>>().into_pyarray(py)
}

/// Converts `merges` to SciPy's linkage matrix.
pub(super) fn convert_linkage(py: Python<'_>, merges: Vec<Merge>) -> PyResult<Matrix<'_, f64>> {
    convert_to_matrix(py, merges, |merge| {
        [merge.left as f64, merge.right as f64, merge.level, merge.size as f64]
    })
}
