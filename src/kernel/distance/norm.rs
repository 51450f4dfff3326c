//! The supported norms: the term that each column contributes, and how terms are combined.

use super::power::{approximate_power, compute_powers, max_approximation_error};
use crate::kernel::margins::{LP_TERM_ERROR_EPSILONS, TERM_ERROR_EPSILONS};
use crate::kernel::{Float, LANES, Simd, Vector16};

/// The maximum number of columns that are summed from left to right. Changing it changes the results.
pub(crate) const MAX_LOW_DIM: usize = 64;

/// How the per-column differences of two rows are combined into their rdist.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Norm {
    /// The sum of squared differences.
    SquaredL2,
    /// The sum of absolute differences.
    L1,
    /// The maximum absolute difference.
    LInf,
    /// The sum of absolute differences raised to this power.
    Lp(f64),
    /// A fast approximation of `Lp`, used only for filtering.
    ApproxLp(f64),
}

impl Norm {
    /// The exponent `p` in `rdist = distance^p`.
    pub fn exponent(self) -> f64 {
        match self {
            Self::SquaredL2 => 2.0,
            Self::L1 | Self::LInf => 1.0,
            Self::Lp(p) | Self::ApproxLp(p) => p,
        }
    }

    /// An upper bound on the relative error of an rdist over `dim` columns.
    pub fn max_relative_error<T: Float>(self, dim: usize) -> f64 {
        let term_error = match self {
            Self::Lp(p) => (2.0 * p + LP_TERM_ERROR_EPSILONS) * T::EPSILON,
            Self::ApproxLp(p) => (2.0 * p + LP_TERM_ERROR_EPSILONS) * T::EPSILON + max_approximation_error(p),
            _ => TERM_ERROR_EPSILONS * T::EPSILON,
        };
        // Each addition in the longest dependency chain contributes at most one epsilon.
        (dim.min(MAX_LOW_DIM) + dim / LANES) as f64 * T::EPSILON + term_error
    }

    /// The cheapest norm that bounds this one. `Lp` is approximated if it needs more than one square root.
    #[inline(always)]
    pub(super) fn to_filter_norm(self) -> Self {
        match self {
            Self::Lp(p) if f64::from((2.0 * p) as u32) != 2.0 * p => Self::ApproxLp(p),
            _ => self,
        }
    }

    /// Computes one term for each of `N` vectors, from `get_difference(vector_index)`.
    #[inline(always)]
    pub(super) fn compute_terms<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        get_difference: impl Fn(usize) -> Vector16<T, S>,
    ) -> [Vector16<T, S>; N] {
        let mut terms = [Vector16::splat(simd, T::ZERO); N];
        for (index, term) in terms.iter_mut().enumerate() {
            let difference = get_difference(index);
            *term = match self {
                Self::SquaredL2 => difference * difference,
                Self::L1 | Self::LInf | Self::Lp(_) => difference.abs(),
                Self::ApproxLp(p) => approximate_power(simd, difference.abs(), p),
            };
        }
        if let Self::Lp(p) = self { compute_powers(simd, terms, p) } else { terms }
    }

    /// Combines one more term into each of the `totals`.
    #[inline(always)]
    pub(super) fn accumulate_terms<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        totals: &mut [Vector16<T, S>; N],
        get_difference: impl Fn(usize) -> Vector16<T, S>,
    ) {
        for (total, term) in totals.iter_mut().zip(self.compute_terms::<T, S, N>(simd, get_difference)) {
            *total = self.combine_terms(*total, term);
        }
    }

    #[inline(always)]
    pub(super) fn combine_terms<T: Float, S: Simd>(
        self,
        a: Vector16<T, S>,
        b: Vector16<T, S>,
    ) -> Vector16<T, S> {
        if let Self::LInf = self { a.max(b) } else { a + b }
    }

    /// Combines the terms of every `step`-th column in `first_column..dim`, from left to right.
    /// The differences come from `get_difference(vector_index, column)`.
    #[inline(always)]
    pub(super) fn reduce_columns<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        first_column: usize,
        step: usize,
        dim: usize,
        get_difference: &impl Fn(usize, usize) -> Vector16<T, S>,
    ) -> [Vector16<T, S>; N] {
        let mut totals = self.compute_terms(
            simd,
            #[inline(always)]
            |index| get_difference(index, first_column),
        );
        let mut column = first_column + step;
        while column < dim {
            self.accumulate_terms(
                simd,
                &mut totals,
                #[inline(always)]
                |index| get_difference(index, column),
            );
            column += step;
        }
        totals
    }
}
