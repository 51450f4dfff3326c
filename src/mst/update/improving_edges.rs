//! The *improving edges* of a spanning tree: those whose weight is below the maximum edge weight on the path
//! between their ends. No other edge can reduce the weight of the tree.
//!
//! That maximum, the *path weight*, is an ultrametric: `path(a, b) <= max(path(a, pivot), path(pivot, b))`.
//! So with one pivot row per chunk, a threshold for each query and one for each row bound it for every pair.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::rows::{ExtendedRows, WorkLimits};
use crate::index::{CHUNK_ROWS, ScanHandler};
use crate::kernel::Float;
use crate::mst::merge_tree::MergeTree;
use crate::mst::spanning_tree::Edge;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

struct ImprovingEdgeSearch<'a, T> {
    rows: &'a ExtendedRows<'a, T>,
    core_distances: &'a [f64],
    merge_tree: MergeTree,
    /// The old row with the minimum core distance in each chunk, whose path weights to the others are
    /// smallest.
    pivots: Vec<u32>,
    edge_count: AtomicUsize,
}

impl<T: Float> ImprovingEdgeSearch<'_, T> {
    /// Returns the threshold of `slot`, whose path to the pivot has `path_weight`.
    fn compute_threshold(&self, slot: u32, path_weight: f64) -> T {
        // Every edge of a row has weight >= its core distance, so then only the other end's path can exceed
        // it.
        if path_weight <= self.core_distances[slot as usize] {
            return T::ZERO;
        }
        self.rows.find_threshold(path_weight, self.rows.reachability.alpha)
    }
}

/// Collects the improving edges from one new row to old rows.
struct ImprovingEdgeHandler<'a, T> {
    search: &'a ImprovingEdgeSearch<'a, T>,
    slot: u32,
    edges: Vec<Edge>,
    /// The position in `edges` of the minimum edge.
    min_position: usize,
}

impl<T: Float> ImprovingEdgeHandler<'_, T> {
    /// Returns the minimum path weight to `slot` through the tree and at most one of `edges`. Only the
    /// minimum and the latest are tried: the latter is usually near `slot`, because chunks are scanned in
    /// order.
    fn bound_path_weight(&self, slot: u32) -> f64 {
        let tree = &self.search.merge_tree;
        let tried_edges = self.edges.get(self.min_position).into_iter().chain(self.edges.last());
        tried_edges.fold(tree.find_path_weight(self.slot, slot), |weight, edge| {
            weight.min_of(edge.weight.max_of(tree.find_path_weight(edge.b, slot)))
        })
    }

    fn compute_weight(&self, slot: u32, rdist: T) -> f64 {
        self.search.rows.compute_weight(self.search.core_distances, [self.slot, slot], rdist)
    }
}

impl<T: Float> ScanHandler<T> for ImprovingEdgeHandler<'_, T> {
    fn slot(&self) -> u32 {
        self.slot
    }

    fn compute_threshold(&self, chunk: usize) -> T {
        self.search.compute_threshold(self.slot, self.bound_path_weight(self.search.pivots[chunk]))
    }

    fn is_candidate(&self, slot: u32, min_rdist: T) -> bool {
        !self.search.rows.is_new_row(slot)
            && self.compute_weight(slot, min_rdist) < self.bound_path_weight(slot)
    }

    fn add_pair(&mut self, slot: u32, rdist: T) -> bool {
        let is_improving = self.is_candidate(slot, rdist);
        if is_improving {
            let weight = self.compute_weight(slot, rdist);
            self.edges.push(Edge { a: self.slot, b: slot, weight });
            self.search.edge_count.fetch_add(1, Relaxed);
            if weight < self.edges[self.min_position].weight {
                self.min_position = self.edges.len() - 1;
            }
        }
        is_improving
    }
}

impl<T: Float> ExtendedRows<'_, T> {
    /// Returns edges from new rows to old rows that, together with the sorted spanning tree `edges`, join the
    /// ends of every other such edge by a path of at most its weight. Returns `None` if they exceed `limits`.
    pub fn find_improving_edges(
        &self,
        edges: &[Edge],
        core_distances: &[f64],
        limits: WorkLimits,
    ) -> Result<Option<Vec<Edge>>> {
        let select_pivot = |start: usize| {
            let slots = start..core_distances.len().min(start + CHUNK_ROWS);
            slots
                .min_by_key(|&slot| (self.is_new_row(slot as u32), core_distances[slot].to_bits()))
                .unwrap_or(start) as u32
        };
        let pivots = (0..core_distances.len()).step_by(CHUNK_ROWS).map(select_pivot).collect();
        let search = ImprovingEdgeSearch {
            rows: self,
            core_distances,
            merge_tree: MergeTree::new(edges),
            pivots,
            edge_count: AtomicUsize::new(0),
        };
        let compute_slot_threshold = |slot: u32| {
            let pivot = search.pivots[slot as usize / CHUNK_ROWS];
            let path_weight =
                if self.is_new_row(slot) { 0.0 } else { search.merge_tree.find_path_weight(pivot, slot) };
            search.compute_threshold(slot, path_weight)
        };
        let slots = (0..core_distances.len() as u32).into_par_iter().with_min_len(TASK_ROWS);
        let slot_thresholds: Vec<T> = slots.map(compute_slot_threshold).collect();
        let create_handler =
            |&slot: &u32| ImprovingEdgeHandler { search: &search, slot, edges: Vec::new(), min_position: 0 };
        let mut handlers: Vec<_> = self.new_slots.iter().map(create_handler).collect();
        let queries = handlers.iter_mut().map(|handler| handler as &mut dyn ScanHandler<T>).collect();
        let has_too_many_pairs = || search.edge_count.load(Relaxed) > limits.max_pairs;
        self.index.scan_pairs(
            "spanning tree",
            queries,
            &slot_thresholds,
            &has_too_many_pairs,
            self.control,
        )?;
        Ok((!has_too_many_pairs()).then(|| handlers.into_iter().flat_map(|handler| handler.edges).collect()))
    }
}
