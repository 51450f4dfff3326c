//! DBCV's all-points core distance: the power mean, with exponent `-dimensions`, of a row's distances to
//! the other rows of its cluster.

use rayon::prelude::*;

use super::members::ClusterMembers;
use crate::kernel::distance::compute_power;
use crate::kernel::{Block, Float, LANES, Simd, Vector16, with_simd};
use crate::metric::DistanceConversion;
use crate::util::control::Control;
use crate::util::error::Result;

/// Smaller terms are raised to this value. They vanish in a sum that is at least 1, and subnormals would be slow.
const MIN_TERM: f64 = 1e-60;
/// The members that are scanned between two checks for cancellation.
const CANCELLATION_INTERVAL: usize = 1024;
/// A cluster of at most this many leaves is one task. Scheduling more would cost as much as its pass.
const MAX_SERIAL_LEAVES: usize = 4;

/// The constants of the all-points core distance, which every cluster shares.
#[derive(Clone, Copy)]
pub(super) struct DensityFormula {
    conversion: DistanceConversion,
    dimensions: f64,
    /// The power that turns a ratio of the values of `convert_to_bases` into a term of the sum.
    exponent: f64,
    /// The ratio whose term is [`MIN_TERM`].
    min_ratio: f64,
}

impl DensityFormula {
    pub fn new(conversion: DistanceConversion, dimensions: f64) -> Self {
        let exponent = conversion.exponent().unwrap_or(1.0) * dimensions;
        Self { conversion, dimensions, exponent, min_ratio: libm::pow(MIN_TERM, 1.0 / exponent) }
    }
}

/// What one pass over all pairs of a cluster's members computes.
pub(super) struct MemberDensities<T> {
    /// Each member's all-points core distance as an rdist, by leaf.
    pub core_rdists: Vec<Block<T>>,
    /// The bits of each member's rdists to its nearest and to its farthest member, by leaf.
    pub extreme_rdist_bits: Vec<[(u64, u64); LANES]>,
}

impl<T: Float> MemberDensities<T> {
    /// All values are 0, which makes mutual reachability the plain distance.
    pub fn new_uniform(leaf_count: usize) -> Self {
        Self {
            core_rdists: vec![Block::splat(T::ZERO); leaf_count],
            extreme_rdist_bits: vec![[(0, 0); LANES]; leaf_count],
        }
    }
}

/// Computes each member's all-points core distance. Each leaf advances `control`'s current stage by one step.
pub(super) fn compute_densities<T: Float>(
    members: &ClusterMembers<T>,
    formula: DensityFormula,
    control: &Control,
) -> Result<MemberDensities<T>> {
    let DensityFormula { conversion, dimensions, .. } = formula;
    let compute_leaf = |leaf: usize| {
        let (min_rdists, max_rdists, sums) =
            with_simd!(simd => compute_power_sums(simd, members, leaf, formula, control));
        let compute_core_rdist = |lane: usize| match conversion.rdist_to_dist(min_rdists[lane]) {
            0.0 => T::ZERO,
            f64::INFINITY => T::INFINITY,
            min_distance => {
                let core_distance =
                    min_distance * libm::pow((members.len() - 1) as f64 / sums[lane], 1.0 / dimensions);
                conversion.find_min_rdist(core_distance, |distance| distance >= core_distance)
            }
        };
        let get_extremes = |lane: usize| (min_rdists[lane].to_bits_u64(), max_rdists[lane].to_bits_u64());
        control
            .advance(1)
            .map(|()| (Block(std::array::from_fn(compute_core_rdist)), std::array::from_fn(get_extremes)))
    };
    let (core_rdists, extreme_rdist_bits) = match members.leaf_count() {
        leaf_count @ ..=MAX_SERIAL_LEAVES => (0..leaf_count).map(compute_leaf).collect::<Result<_>>()?,
        leaf_count => (0..leaf_count).into_par_iter().map(compute_leaf).collect::<Result<_>>()?,
    };
    Ok(MemberDensities { core_rdists, extreme_rdist_bits })
}

/// For each member of `leaf`, returns the minimum and maximum rdists to another member, and the sum of
/// `(minimum distance / distance) ^ dimensions`. No term exceeds 1, so the sum cannot overflow.
#[inline(always)]
fn compute_power_sums<T: Float, S: Simd>(
    simd: S,
    members: &ClusterMembers<T>,
    leaf: usize,
    DensityFormula { conversion, exponent, min_ratio, .. }: DensityFormula,
    control: &Control,
) -> (Block<T>, Block<T>, Block<f64>) {
    let infinity = Vector16::splat(simd, T::INFINITY);
    let (mut min_rdists, mut min_bases, mut sums) =
        (infinity, [f64::INFINITY; LANES], Vector16::splat(simd, 0.0));
    let (mut max_rdists, mut tile) = (Vector16::splat(simd, T::ZERO), None);
    for member in 0..members.len() {
        if member % CANCELLATION_INTERVAL == 0 && control.is_cancelled() {
            break;
        }
        if member % LANES == 0 {
            tile = members.try_compute_tile(member / LANES, leaf);
        }
        let rdists = match &tile {
            Some(tile) => Vector16::load(simd, &tile[member % LANES]),
            None => members.compute_rdists(simd, member, leaf),
        };
        max_rdists = max_rdists.max(rdists);
        let self_mask = if member / LANES == leaf { 1 << (member % LANES) } else { 0 };
        let rdists = infinity.blend(self_mask, rdists);
        // A new minimum rescales the sum so far.
        if rdists.lt(min_rdists) != 0 {
            min_rdists = min_rdists.min(rdists);
            let previous_bases =
                std::mem::replace(&mut min_bases, convert_to_bases(conversion, &min_rdists.to_block()));
            sums = sums * compute_terms(simd, &min_bases, previous_bases, min_ratio, exponent);
        }
        sums = sums
            + compute_terms(
                simd,
                &min_bases,
                convert_to_bases(conversion, &rdists.to_block()),
                min_ratio,
                exponent,
            );
    }
    (min_rdists.to_block(), max_rdists.to_block(), sums.to_block())
}

/// Returns the rdists themselves if the distance is proportional to a power of them, and otherwise the distances.
#[inline(always)]
fn convert_to_bases<T: Float>(conversion: DistanceConversion, rdists: &Block<T>) -> [f64; LANES] {
    let mut bases = [0.0; LANES];
    bases.iter_mut().zip(rdists.0).for_each(|(base, rdist)| *base = rdist.to_f64());
    if conversion.exponent().is_some() { bases } else { bases.map(|rdist| conversion.rdist_to_dist(rdist)) }
}

/// Returns `max(min_ratio, min_bases / bases) ^ exponent`.
#[inline(always)]
fn compute_terms<S: Simd>(
    simd: S,
    min_bases: &[f64; LANES],
    mut bases: [f64; LANES],
    min_ratio: f64,
    exponent: f64,
) -> Vector16<f64, S> {
    // A ratio is NaN only if the minimum is 0 or infinite, and then the sum is not used.
    bases.iter_mut().zip(min_bases).for_each(|(base, min_base)| *base = min_ratio.max_of(min_base / *base));
    compute_power(simd, Vector16::load_slice(simd, &bases), exponent)
}
