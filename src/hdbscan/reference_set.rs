//! The fitted rows that a query may attach to, with the bounds that prune a search for them.

use std::collections::HashSet;
use std::sync::OnceLock;

use rayon::prelude::*;

use crate::engine::{AnyIndex, with_index};
use crate::index::Index;
use crate::kernel::{Block, Float, LANES, as_flat, as_flat_mut};
use crate::mst::SpanningTree;
use crate::util::parallel::TASK_ROWS;

pub(crate) struct ReferenceSet {
    /// The core distance of each slot, by leaf. It is infinite if the slot is not in the set.
    pub core_distances: Vec<Block<f64>>,
    /// The minimum of `core_distances` under each index node.
    pub min_core_distances: Vec<f64>,
    /// The result of [`Index::find_first_slots`], once a query has had a large tie.
    pub first_slots: OnceLock<Vec<u32>>,
}

impl ReferenceSet {
    /// Every fitted row, but only one of each group of duplicates: a search has to visit all rows that tie.
    pub fn new(tree: &SpanningTree, index: Option<&AnyIndex>) -> Self {
        match index {
            Some(index) => with_index!(index, index => Self::from_index(index, &tree.slot_core_distances)),
            None => Self::from_core_distances(pad_to_leaves(&tree.slot_core_distances), None),
        }
    }

    /// Like [`new`](Self::new), for the rows of `index` with finite `slot_core_distances`.
    pub fn from_index<T: Float>(index: &Index<T>, slot_core_distances: &[f64]) -> Self {
        let mut core_distances = pad_to_leaves(slot_core_distances);
        exclude_duplicates(index, as_flat_mut(&mut core_distances));
        let min_core_distances = compute_node_minima(index, &core_distances);
        Self { min_core_distances, core_distances, first_slots: OnceLock::new() }
    }

    /// The slots that satisfy `is_included`, with core distances of 0, so that a search finds the nearest.
    /// It is for callers that need only the label of that row, and it may keep any one of several duplicates.
    pub fn from_slots(
        tree: &SpanningTree,
        index: Option<&AnyIndex>,
        is_included: impl Fn(usize) -> bool + Sync,
    ) -> Self {
        let slot_count = tree.permutation.len();
        let mut core_distances = vec![Block::splat(f64::INFINITY); slot_count.div_ceil(LANES)];
        let chunks = as_flat_mut(&mut core_distances)[..slot_count].par_chunks_mut(TASK_ROWS).enumerate();
        chunks.for_each(|(chunk, distances)| {
            let first_slot = chunk * TASK_ROWS;
            let included = distances.iter_mut().zip(first_slot..).filter(|entry| is_included(entry.1));
            included.for_each(|(distance, _)| *distance = 0.0);
            if let Some(index) = index {
                with_index!(index, index => exclude_adjacent_duplicates(index, first_slot, distances));
            }
        });
        Self::from_core_distances(core_distances, index)
    }

    /// Returns the subset of rows that satisfy `is_included`. Its core distances are 0, so that a search
    /// finds the nearest row.
    pub fn filter_rows(
        &self,
        tree: &SpanningTree,
        index: Option<&AnyIndex>,
        is_included: impl Fn(u32) -> bool + Sync,
    ) -> Self {
        let mut core_distances = self.core_distances.clone();
        let slots =
            as_flat_mut(&mut core_distances).par_iter_mut().zip(&tree.permutation).with_min_len(TASK_ROWS);
        slots.for_each(|(core_distance, &row)| {
            *core_distance = if core_distance.is_finite() && is_included(row) { 0.0 } else { f64::INFINITY }
        });
        Self::from_core_distances(core_distances, index)
    }

    fn from_core_distances(core_distances: Vec<Block<f64>>, index: Option<&AnyIndex>) -> Self {
        let minima =
            index.map(|index| with_index!(index, index => compute_node_minima(index, &core_distances)));
        Self { min_core_distances: minima.unwrap_or_default(), core_distances, first_slots: OnceLock::new() }
    }

    pub fn contains(&self, slot: u32) -> bool {
        as_flat(&self.core_distances)[slot as usize].is_finite()
    }
}

fn pad_to_leaves(slot_core_distances: &[f64]) -> Vec<Block<f64>> {
    let mut core_distances = vec![Block::splat(f64::INFINITY); slot_core_distances.len().div_ceil(LANES)];
    as_flat_mut(&mut core_distances)[..slot_core_distances.len()].copy_from_slice(slot_core_distances);
    core_distances
}

fn compute_node_minima<T: Float>(index: &Index<T>, core_distances: &[Block<f64>]) -> Vec<f64> {
    index.reduce_nodes(|leaf| core_distances[leaf].into_iter().fold(f64::INFINITY, f64::min_of), f64::min_of)
}

/// Excludes each row of the set that equals the previous one. A tree stores a large group of duplicates in
/// consecutive slots, so this removes nearly all of them without hashing.
fn exclude_adjacent_duplicates<T: Float>(index: &Index<T>, first_slot: usize, core_distances: &mut [f64]) {
    if index.as_bounding_tree().is_none() {
        return;
    }
    let (mut row, mut previous_row) = (vec![T::ZERO; index.dim()], vec![T::INFINITY; index.dim()]);
    for (distance, slot) in core_distances.iter_mut().zip(first_slot..).filter(|entry| entry.0.is_finite()) {
        index.reconstruct_row(slot, &mut row);
        if row == previous_row {
            *distance = f64::INFINITY;
        }
        std::mem::swap(&mut row, &mut previous_row);
    }
}

/// Keeps only the smallest row id of each group of duplicates whose core distance is 0. Other groups are
/// smaller than `min_samples`, so they cost a search no more than its core distance does.
fn exclude_duplicates<T: Float>(index: &Index<T>, core_distances: &mut [f64]) {
    if let Some(inverted) = index.as_inverted() {
        // Duplicates have consecutive slots, in ascending order of row id.
        let mut previous_rank = None;
        for (core_distance, rank) in core_distances.iter_mut().zip(&inverted.coordinate_ranks) {
            if *core_distance == 0.0 && previous_rank.replace(rank) == Some(rank) {
                *core_distance = f64::INFINITY;
            }
        }
        return;
    }
    let mut slots: Vec<u32> =
        (0..index.len() as u32).filter(|&slot| core_distances[slot as usize] == 0.0).collect();
    slots.par_sort_unstable_by_key(|&slot| index.permutation[slot as usize]);
    let (mut distinct_rows, mut row) = (HashSet::<Vec<u8>>::new(), vec![T::ZERO; index.dim()]);
    for slot in slots {
        index.reconstruct_row(slot as usize, &mut row);
        let bytes = bytemuck::cast_slice(&row);
        if distinct_rows.contains(bytes) {
            core_distances[slot as usize] = f64::INFINITY;
        } else {
            distinct_rows.insert(bytes.to_vec());
        }
    }
}
