//! The kernel for any norm and column count, including rows in row-major layout.

use super::batch::DistanceKernel;
use super::norm::{MAX_LOW_DIM, Norm};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, pop_two_lanes};

/// Compiles `$body` once per variant of `$norm`, which hoists the match on the norm out of its loops.
macro_rules! specialize_norm {
    ($norm:ident => $body:expr) => {
        match $norm {
            Norm::SquaredL2 => specialize_norm!(@bind $norm = Norm::SquaredL2, $body),
            Norm::L1 => specialize_norm!(@bind $norm = Norm::L1, $body),
            Norm::LInf => specialize_norm!(@bind $norm = Norm::LInf, $body),
            Norm::Lp(p) => specialize_norm!(@bind $norm = Norm::Lp(p), $body),
            Norm::ApproxLp(p) => specialize_norm!(@bind $norm = Norm::ApproxLp(p), $body),
        }
    };
    (@bind $norm:ident = $value:expr, $body:expr) => {{
        let $norm = $value;
        $body
    }};
}

/// A norm and a column count that are both known only at run time.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GenericKernel {
    pub norm: Norm,
    pub dim: usize,
}

impl DistanceKernel for GenericKernel {
    #[inline(always)]
    fn dim(self) -> usize {
        self.dim
    }

    #[inline(always)]
    fn norm(self) -> Norm {
        self.norm
    }

    #[inline(always)]
    fn compute_batch<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        get_difference: impl Fn(usize, usize) -> Vector16<T, S>,
    ) -> [Vector16<T, S>; N] {
        self.compute_batch_out_of_line(simd, get_difference)
    }

    #[inline(always)]
    fn compute_or_bound<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        thresholds: [Vector16<T, S>; N],
        compute_rdists: impl Fn(Self) -> [Vector16<T, S>; N],
    ) -> [Vector16<T, S>; N] {
        if let norm @ Norm::ApproxLp(_) = self.norm.to_filter_norm() {
            let (mut lower_bounds, mut ambiguous_mask) = (compute_rdists(Self { norm, ..self }), 0);
            // The approximate and the exact rdist each have at most this norm's relative error.
            let margin = 2.0 * norm.max_relative_error::<T>(self.dim);
            for (lower_bound, threshold) in lower_bounds.iter_mut().zip(thresholds) {
                let upper_bound = *lower_bound * Vector16::splat(simd, T::from_f64(1.0 + margin));
                *lower_bound = *lower_bound * Vector16::splat(simd, T::from_f64(1.0 - margin));
                ambiguous_mask |= lower_bound.lt(threshold) & threshold.le(upper_bound);
            }
            // Ambiguous lanes need the exact rdist, or duplicates that tie with a threshold are never pruned.
            if ambiguous_mask == 0 {
                return lower_bounds;
            }
        }
        compute_rdists(self)
    }
}

impl GenericKernel {
    /// The body of `compute_batch`. It contains two loops per norm, so inlining it would bloat every caller.
    #[inline(never)]
    fn compute_batch_out_of_line<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        get_difference: impl Fn(usize, usize) -> Vector16<T, S>,
    ) -> [Vector16<T, S>; N] {
        let Self { norm, dim } = self;
        simd.vectorize(
            #[inline(always)]
            || {
                if dim <= MAX_LOW_DIM {
                    return specialize_norm!(norm => norm.reduce_columns(simd, 0, 1, dim, &get_difference));
                }
                let mut partial_sums = [[Vector16::splat(simd, T::ZERO); N]; LANES];
                for (column, sums) in partial_sums.iter_mut().enumerate() {
                    *sums = specialize_norm!(norm => {
                        norm.reduce_columns(simd, column, LANES, dim, &get_difference)
                    });
                }
                // This is the order of `Vector16::reduce_sum`, so both row layouts produce the same bits.
                for stride in [8, 4, 2, 1] {
                    for index in 0..stride {
                        let addends = partial_sums[index + stride];
                        for (total, addend) in partial_sums[index].iter_mut().zip(addends) {
                            *total = norm.combine_terms(*total, addend);
                        }
                    }
                }
                partial_sums[0]
            },
        )
    }

    /// Computes the exact rdist of two row-major rows, each padded with zeros to whole blocks.
    #[inline(always)]
    pub fn compute_pair<T: Float, S: Simd>(self, simd: S, a: &[Block<T>], b: &[Block<T>]) -> T {
        self.compute_pairs(simd, a, [b])[0]
    }

    /// Computes the exact rdists from the row-major `row` to `get_row(lane)` for each lane of `lane_mask`.
    /// The other lanes are infinite.
    #[inline(always)]
    pub fn compute_one_to_many<'a, T: Float, S: Simd>(
        self,
        simd: S,
        row: &[Block<T>],
        mut lane_mask: Mask,
        get_row: impl Fn(usize) -> &'a [Block<T>],
    ) -> Block<T> {
        let mut rdists = Block::splat(T::INFINITY);
        // One sum is bound by the latency of its additions, so four independent sums are interleaved.
        while lane_mask.count_ones() > 2 {
            let ([a, b], [c, d]) = (pop_two_lanes(&mut lane_mask), pop_two_lanes(&mut lane_mask));
            [rdists[a], rdists[b], rdists[c], rdists[d]] =
                self.compute_pairs(simd, row, [get_row(a), get_row(b), get_row(c), get_row(d)]);
        }
        for lane in iter_lanes(lane_mask) {
            rdists[lane] = self.compute_pair(simd, row, get_row(lane));
        }
        rdists
    }

    /// Computes tight lower bounds on the rdists from each of `rows` to the 16 rows of the column-major
    /// `leaf`. They are cheaper than exact rdists: they use fused multiply-add, approximate powers and a
    /// single accumulator per row.
    #[inline(always)]
    pub fn compute_lower_bounds<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        leaf: &[Block<T>],
        rows: [&[T]; N],
    ) -> [Block<T>; N] {
        let mut lower_bounds = [Block::default(); N];
        match Vector16::<T, S>::accumulator_count(simd) {
            8.. => self.write_lower_bounds::<T, S, 8>(simd, leaf, &rows, &mut lower_bounds),
            4.. => self.write_lower_bounds::<T, S, 4>(simd, leaf, &rows, &mut lower_bounds),
            _ => self.write_lower_bounds::<T, S, 2>(simd, leaf, &rows, &mut lower_bounds),
        }
        lower_bounds
    }

    /// The body of `compute_lower_bounds`, with `N` accumulators. `rows.len()` must be a multiple of `N`.
    #[inline(always)]
    fn write_lower_bounds<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        leaf: &[Block<T>],
        rows: &[&[T]],
        lower_bounds: &mut [Block<T>],
    ) {
        let norm = self.norm.to_filter_norm();
        // The errors of this sum and of the exact rdist, plus one epsilon per addition in the single
        // accumulator.
        let margin = 2.0 * norm.max_relative_error::<T>(self.dim) + self.dim as f64 * T::EPSILON;
        let shrink_factor = Vector16::splat(simd, T::from_f64((1.0 - margin).max(0.0)));
        // A sum that overflows here may be finite in the exact order.
        let max_finite = Vector16::splat(simd, T::from_bits_u64(T::INFINITY.to_bits_u64() - 1));
        for (&(mut rows), out) in rows.as_chunks::<N>().0.iter().zip(lower_bounds.as_chunks_mut::<N>().0) {
            for row in &mut rows {
                *row = &row[..leaf.len()];
            }
            let mut totals = [Vector16::splat(simd, T::ZERO); N];
            specialize_norm!(norm => for (column, values) in (0..leaf.len()).zip(leaf) {
                if norm == Norm::SquaredL2 {
                    for index in 0..N {
                        let difference = subtract_scalar(simd, values, rows[index][column]);
                        totals[index] = difference.mul_add(difference, totals[index]);
                    }
                } else {
                    norm.accumulate_terms(simd, &mut totals, #[inline(always)] |index| {
                        subtract_scalar(simd, values, rows[index][column])
                    });
                }
            });
            for index in 0..N {
                out[index] = (totals[index].min(max_finite) * shrink_factor).to_block();
            }
        }
    }

    /// Computes the exact rdists from the row-major `row` to each of `others`.
    #[inline(always)]
    fn compute_pairs<T: Float, S: Simd, const N: usize>(
        self,
        simd: S,
        row: &[Block<T>],
        mut others: [&[Block<T>]; N],
    ) -> [T; N] {
        let (norm, mut rdists) = (self.norm, [T::ZERO; N]);
        for other in &mut others {
            *other = &other[..row.len()];
        }
        // A maximum does not depend on the order of its terms, so it always uses the vertical reduction.
        specialize_norm!(norm => if self.dim > MAX_LOW_DIM || norm == Norm::LInf {
            let mut partial_sums = [Vector16::splat(simd, T::ZERO); N];
            for (position, block) in row.iter().enumerate() {
                let values = Vector16::load(simd, block);
                norm.accumulate_terms(simd, &mut partial_sums, #[inline(always)] |index| {
                    values - Vector16::load(simd, &others[index][position])
                });
            }
            for (rdist, sums) in rdists.iter_mut().zip(partial_sums) {
                *rdist = if norm == Norm::LInf { sums.reduce_max() } else { sums.reduce_sum() };
            }
        } else {
            for (position, block) in row.iter().enumerate() {
                let values = Vector16::load(simd, block);
                let terms: [_; N] = norm.compute_terms(simd, #[inline(always)] |index| {
                    values - Vector16::load(simd, &others[index][position])
                });
                for (rdist, terms) in rdists.iter_mut().zip(terms) {
                    *rdist = terms.to_block().0.into_iter().fold(*rdist, |sum, term| sum + term);
                }
            }
        });
        rdists
    }
}

#[inline(always)]
fn subtract_scalar<T: Float, S: Simd>(simd: S, values: &Block<T>, scalar: T) -> Vector16<T, S> {
    Vector16::load(simd, values) - Vector16::splat(simd, scalar)
}
