//! The input of a layout: dense rows in the element types that embeddings are stored in, or sparse rows.

use std::borrow::Cow;
use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;
use rayon::prelude::*;

use super::dense::Points;
use super::owned::OwnedRows;
use super::size_limits::check_max_row_count;
use super::values::Values;
use crate::util::error::{Result, check_parameter};

#[derive(Clone, Debug)]
pub(crate) enum Elements<'a> {
    F16(Cow<'a, [f16]>),
    I8(Cow<'a, [i8]>),
    U8(Cow<'a, [u8]>),
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

/// Evaluates `$body` with `$values` bound to the content of an [`Elements`], and `$variant` to its constructor.
macro_rules! with_elements {
    ($elements:expr, $variant:pat, $values:ident => $body:expr) => {
        $crate::input::with_elements!(@match $elements, $variant, $values => $body; F16 I8 U8 F32 F64)
    };
    (@match $elements:expr, $variant:pat, $values:ident => $body:expr; $($name:ident)*) => {
        match $elements {$(
            $crate::input::Elements::$name($values) => {
                let $variant = $crate::input::Elements::$name;
                $body
            }
        )*}
    };
}
pub(crate) use with_elements;

/// A row-major matrix for [`GraphLayout`](crate::GraphLayout) and [`ClusterEmbeddings`](crate::ClusterEmbeddings).
/// [`Points`] converts into it. Narrower types are converted to `f32` a few rows at a time, which saves memory.
///
/// ```
/// let embeddings = rhdb::Embeddings::from_i8(&[1, -2, 3, 4, 5, -6], 3)?;
/// assert_eq!((embeddings.rows(), embeddings.columns()), (2, 3));
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Embeddings<'a> {
    pub(crate) elements: Elements<'a>,
    column_count: usize,
    /// If this is set, `elements` is empty.
    sparse_rows: Option<SparseRows<'a>>,
}

/// Sparse or bit-packed rows.
#[derive(Clone, Debug)]
enum SparseRows<'a> {
    Borrowed(Points<'a>),
    Owned(OwnedRows),
}

impl<'a> From<Points<'a>> for Embeddings<'a> {
    fn from(points: Points<'a>) -> Self {
        let sparse_rows = (!points.is_dense()).then_some(SparseRows::Borrowed(points));
        let elements = match points.values {
            _ if sparse_rows.is_some() => Elements::F32(Cow::default()),
            Values::F32(values) => Elements::F32(values.into()),
            Values::F64(values) => Elements::F64(values.into()),
        };
        Self { elements, column_count: points.columns(), sparse_rows }
    }
}

impl<'a> Embeddings<'a> {
    /// Interprets half-precision `values` as rows of `column_count` columns.
    pub fn from_f16(values: &'a [f16], column_count: usize) -> Result<Self> {
        Self::new(Elements::F16(values.into()), column_count)
    }

    /// Interprets signed bytes as rows of `column_count` columns.
    pub fn from_i8(values: &'a [i8], column_count: usize) -> Result<Self> {
        Self::new(Elements::I8(values.into()), column_count)
    }

    /// Interprets unsigned bytes, such as pixels, as rows of `column_count` columns.
    pub fn from_u8(values: &'a [u8], column_count: usize) -> Result<Self> {
        Self::new(Elements::U8(values.into()), column_count)
    }

    pub(crate) fn new(elements: Elements<'a>, column_count: usize) -> Result<Self> {
        let length = with_elements!(&elements, _, values => values.len());
        let rule = format_args!("at least 1, and a divisor of the {length} values");
        check_parameter(
            column_count > 0 && length.is_multiple_of(column_count),
            "the column count",
            rule,
            column_count,
        )?;
        check_max_row_count(length / column_count).map(|()| Self {
            elements,
            column_count,
            sparse_rows: None,
        })
    }

    pub(crate) fn from_sparse_rows(rows: OwnedRows) -> Self {
        let (elements, column_count) = (Elements::F32(Cow::default()), rows.column_count);
        Self { elements, column_count, sparse_rows: Some(SparseRows::Owned(rows)) }
    }

    /// Returns the rows, if they were created by [`from_sparse_rows`](Self::from_sparse_rows).
    pub(crate) fn as_sparse_rows(&self) -> Option<&OwnedRows> {
        if let Some(SparseRows::Owned(rows)) = &self.sparse_rows { Some(rows) } else { None }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        if let Some(points) = self.as_points() {
            return points.rows();
        }
        with_elements!(&self.elements, _, values => values.len()) / self.column_count
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.column_count
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        with_elements!(&self.elements, _, values => bytemuck::cast_slice(values))
    }

    /// Returns the rows without a conversion, if they are `f32`, `f64` or sparse.
    pub(crate) fn as_points(&self) -> Option<Points<'_>> {
        match (&self.sparse_rows, &self.elements) {
            (Some(SparseRows::Borrowed(points)), _) => Some(*points),
            (Some(SparseRows::Owned(rows)), _) => Some(rows.as_points()),
            (_, Elements::F32(values)) => Some(Points::from_floats(values, self.column_count)),
            (_, Elements::F64(values)) => Some(Points::from_floats(values, self.column_count)),
            _ => None,
        }
    }

    /// Calls `read_points` with floats that include `rows`, and with the positions of `rows` in them.
    pub(crate) fn with_points<R>(&self, rows: &[u32], read_points: impl FnOnce(Points, &[u32]) -> R) -> R {
        if let Some(points) = self.as_points() {
            return read_points(points, rows);
        }
        let mut floats = vec![0.0; rows.len() * self.column_count];
        for (&row, output) in rows.iter().zip(floats.chunks_mut(self.column_count)) {
            self.write_f32(row as usize * self.column_count, output);
        }
        read_points(
            Points::from_floats(&floats, self.column_count),
            &(0..rows.len() as u32).collect::<Vec<_>>(),
        )
    }

    /// Calls `read_points` with only the consecutive `rows`, as floats.
    pub(crate) fn with_range<R>(&self, rows: Range<usize>, read_points: impl FnOnce(Points) -> R) -> R {
        if let Some(points) = self.as_points() {
            return read_points(points.slice_rows(rows));
        }
        let mut floats = vec![0.0; rows.len() * self.column_count];
        self.write_f32(rows.start * self.column_count, &mut floats);
        read_points(Points::from_floats(&floats, self.column_count))
    }

    /// Fills `output` with the values from index `start` on.
    fn write_f32(&self, start: usize, output: &mut [f32]) {
        match &self.elements {
            Elements::F16(values) => values[start..][..output.len()].convert_to_f32_slice(output),
            elements => with_elements!(elements, _, values => {
                output.iter_mut().zip(&values[start..]).for_each(|(output, &value)| *output = convert_to_f64(value) as f32)
            }),
        }
    }

    /// Copies dense rows in parallel, which spreads the page faults over the threads.
    pub(crate) fn to_owned_rows(&self) -> Embeddings<'static> {
        let elements =
            with_elements!(&self.elements, variant, values => variant(copy_in_parallel(values).into()));
        Embeddings { elements, column_count: self.column_count, sparse_rows: None }
    }

    /// Returns these rows followed by `other`'s, in a type that represents both exactly.
    pub(crate) fn concat(&self, other: &Embeddings) -> Result<Embeddings<'static>> {
        if let Some(rows) = self.as_sparse_rows() {
            let mut rows = rows.clone();
            other.with_range(0..other.rows(), |points| rows.extend_rows(points));
            return Ok(Embeddings::from_sparse_rows(rows));
        }
        let narrowed = self.narrow_exactly(other);
        let other = narrowed.as_ref().unwrap_or(other);
        let parts = [self, other];
        let elements = if std::mem::discriminant(&self.elements) == std::mem::discriminant(&other.elements) {
            with_elements!(&self.elements, variant, values => {
                variant([&**values, bytemuck::cast_slice(other.as_bytes())].concat().into())
            })
        } else {
            let widen_part = |part: &Embeddings| -> Vec<f64> {
                with_elements!(&part.elements, _, values => values.iter().map(|&value| convert_to_f64(value)).collect())
            };
            let values = parts.into_iter().flat_map(widen_part);
            match parts.iter().any(|part| matches!(part.elements, Elements::F64(_))) {
                true => Elements::F64(values.collect()),
                false => Elements::F32(values.map(|value| value as f32).collect()),
            }
        };
        Embeddings::new(elements, self.column_count)
    }

    /// Returns the `f32` rows `other` in the narrower type of `self`, if that represents all their values.
    fn narrow_exactly(&self, other: &Embeddings) -> Option<Embeddings<'static>> {
        fn narrow_values<V: Copy + Into<f32>>(
            values: &[f32],
            narrow: fn(f32) -> V,
        ) -> Option<Cow<'static, [V]>> {
            let is_exact = |value: f32| narrow(value).into().to_bits() == value.to_bits();
            values.iter().map(|&value| is_exact(value).then(|| narrow(value))).collect()
        }
        let Elements::F32(values) = &other.elements else { return None };
        let elements = match self.elements {
            Elements::F16(_) => Elements::F16(narrow_values(values, f16::from_f32)?),
            Elements::I8(_) => Elements::I8(narrow_values(values, |value| value as i8)?),
            Elements::U8(_) => Elements::U8(narrow_values(values, |value| value as u8)?),
            Elements::F32(_) | Elements::F64(_) => return None,
        };
        Embeddings::new(elements, other.column_count).ok()
    }
}

fn convert_to_f64(value: impl Into<f64>) -> f64 {
    value.into()
}

fn copy_in_parallel<V: bytemuck::Pod + Send + Sync>(values: &[V]) -> Vec<V> {
    const TASK_VALUES: usize = 1 << 16;
    let mut copy = bytemuck::zeroed_vec(values.len());
    let tasks = copy.par_chunks_mut(TASK_VALUES).zip(values.par_chunks(TASK_VALUES));
    tasks.for_each(|(copy, values)| copy.copy_from_slice(values));
    copy
}
