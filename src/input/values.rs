//! A borrowed slice of either float type.

/// Borrowed values of either float type. `&[f32]`, `&[f64]`, and references to arrays and vectors of
/// those types convert into it.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    /// Single precision.
    F32(&'a [f32]),
    /// Double precision.
    F64(&'a [f64]),
}

/// Converts references to slices, vectors and arrays of `$element` to a variant of `$enum`.
macro_rules! impl_from_slices {
    ($enum:ident, $element:ty, $variant:ident) => {
        impl<'a> From<&'a [$element]> for $enum<'a> {
            fn from(values: &'a [$element]) -> Self {
                Self::$variant(values)
            }
        }
        impl<'a> From<&'a Vec<$element>> for $enum<'a> {
            fn from(values: &'a Vec<$element>) -> Self {
                Self::$variant(values)
            }
        }
        impl<'a, const N: usize> From<&'a [$element; N]> for $enum<'a> {
            fn from(values: &'a [$element; N]) -> Self {
                Self::$variant(values)
            }
        }
    };
}
pub(super) use impl_from_slices;
impl_from_slices!(Values, f32, F32);
impl_from_slices!(Values, f64, F64);

/// Evaluates `$body` with `$slice` bound to the `&[f32]` or `&[f64]` in `$values`.
macro_rules! with_values {
    ($values:expr, $slice:ident => $body:expr) => {
        match $values {
            $crate::input::Values::F32($slice) => $body,
            $crate::input::Values::F64($slice) => $body,
        }
    };
}
pub(crate) use with_values;

impl Values<'_> {
    pub(crate) fn len(&self) -> usize {
        with_values!(self, values => values.len())
    }

    /// The value at `index`, converted to `f64`.
    pub(crate) fn get(&self, index: usize) -> f64 {
        match self {
            Self::F32(values) => values[index].into(),
            Self::F64(values) => values[index],
        }
    }
}
