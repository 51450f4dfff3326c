//! The cost model behind `Algorithm::Auto`. Its coefficients are fitted to `benches/compare/engines.py`.
//! It counts operations and never measures time, so the selection is deterministic.

use rayon::prelude::*;

use super::algorithm::Algorithm;
use crate::index::{BoundingVolume, Index, IndexKind, Tree};
use crate::kernel::distance::{GenericKernel, MAX_LOW_DIM};
use crate::kernel::{Float, LANES, Norm, iter_lanes};
use crate::metric::Rows;
use crate::neighbors::TopK;
use crate::util::control::Control;
use crate::util::error::Result;

/// Up to this many rows, Prim's single pass is faster than Borůvka's rounds.
const MAX_PRIM_ROWS: usize = 100;
/// Up to this many Euclidean columns, a tree is fastest for any distribution.
const MAX_TREE_DIM: usize = 8;
/// The number of values in the sample of high-dimensional rows. A larger sample is more accurate and slower.
const SAMPLE_VALUE_COUNT: usize = 1 << 21;
/// The minimum number of rows in that sample, unless it would exceed a quarter of the input.
const MIN_SAMPLE_ROWS: usize = 2048;
/// The `distance_count` per leaf when a tree prunes best.
const MIN_DISTANCE_COUNT: f64 = 800.0;
/// Profiling costs more than it gains unless a tree could be faster than brute force by this factor.
const MIN_TREE_SPEEDUP: f64 = 1.2;
/// The cost of `f64` arithmetic relative to `f32`.
const F64_COST_FACTOR: f64 = 1.7;
/// The cost of the out-of-line kernel for more than `MAX_LOW_DIM` columns, relative to the inlined kernels.
const HIGH_DIM_COST_FACTOR: f64 = 2.3;
/// The number of neighbors that a profile searches for, including the query itself.
const PROFILE_NEIGHBOR_COUNT: usize = 10;
/// In `d` dimensions, the expected log ratio of the 9th to the 1st neighbor distance is this harmonic
/// number over `d`.
const HARMONIC_NUMBER_8: f64 = 2.72;
/// Caps a log ratio, which is infinite or NaN for duplicate rows.
const MAX_LOG_RATIO: f64 = 9.0;

/// Selects the exact algorithm for the input rows `row_ids`. Also returns its index if profiling built it.
pub(super) fn select_algorithm<T: Float>(
    rows: Rows,
    row_ids: &[u32],
    control: &Control,
) -> Result<(Algorithm, Option<Index<'static, T>>)> {
    let float_cost = if T::IS_F64 { F64_COST_FACTOR } else { 1.0 };
    let model = CostModel { row_count: row_ids.len() as f64, kernel: rows.metric.kernel, float_cost };
    if let Some(algorithm) = model.select_by_shape() {
        return Ok((algorithm, None));
    }
    // The intrinsic dimension decides, so profile a tree. For high-dimensional rows, a full tree is too
    // costly.
    let stride = match model.kernel.dim {
        ..=MAX_LOW_DIM => 1,
        dim => (row_ids.len() / (SAMPLE_VALUE_COUNT / dim).max(MIN_SAMPLE_ROWS)).max(4),
    };
    let mut sample: Vec<u32> = row_ids.iter().copied().step_by(stride).collect();
    let kind = IndexKind::Tree(Tree::new(rows, &mut sample, BoundingVolume::Box, control)?);
    let index = Index { permutation: sample, kind };
    let algorithm = model.select_by_profile(TreeProfile::new(&index, control));
    Ok((algorithm, (stride == 1 && algorithm == Algorithm::KdTree).then_some(index)))
}

/// Statistics of nearest-neighbor searches from a sample of a tree's leaves.
struct TreeProfile {
    row_count: f64,
    /// The mean number of rdist vectors computed per query leaf.
    distance_count: f64,
    /// Estimated from the ratio of the 9th to the 1st neighbor distance.
    intrinsic_dim: f64,
}

impl TreeProfile {
    /// Searches from about 1% of the leaves of `index`, evenly spaced.
    fn new<T: Float>(index: &Index<T>, control: &Control) -> Self {
        let sample_size = (index.leaf_count() / 96).clamp(2, 48).min(index.leaf_count());
        let p = index.kernel().map_or(1.0, |kernel| kernel.norm.exponent());
        let profile_leaf = |position: usize| {
            let mut searcher = index.create_searcher(control);
            searcher.set_leaf_queries((2 * position + 1) * index.leaf_count() / (2 * sample_size));
            let mut top_k = TopK::new(index, PROFILE_NEIGHBOR_COUNT, None);
            let (last_rdists, first_rdists) =
                (top_k.search_kth_rdists(&mut searcher), top_k.get_kth_rdists(2));
            let compute_log_ratio = |lane: usize| {
                libm::log(last_rdists[lane].to_f64() / first_rdists[lane].to_f64()).min(MAX_LOG_RATIO) / p
            };
            let mean_log_ratio =
                iter_lanes(searcher.query_mask()).map(compute_log_ratio).sum::<f64>() / LANES as f64;
            (searcher.distance_count() as f64, mean_log_ratio)
        };
        // The sums are serial, so that they do not depend on the thread count.
        let (distance_counts, log_ratios): (Vec<f64>, Vec<f64>) =
            (0..sample_size).into_par_iter().map(profile_leaf).unzip();
        Self {
            row_count: index.len() as f64,
            distance_count: distance_counts.iter().sum::<f64>() / sample_size as f64,
            intrinsic_dim: HARMONIC_NUMBER_8 * sample_size as f64
                / log_ratios.iter().fold(0.0, |sum, ratio| sum + ratio),
        }
    }
}

/// Estimates the nanoseconds per row of a fit. Only the ratio of two estimates matters.
struct CostModel {
    row_count: f64,
    kernel: GenericKernel,
    /// The cost of the float type relative to `f32`.
    float_cost: f64,
}

impl CostModel {
    /// Returns the algorithm if the row count, the column count and the norm determine it.
    fn select_by_shape(&self) -> Option<Algorithm> {
        // Only Euclidean rows have the int8 filter. Without it, brute force is no faster than an unpruned
        // tree.
        let max_tree_dim = if self.kernel.norm == Norm::SquaredL2 { MAX_TREE_DIM } else { MAX_LOW_DIM };
        if self.row_count <= MAX_PRIM_ROWS as f64 && self.kernel.dim <= MAX_LOW_DIM / 2 {
            Some(Algorithm::Prim)
        } else if self.kernel.dim <= max_tree_dim
            || self.estimate_tree_cost(f64::INFINITY) <= self.estimate_brute_cost(f64::INFINITY)
        {
            Some(Algorithm::KdTree)
        } else {
            let min_tree_cost = self.estimate_tree_cost(MIN_DISTANCE_COUNT);
            (self.estimate_brute_cost(0.0) <= MIN_TREE_SPEEDUP * min_tree_cost).then_some(Algorithm::Brute)
        }
    }

    /// Extrapolates `profile` to all rows, and returns the cheaper of a KD-tree and brute force.
    fn select_by_profile(&self, profile: TreeProfile) -> Algorithm {
        // The cost per leaf is constant up to 4 intrinsic dimensions, and linear in the row count from 14.
        let growth_exponent = ((profile.intrinsic_dim - 4.0) / 10.0).clamp(0.0, 1.0);
        let neighbor_cost =
            profile.distance_count * libm::pow(self.row_count / profile.row_count, growth_exponent);
        // Boxes do not prune searches between high-dimensional clusters, which the profile does not include.
        let inter_cluster_cost = 0.045 * growth_exponent * growth_exponent * self.unpruned_cost();
        if self.estimate_tree_cost(neighbor_cost + inter_cluster_cost)
            <= self.estimate_brute_cost(profile.intrinsic_dim)
        {
            Algorithm::KdTree
        } else {
            Algorithm::Brute
        }
    }

    /// A constant, plus the build, plus `distance_count` rdist vectors per leaf.
    fn estimate_tree_cost(&self, distance_count: f64) -> f64 {
        let (dim, distance_count) = (self.kernel.dim as f64, distance_count.min(self.unpruned_cost()));
        // The more a search prunes, the fewer lanes are active per node.
        let idle_lane_factor = 1.3 - 0.3 * distance_count / self.unpruned_cost().max(1.0);
        let kernel_cost =
            if self.kernel.dim > MAX_LOW_DIM { HIGH_DIM_COST_FACTOR } else { 1.0 } * self.float_cost;
        130.0 + (8.0 * dim + distance_count * (0.009 * dim + 0.08) * idle_lane_factor) * kernel_cost
    }

    /// A constant, plus the build and refinement, plus one filter test per pair.
    fn estimate_brute_cost(&self, intrinsic_dim: f64) -> f64 {
        let dim = self.kernel.dim as f64;
        // A low intrinsic dimension leaves fewer candidates, and enables the PCA filter.
        let filter_factor = 0.6 + 0.4 * (intrinsic_dim / 10.0).min(1.0);
        let pair_cost = match self.kernel.norm {
            Norm::SquaredL2 => (0.045 + 0.0009 * dim) * filter_factor,
            _ => 0.75 + 0.0037 * dim * self.float_cost,
        };
        1100.0 + 5.0 * dim * self.float_cost * filter_factor + self.row_count * pair_cost
    }

    /// The `distance_count` of a search that prunes nothing: 16 per leaf, and 2 for each of 2 nodes per leaf.
    fn unpruned_cost(&self) -> f64 {
        1.25 * self.row_count
    }
}
