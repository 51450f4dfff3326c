//! The minimum spanning tree of one cluster, and the internal rows and sparseness that DBCV reads from it.
//!
//! Mutual reachability has many ties, so a cluster has many minimum spanning trees, and they differ in
//! which rows are leaves. Any geometric tie rule is biased: preferring short edges makes long chains and
//! low scores, and preferring dense rows makes stars and high scores. So a row attaches to the tied row of
//! the smallest pseudorandom priority. One pass of Prim's algorithm builds the trees of several priority
//! assignments, and the tree of median sparseness is used. Priorities are hashes of the rows' density
//! ranks, so they do not depend on the row order.

use rayon::prelude::*;

use super::core_distances::MemberDensities;
use super::members::ClusterMembers;
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, as_flat, iter_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::random::hash_index;

/// The values that one task scans in a step. Fewer do not repay waking a thread.
const VALUES_PER_TASK: usize = 1 << 16;
/// The number of trees. More make the median more stable; eight priorities fill one 256-bit vector.
const TREE_COUNT: usize = 8;
/// The rank of the member from which every tree grows.
const ROOT_RANK: u32 = 0;
/// The sign bit, which no weight has. Setting it orders the edges between internal rows above all others, so
/// those count only in a tree without internal edges, as in the code of DBCV's authors.
const INTERNAL_EDGE_BIT: u64 = 1 << 63;

/// One bit per tree.
type TreeMask = u8;
/// One row's priority in each tree.
type Priorities = [u32; TREE_COUNT];
/// Orders the rows outside the tree: the bits of the minimum edge's weight, then the row's density rank.
type ExtractionOrder = (u64, u32);
const NO_PENDING_ROW: ExtractionOrder = (u64::MAX, u32::MAX);

/// What DBCV reads from a cluster's tree.
pub(super) struct ClusterInterior<T> {
    /// The maximum weight of an edge between two internal rows, as an rdist.
    pub sparseness: T,
    /// The slot and core rdist of each row that is not a leaf of the tree.
    pub internal_rows: Vec<(u32, T)>,
}

/// Builds the cluster's trees, and returns the interior of the one with the lower median sparseness.
/// Every sixteen edges advance `control`'s current stage by one step.
pub(super) fn find_interior<T: Float>(
    members: &ClusterMembers<T>,
    densities: &MemberDensities<T>,
    control: &Control,
) -> Result<ClusterInterior<T>> {
    let core_rdists = &densities.core_rdists;
    let ranking = DensityRanking::new(&densities.extreme_rdist_bits.as_flattened()[..members.len()]);
    let edges = run_prim(members, core_rdists, &ranking, control)?;
    let internal_masks = find_internal_members(&edges, ranking.rank_mask);
    let mut max_keys = [0_u64; TREE_COUNT];
    for edge in &edges {
        for (tree, (max_key, priority)) in max_keys.iter_mut().zip(edge.parent_priorities).enumerate() {
            let mask =
                internal_masks[edge.rank as usize] & internal_masks[(priority & ranking.rank_mask) as usize];
            *max_key = (edge.weight_bits | (u64::from(mask >> tree & 1) * INTERNAL_EDGE_BIT)).max(*max_key);
        }
    }
    let mut trees: [_; TREE_COUNT] = std::array::from_fn(|tree| (max_keys[tree] & !INTERNAL_EDGE_BIT, tree));
    trees.sort_unstable();
    let (sparseness_bits, tree) = trees[(TREE_COUNT - 1) / 2];
    let internal_members =
        (0..members.len()).filter(|&member| internal_masks[ranking.ranks[member] as usize] >> tree & 1 == 1);
    let internal_rows =
        internal_members.map(|member| (members.slots[member], as_flat(core_rdists)[member])).collect();
    Ok(ClusterInterior { sparseness: T::from_bits_u64(sparseness_bits), internal_rows })
}

/// Returns, by rank, the mask of the trees in which each member is not a leaf.
fn find_internal_members(edges: &[TiedEdge], rank_mask: u32) -> Vec<TreeMask> {
    // The paper does not define a tree without internal rows. As in its authors' code, both rows then count.
    if edges.len() == 1 {
        return vec![TreeMask::MAX; 2];
    }
    // A member with an edge to its parent is internal from its first child on, and the root from its second.
    let (mut masks, mut root_second_child_mask) = (vec![0; edges.len() + 1], 0);
    for edge in edges {
        for (tree, priority) in edge.parent_priorities.into_iter().enumerate() {
            let (parent, bit) = (priority & rank_mask, 1 << tree);
            root_second_child_mask |= masks[parent as usize] & (bit * TreeMask::from(parent == ROOT_RANK));
            masks[parent as usize] |= bit;
        }
    }
    masks[ROOT_RANK as usize] = root_second_child_mask;
    masks
}

/// The members in ascending order of distance to their nearest member, then to their farthest member, and
/// then in their canonical order.
///
/// Mutual nearest neighbors tie exactly in the first key, in any precision. In high dimensions their core
/// distances differ only by rounding, so a rank by core distance would change with the scale of the data.
struct DensityRanking {
    members_by_rank: Vec<u32>,
    ranks: Vec<u32>,
    /// The low bits of a priority, which hold the rank. They make priorities unique and invertible.
    rank_mask: u32,
}

impl DensityRanking {
    fn new(extreme_rdist_bits: &[(u64, u64)]) -> Self {
        let member_count = extreme_rdist_bits.len();
        let mut members_by_rank: Vec<u32> = (0..member_count as u32).collect();
        members_by_rank.sort_by_key(|&member| extreme_rdist_bits[member as usize]);
        let mut ranks = vec![0; member_count];
        (0..).zip(&members_by_rank).for_each(|(rank, &member)| ranks[member as usize] = rank);
        Self { members_by_rank, ranks, rank_mask: (member_count.next_power_of_two() - 1) as u32 }
    }

    /// The high bits of a priority are pseudorandom, and depend only on the rank and the tree.
    fn compute_priorities(&self, member: usize) -> Priorities {
        let rank = self.ranks[member];
        std::array::from_fn(|tree| {
            hash_index(0, rank as usize * TREE_COUNT + tree) as u32 & !self.rank_mask | rank
        })
    }

    fn get_member(&self, rank: u32) -> usize {
        self.members_by_rank[rank as usize] as usize
    }
}

/// The edge that attached the member of rank `rank`. Its weight is the same in every tree, but its other end is not.
struct TiedEdge {
    rank: u32,
    weight_bits: u64,
    parent_priorities: Priorities,
}

/// Sixteen members, each with its minimum edges to the tree.
struct PendingBlock<T> {
    weights: Block<T>,
    /// For each lane, the minimum priorities of the tree's rows that attain its weight.
    parent_priorities: [Priorities; LANES],
    /// The members that are not in the tree yet.
    pending_mask: Mask,
    /// The minimum over the pending members.
    first_to_extract: ExtractionOrder,
}

impl<T: Float> PendingBlock<T> {
    /// Recomputes `first_to_extract`. `ranks` starts at this block's first member.
    fn update_first_to_extract(&mut self, ranks: &[u32]) {
        let orders =
            iter_lanes(self.pending_mask).map(|lane| (self.weights[lane].to_bits_u64(), ranks[lane]));
        self.first_to_extract = orders.min().unwrap_or(NO_PENDING_ROW);
    }

    /// Relaxes the edges of weight `new_weights` from a tree row that has these `priorities`.
    #[inline(always)]
    fn relax_edges<S: Simd>(
        &mut self,
        simd: S,
        new_weights: Vector16<T, S>,
        priorities: Priorities,
        ranks: &[u32],
    ) {
        let old_weights = Vector16::load(simd, &self.weights);
        for lane in iter_lanes(new_weights.eq(old_weights) & self.pending_mask) {
            let parents = self.parent_priorities[lane].iter_mut().zip(priorities);
            parents.for_each(|(parent, priority)| *parent = priority.min(*parent));
        }
        let improved_mask = new_weights.lt(old_weights) & self.pending_mask;
        if improved_mask != 0 {
            self.weights = new_weights.min(old_weights).to_block();
            for lane in iter_lanes(improved_mask) {
                self.parent_priorities[lane] = priorities;
                self.first_to_extract =
                    self.first_to_extract.min((self.weights[lane].to_bits_u64(), ranks[lane]));
            }
        }
    }
}

/// Runs Prim's algorithm from the densest member. Members stay in place, because their distances may be cached.
fn run_prim<T: Float>(
    members: &ClusterMembers<T>,
    core_rdists: &[Block<T>],
    ranking: &DensityRanking,
    control: &Control,
) -> Result<Vec<TiedEdge>> {
    let make_block = |leaf: usize| {
        let (weights, parent_priorities) = (Block::splat(T::INFINITY), [[u32::MAX; TREE_COUNT]; LANES]);
        let mut block = PendingBlock {
            weights,
            parent_priorities,
            pending_mask: members.valid_mask(leaf),
            first_to_extract: NO_PENDING_ROW,
        };
        block.update_first_to_extract(&ranking.ranks[leaf * LANES..]);
        block
    };
    let mut blocks: Vec<_> = (0..members.leaf_count()).map(make_block).collect();
    let task_size = VALUES_PER_TASK.div_ceil((members.values_per_distance() + 4) * LANES);
    let (mut edges, mut current) = (Vec::with_capacity(members.len()), ranking.get_member(ROOT_RANK));
    for edge_count in 1..members.len() {
        blocks[current / LANES].pending_mask &= !(1 << (current % LANES));
        blocks[current / LANES].update_first_to_extract(&ranking.ranks[current / LANES * LANES..]);
        let (priorities, current_core) = (ranking.compute_priorities(current), as_flat(core_rdists)[current]);
        let relax_task = |(task, blocks): (usize, &mut [PendingBlock<T>])| {
            let mut first_to_extract = NO_PENDING_ROW;
            with_simd!(simd => for (leaf, block) in (task * task_size..).zip(blocks) {
                if block.pending_mask == 0 {
                    continue;
                }
                let lower_bounds = Vector16::load(simd, &core_rdists[leaf]).max(Vector16::splat(simd, current_core));
                // The test is `<=` because a tied edge can change a parent.
                if lower_bounds.le(Vector16::load(simd, &block.weights)) & block.pending_mask != 0 {
                    let weights = members.compute_rdists(simd, current, leaf).max(lower_bounds);
                    block.relax_edges(simd, weights, priorities, &ranking.ranks[leaf * LANES..]);
                }
                first_to_extract = first_to_extract.min(block.first_to_extract);
            });
            first_to_extract
        };
        let (weight_bits, rank) = if blocks.len() <= 2 * task_size {
            relax_task((0, &mut blocks))
        } else {
            blocks.par_chunks_mut(task_size).enumerate().map(relax_task).reduce(|| NO_PENDING_ROW, Ord::min)
        };
        current = ranking.get_member(rank);
        edges.push(TiedEdge {
            rank,
            weight_bits,
            parent_priorities: blocks[current / LANES].parent_priorities[current % LANES],
        });
        if edge_count % LANES == 0 { control.advance(1)? } else { control.check_cancelled()? }
    }
    Ok(edges)
}
