//! Finds a cluster's exact medoid without evaluating every member.
//!
//! A member's *cost* is its weighted mean distance to the members. By the triangle inequality, a member at
//! distance `d` from one of cost `c` costs at least `|c - d|`, so each evaluation prunes many candidates.
//! A Euclidean cost is also convex in the member's position, so it lies above each of its tangent planes. In few
//! dimensions, those prune all members in a logarithmic number of evaluations.

use rayon::prelude::*;

use super::cluster_rows::ClusterRows;
use crate::kernel::distance::{DistanceKernel, with_kernel};
use crate::kernel::margins::{MEDOID_ARC_ERROR, MEDOID_ROUNDING_FACTOR};
use crate::kernel::{Block, Float, LANES, Norm, Simd, Vector16, with_simd};
use crate::metric::{DistanceConversion, FittedMetric, OutputFunction};
use crate::util::control::Control;
use crate::util::error::Result;

/// The number of members in one partial sum. It is fixed, so that sums do not depend on the thread count.
const CHUNK_ROWS: usize = 1 << 11;
/// Up to this many columns, tangent planes prune enough to repay the computation of their gradients.
const MAX_TANGENT_DIM: usize = 8;

/// One vector per lane, by column.
type LaneVectors = [Block<f64>; MAX_TANGENT_DIM];

/// Returns the position of the medoid in `members`: the first one, if several tie.
pub(super) fn find_medoid<T: Float>(
    members: &ClusterRows<T>,
    metric: &FittedMetric,
    control: &Control,
) -> Result<usize> {
    let (mean, norm) = (members.compute_mean(), metric.kernel.norm);
    let compute_rdist_to_mean =
        |row: &[T]| row.iter().zip(&mean).map(|(a, b)| (a.to_f64() - b).powi(2)).sum::<f64>();
    let mut pending: Vec<(u64, usize)> =
        members.values.chunks(members.dim).map(|row| compute_rdist_to_mean(row).to_bits()).zip(0..).collect();
    let has_tangents =
        metric.conversion.function == OutputFunction::SquareRoot && members.dim <= MAX_TANGENT_DIM;
    if has_tangents && pending.len() > LANES {
        // Only the first candidates are selected by their distance to the mean.
        pending.select_nth_unstable(LANES);
    } else {
        pending.par_sort_unstable();
    }
    // A mean of squared distances is the squared distance to the mean, plus a constant.
    if norm == Norm::SquaredL2 && metric.conversion.function == OutputFunction::Identity {
        return Ok(pending[0].1);
    }
    // Candidates are taken from the end: first those nearest to the mean, for a tight upper bound, and then
    // the farthest, which prune the most.
    pending.rotate_left(LANES.min(members.row_ids.len()));

    let mut distances = vec![Block::default(); members.row_ids.len()];
    let mut best = (f64::INFINITY, 0);
    while !pending.is_empty() {
        let candidates: Vec<usize> =
            pending.drain(pending.len().saturating_sub(LANES)..).map(|entry| entry.1).collect();
        let costs = compute_costs(members, metric, &candidates, &mut distances, control)?;
        best = (costs.into_iter().zip(candidates.iter().copied()))
            .fold(best, |best, other| if other < best { other } else { best });
        // Below 1, the triangle inequality does not hold.
        if norm.exponent() >= 1.0 && !pending.is_empty() {
            let tangents = has_tangents.then(|| TangentPlanes::new(members, &candidates, &distances));
            prune_members(members, norm, (&costs, &distances), tangents.as_ref(), best.0, &mut pending);
        }
        if has_tangents && pending.len() > LANES {
            // The planes at an even sample of the remaining members surround the medoid.
            let (length, stride) = (pending.len(), pending.len() / LANES);
            (0..LANES).for_each(|lane| pending.swap(length - 1 - lane, length - 1 - lane * stride));
        }
    }
    Ok(best.1)
}

/// Removes the `pending` members that must cost more than `best_cost`, given the `costs` of 16 candidates and
/// every member's `distances` to them.
fn prune_members<T: Float>(
    members: &ClusterRows<T>,
    norm: Norm,
    (costs, distances): (&Block<f64>, &[Block<f64>]),
    tangents: Option<&TangentPlanes>,
    best_cost: f64,
    pending: &mut Vec<(u64, usize)>,
) {
    let relative_error =
        MEDOID_ROUNDING_FACTOR * norm.max_relative_error::<T>(members.dim) + MEDOID_ARC_ERROR;
    // `Vec::retain` is not inlined, so its closure would not be compiled for the instruction set.
    let mut kept_count = 0;
    with_simd!(simd => for position in 0..pending.len() {
        let member = pending[position].1;
        let (costs, distances) = (Vector16::load(simd, costs), Vector16::load(simd, &distances[member]));
        let mut lower_bounds = (costs - distances).abs();
        if let Some(tangents) = tangents {
            let row = &members.values[member * members.dim..][..members.dim];
            lower_bounds = lower_bounds.max(costs + tangents.compute_increase(simd, row));
        }
        let margins = (costs + distances) * Vector16::splat(simd, relative_error);
        pending[kept_count] = pending[position];
        kept_count += usize::from(Vector16::splat(simd, best_cost).lt(lower_bounds - margins) == 0);
    });
    pending.truncate(kept_count);
}

/// The tangent planes of the Euclidean cost at one candidate per lane.
struct TangentPlanes {
    candidates: LaneVectors,
    gradients: LaneVectors,
}

impl TangentPlanes {
    /// A gradient is the weighted mean of the unit vectors from the members. Their lengths are within the
    /// relative error of a distance, so a plane is within that error of the distance from its candidate.
    fn new<T: Float>(members: &ClusterRows<T>, positions: &[usize], distances: &[Block<f64>]) -> Self {
        let (dim, mut candidates) = (members.dim, LaneVectors::default());
        for (column, values) in candidates[..dim].iter_mut().enumerate() {
            *values = Block(std::array::from_fn(|lane| {
                members.values[positions[lane % positions.len()] * dim + column].to_f64()
            }));
        }
        let sum_chunk = |((values, weights), distances): ((&[T], &[f64]), &[_])| {
            let distances: &[Block<f64>] = distances;
            let mut sums = LaneVectors::default();
            with_simd!(simd => for ((row, &weight), distances) in values.chunks(dim).zip(weights).zip(distances) {
                let mut factors = Block::default();
                for (factor, distance) in factors.iter_mut().zip(distances.0) {
                    // At the member itself, 0 is a subgradient of the distance.
                    *factor = if distance > 0.0 { weight / distance } else { 0.0 };
                }
                for ((sums, candidates), value) in sums.iter_mut().zip(&candidates).zip(row) {
                    let differences = Vector16::load(simd, candidates) - Vector16::splat(simd, value.to_f64());
                    *sums = (Vector16::load(simd, sums) + differences * Vector16::load(simd, &factors)).to_block();
                }
            });
            sums
        };
        let chunks =
            members.values.par_chunks(CHUNK_ROWS * dim).zip(members.member_weights.par_chunks(CHUNK_ROWS));
        let gradients = chunks.zip(distances.par_chunks(CHUNK_ROWS)).map(sum_chunk).reduce(
            LaneVectors::default,
            |a, b| {
                std::array::from_fn(|column| {
                    Block(std::array::from_fn(|lane| a[column][lane] + b[column][lane]))
                })
            },
        );
        Self { candidates, gradients }
    }

    /// Returns the height of each plane at `row`, relative to its height at its candidate.
    #[inline(always)]
    fn compute_increase<T: Float, S: Simd>(&self, simd: S, row: &[T]) -> Vector16<f64, S> {
        let mut sums = Vector16::splat(simd, 0.0);
        for ((gradients, candidates), value) in self.gradients.iter().zip(&self.candidates).zip(row) {
            let differences = Vector16::splat(simd, value.to_f64()) - Vector16::load(simd, candidates);
            sums = sums + differences * Vector16::load(simd, gradients);
        }
        sums
    }
}

/// Computes the cost of one candidate per lane, and writes every member's `distances` to the candidates.
/// Unused lanes repeat a candidate.
fn compute_costs<T: Float>(
    members: &ClusterRows<T>,
    metric: &FittedMetric,
    candidates: &[usize],
    distances: &mut [Block<f64>],
    control: &Control,
) -> Result<Block<f64>> {
    let (dim, conversion) = (members.dim, DistanceConversion { scale: 1.0, ..metric.conversion });
    let gather_column = |column| {
        Block(std::array::from_fn(|lane| members.values[candidates[lane % candidates.len()] * dim + column]))
    };
    let queries: Vec<Block<T>> = (0..dim).map(gather_column).collect();
    let chunks =
        members.values.par_chunks(CHUNK_ROWS * dim).zip(members.member_weights.par_chunks(CHUNK_ROWS));
    let sum_chunk = |((values, weights), distances): ((&[T], &[f64]), &mut [_])| {
        control.check_cancelled()?;
        Ok(with_kernel!(metric.kernel, kernel => with_simd!(simd => {
            let mut sums = Vector16::splat(simd, 0.0);
            for ((row, &weight), output) in values.chunks(dim).zip(weights).zip(distances) {
                let rdists = kernel.compute_rdists(simd, #[inline(always)] |column| {
                    Vector16::load(simd, &queries[column]) - Vector16::splat(simd, row[column])
                });
                let output: &mut Block<f64> = output;
                *output = Block(rdists.to_block().map(T::to_f64));
                match conversion.function {
                    OutputFunction::SquareRoot => *output = Vector16::load(simd, output).sqrt().to_block(),
                    OutputFunction::Identity => {}
                    _ => output.iter_mut().for_each(|rdist| *rdist = conversion.rdist_to_dist(*rdist)),
                }
                sums = sums + Vector16::load(simd, output) * Vector16::splat(simd, weight);
            }
            sums.to_block()
        })))
    };
    let chunk_sums: Vec<Block<f64>> =
        chunks.zip(distances.par_chunks_mut(CHUNK_ROWS)).map(sum_chunk).collect::<Result<_>>()?;
    Ok(Block(std::array::from_fn(|lane| chunk_sums.iter().map(|sums| sums[lane]).sum())))
}
