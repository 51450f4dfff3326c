//! The rows outside the tree, each with its minimum edge to the tree.
//!
//! An extracted row is replaced by the last one, so every scan is dense. One fused pass relaxes the
//! remaining rows and finds the next row to extract.

use rayon::prelude::*;

use super::packed_rows::PackedRows;
use crate::index::Index;
use crate::kernel::distance::with_kernel;
use crate::kernel::{Block, Float, LANES, Simd, Vector16, iter_lanes, with_simd};
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::spanning_tree::Edge;
use crate::util::control::Control;
use crate::util::error::Result;

/// The values that one task scans in a step. Fewer do not repay waking a thread.
const VALUES_PER_TASK: usize = 1 << 17;

/// Returns the edges of a minimum spanning tree, in the order in which Prim's algorithm adds them.
pub(crate) fn find_prim_edges<T: Float>(
    index: &Index<T>,
    core_rdists: &[T],
    reachability: MutualReachability,
    control: &Control,
) -> Result<Vec<Edge>> {
    control.begin_stage("spanning tree", index.len() - 1)?;
    let mut frontier = Frontier::new(index, |slot| reachability.core_to_weight(core_rdists[slot]));
    let rdist_to_weight = |rdist| reachability.rdist_to_weight(rdist);
    let mut edges = Vec::with_capacity(index.len() - 1);
    frontier.extract_vertex(0);
    for _ in 1..index.len() {
        let core_weight = reachability.core_to_weight(core_rdists[frontier.current_slot as usize]);
        let position = frontier.relax_edges(
            core_weight,
            if reachability.has_rdist_weights() { None } else { Some(&rdist_to_weight) },
        );
        edges.push(frontier.extract_vertex(position));
        control.advance(1)?;
    }
    Ok(edges)
}

/// Converts an rdist to an edge weight. `None` stands for the identity, which vectorizes.
type WeightFunction<'a, T> = Option<&'a (dyn Fn(T) -> f64 + Sync)>;

/// Sixteen rows of the frontier. An empty lane has infinite weights.
#[derive(Clone, Copy)]
struct FrontierBlock {
    /// The core distances, as lower bounds on the edge weights.
    core_weights: Block<f64>,
    /// The minimum edge to the tree: its weight, and the slot at its other end.
    edge_weights: Block<f64>,
    source_slots: Block<f64>,
}

struct Frontier<'a, T> {
    index: &'a Index<'a, T>,
    /// The slot at each position.
    slots: Vec<u32>,
    blocks: Vec<FrontierBlock>,
    distances: FrontierDistances<T>,
    /// The row that was extracted last.
    current_slot: u32,
}

/// The source of the rdists from the current row.
enum FrontierDistances<T> {
    Features(PackedRows<T>),
    /// For a sparse graph, the current row's distances scattered by slot. A dense matrix is read in place.
    Precomputed(Vec<T>),
}

impl<'a, T: Float> Frontier<'a, T> {
    /// Starts with every row in the frontier, at the position that equals its slot.
    fn new(index: &'a Index<'a, T>, get_core_weight: impl Fn(usize) -> f64) -> Self {
        let infinity = Block::splat(f64::INFINITY);
        let empty_block =
            FrontierBlock { core_weights: infinity, edge_weights: infinity, source_slots: infinity };
        let mut blocks = vec![empty_block; index.leaf_count()];
        (0..index.len())
            .for_each(|slot| blocks[slot / LANES].core_weights[slot % LANES] = get_core_weight(slot));
        let distances = match index.kernel() {
            Some(kernel) => FrontierDistances::Features(PackedRows::new(index, kernel)),
            None => FrontierDistances::Precomputed(vec![T::INFINITY; index.len()]),
        };
        Self { index, slots: (0..index.len() as u32).collect(), blocks, distances, current_slot: 0 }
    }

    /// Removes the row at `position`, makes it the current row, and returns its edge to the tree. A row
    /// without a finite edge is attached to the previous current row.
    fn extract_vertex(&mut self, position: usize) -> Edge {
        let (slot, last) = (self.slots.swap_remove(position), self.slots.len());
        let mut swap_remove = |get_field: fn(&mut FrontierBlock) -> &mut Block<f64>| {
            let removed = get_field(&mut self.blocks[position / LANES])[position % LANES];
            get_field(&mut self.blocks[position / LANES])[position % LANES] =
                get_field(&mut self.blocks[last / LANES])[last % LANES];
            get_field(&mut self.blocks[last / LANES])[last % LANES] = f64::INFINITY;
            removed
        };
        swap_remove(|block| &mut block.core_weights);
        let weight = swap_remove(|block| &mut block.edge_weights);
        let source_slot = swap_remove(|block| &mut block.source_slots).to_id();
        self.blocks.truncate(last.div_ceil(LANES));
        let previous_slot = std::mem::replace(&mut self.current_slot, slot);
        match (&mut self.distances, self.index.as_distance_graph()) {
            (FrontierDistances::Features(rows), _) => rows.extract_row(position, last),
            (FrontierDistances::Precomputed(rdists), Some(graph)) => {
                graph.edges(previous_slot).iter().for_each(|edge| rdists[edge.0 as usize] = T::INFINITY);
                graph.edges(slot).iter().for_each(|edge| rdists[edge.0 as usize] = edge.1);
            }
            (FrontierDistances::Precomputed(_), None) => {}
        }
        Edge { a: if weight.is_finite() { source_slot } else { previous_slot }, b: slot, weight }
    }

    /// Relaxes the edge from the current row, whose core distance weighs `core_weight`, to every row of
    /// the non-empty frontier. Returns the position of a row whose edge to the tree is minimal.
    fn relax_edges(&mut self, core_weight: f64, rdist_to_weight: WeightFunction<T>) -> usize {
        let step =
            RelaxStep { slots: &self.slots, current_slot: self.current_slot, core_weight, rdist_to_weight };
        // A row's cost, in values read: its columns and frontier fields, or a random access.
        let row_cost =
            if let FrontierDistances::Features(rows) = &self.distances { rows.kernel.dim + 4 } else { 8 };
        let task_size = VALUES_PER_TASK.div_ceil(row_cost * LANES);
        let relax_task = |(task, blocks): (usize, &mut [FrontierBlock])| match &self.distances {
            FrontierDistances::Features(rows) => with_kernel!(rows.kernel, kernel => with_simd!(simd => {
                step.relax_blocks(simd, task * task_size, blocks, #[inline(always)] |block_index, block| {
                    if let Some(lower_bounds) = rows.compute_lower_bounds(simd, kernel, block_index)
                        && step.compute_weights(simd, &lower_bounds, block).lt(Vector16::load(simd, &block.edge_weights)) == 0
                    {
                        return None;
                    }
                    Some(rows.compute_rdists(simd, kernel, block_index))
                })
            })),
            FrontierDistances::Precomputed(graph_rdists) => with_simd!(simd => {
                step.relax_blocks(simd, task * task_size, blocks, #[inline(always)] |block_index, _| {
                    Some(step.gather_precomputed(self.index, graph_rdists, block_index))
                })
            }),
        };
        if self.blocks.len() <= task_size {
            return relax_task((0, &mut self.blocks)).1;
        }
        let minima = self.blocks.par_chunks_mut(task_size).enumerate().map(relax_task);
        minima.reduce(|| (f64::INFINITY, 0), |left, right| if right < left { right } else { left }).1
    }
}

/// The inputs of one step of Prim's algorithm, which all tasks share.
struct RelaxStep<'a, T> {
    slots: &'a [u32],
    current_slot: u32,
    core_weight: f64,
    rdist_to_weight: WeightFunction<'a, T>,
}

impl<T: Float> RelaxStep<'_, T> {
    /// Relaxes `blocks`, whose indices start at `first_block`, and returns their minimum edge weight and its
    /// position. `compute_rdists` returns `None` for a block in which no edge can improve.
    #[inline(always)]
    fn relax_blocks<S: Simd>(
        &self,
        simd: S,
        first_block: usize,
        blocks: &mut [FrontierBlock],
        compute_rdists: impl Fn(usize, &FrontierBlock) -> Option<Block<T>>,
    ) -> (f64, usize) {
        let source_slot = Vector16::splat(simd, f64::from_id(self.current_slot));
        let (mut min_weights, mut min_blocks) =
            (Vector16::splat(simd, f64::INFINITY), Vector16::splat(simd, 0.0));
        for (block_index, block) in (first_block..).zip(blocks) {
            let mut weights = Vector16::load(simd, &block.edge_weights);
            if let Some(rdists) = compute_rdists(block_index, block) {
                let new_weights = self.compute_weights(simd, &rdists, block);
                block.source_slots = new_weights
                    .select_lt(weights, source_slot, Vector16::load(simd, &block.source_slots))
                    .to_block();
                weights = weights.min(new_weights);
                block.edge_weights = weights.to_block();
            }
            min_blocks = weights.select_lt(
                min_weights,
                Vector16::splat(simd, f64::from_id(block_index as u32)),
                min_blocks,
            );
            min_weights = min_weights.min(weights);
        }
        let min_weight = min_weights.reduce_min();
        let lane = iter_lanes(min_weights.eq(Vector16::splat(simd, min_weight))).next().unwrap_or(0);
        (min_weight, min_blocks.to_block()[lane].to_id() as usize * LANES + lane)
    }

    /// Returns the weights of the edges from the current row to the rows of `block`.
    #[inline(always)]
    fn compute_weights<S: Simd>(
        &self,
        simd: S,
        rdists: &Block<T>,
        block: &FrontierBlock,
    ) -> Vector16<f64, S> {
        let mut weights = Block::splat(0.0);
        match self.rdist_to_weight {
            None => weights.iter_mut().zip(rdists.0).for_each(|(weight, rdist)| *weight = rdist.into()),
            Some(rdist_to_weight) => weights.0 = rdists.map(rdist_to_weight),
        }
        Vector16::load(simd, &weights)
            .max(Vector16::load(simd, &block.core_weights))
            .max(Vector16::splat(simd, self.core_weight))
    }

    /// Reads the precomputed distances from the current row to the rows of one block.
    #[inline(always)]
    fn gather_precomputed(&self, index: &Index<T>, graph_rdists: &[T], block_index: usize) -> Block<T> {
        let mut rdists = Block::splat(T::INFINITY);
        for (rdist, &slot) in rdists.iter_mut().zip(&self.slots[block_index * LANES..]) {
            *rdist = match index.as_distance_matrix() {
                Some(matrix) => matrix
                    .get(index.permutation[self.current_slot as usize], index.permutation[slot as usize]),
                None => graph_rdists[slot as usize],
            };
        }
        rdists
    }
}
