//! Kernels specialized for low-dimensional Euclidean rows, and dispatch to them.

use super::batch::DistanceKernel;
use super::norm::Norm;

/// Squared Euclidean distance over exactly `DIM` columns.
#[derive(Clone, Copy)]
pub(crate) struct FixedDimL2<const DIM: usize>;

impl<const DIM: usize> DistanceKernel for FixedDimL2<DIM> {
    #[inline(always)]
    fn dim(self) -> usize {
        DIM
    }

    #[inline(always)]
    fn norm(self) -> Norm {
        Norm::SquaredL2
    }
}

/// Squared Euclidean distance over at most [`MAX_LOW_DIM`](super::MAX_LOW_DIM) columns.
#[derive(Clone, Copy)]
pub(crate) struct LowDimL2(pub usize);

impl DistanceKernel for LowDimL2 {
    #[inline(always)]
    fn dim(self) -> usize {
        self.0
    }

    #[inline(always)]
    fn norm(self) -> Norm {
        Norm::SquaredL2
    }
}

/// Evaluates `$body` with `$kernel` bound to the most specialized [`DistanceKernel`] equivalent to
/// `$generic`.
macro_rules! with_kernel {
    ($generic:expr, $kernel:ident => $body:expr) => {{
        use $crate::kernel::distance::FixedDimL2;
        use $crate::kernel::distance::LowDimL2;
        use $crate::kernel::distance::MAX_LOW_DIM;
        use $crate::kernel::distance::Norm;
        let $kernel = $generic;
        match ($kernel.norm, $kernel.dim) {
            (Norm::SquaredL2, 2) => with_kernel!(@bind $kernel = FixedDimL2::<2>, $body),
            (Norm::SquaredL2, 3) => with_kernel!(@bind $kernel = FixedDimL2::<3>, $body),
            (Norm::SquaredL2, dim @ ..=MAX_LOW_DIM) => with_kernel!(@bind $kernel = LowDimL2(dim), $body),
            _ => $body,
        }
    }};
    (@bind $kernel:ident = $value:expr, $body:expr) => {{
        let $kernel = $value;
        $body
    }};
}
pub(crate) use with_kernel;
