//! The kinds of queries of a task: rows of the index, and external dense or sparse rows.

use super::order::Neighbor;
use super::task::TaskQueries;
use crate::index::{Index, Searcher};
use crate::input::Entries;
use crate::kernel::{Float, LANES};

/// Writes the sorted neighbors of one query, at most `k`, to that query's output.
pub(super) type WriteOutput<'a, T, O> = &'a (dyn Fn(&mut O, &[Neighbor<T>]) + Sync);

/// Consecutive rows of the index as queries, identified by slot.
pub(super) struct SlotQueries<'a, 'b, T, O> {
    pub index: &'a Index<'a, T>,
    pub k: usize,
    pub first_slot: usize,
    pub leaf_outputs: &'a mut [&'b mut [O]],
    pub write_output: WriteOutput<'a, T, O>,
}

impl<T: Float, O> TaskQueries<T> for SlotQueries<'_, '_, T, O> {
    fn set_queries(&mut self, slots: &[u32], searcher: &mut Searcher<T>) {
        searcher.set_queries(slots.iter().copied());
    }

    fn is_duplicate(&self, slot: u32, other_slot: u32) -> bool {
        self.index.compare_coordinates(slot, other_slot).is_some_and(|order| order.is_eq())
    }

    /// The list has one extra row: the slot itself, unless more than `k` duplicates precede it.
    fn write_list(&mut self, slot: u32, neighbors: &mut Vec<Neighbor<T>>) {
        if let Some(position) = neighbors.iter().position(|neighbor| neighbor.1 == slot) {
            neighbors.remove(position);
        }
        neighbors.truncate(self.k);
        let position = slot as usize - self.first_slot;
        (self.write_output)(&mut self.leaf_outputs[position / LANES][position % LANES], neighbors);
    }
}

/// Queries that are not in the index, identified by their position in `items`.
pub(super) struct ExternalQueries<'a, T, O> {
    pub dim: usize,
    /// The transformed queries, row-major.
    pub rows: Vec<T>,
    pub selected_rows: Vec<T>,
    /// The start leaf, the number and the output of each query.
    pub items: &'a mut [(u32, u32, O)],
    pub write_output: WriteOutput<'a, T, O>,
}

impl<T: Float, O> TaskQueries<T> for ExternalQueries<'_, T, O> {
    fn set_queries(&mut self, positions: &[u32], searcher: &mut Searcher<T>) {
        self.selected_rows.clear();
        for &position in positions {
            self.selected_rows.extend_from_slice(&self.rows[position as usize * self.dim..][..self.dim]);
        }
        searcher.set_external_queries(&self.selected_rows);
    }

    fn is_duplicate(&self, position: u32, other_position: u32) -> bool {
        let get_row = |position: u32| &self.rows[position as usize * self.dim..][..self.dim];
        get_row(position) == get_row(other_position)
    }

    fn write_list(&mut self, position: u32, neighbors: &mut Vec<Neighbor<T>>) {
        (self.write_output)(&mut self.items[position as usize].2, neighbors);
    }
}

/// Queries that are not in an inverted index, identified by their position in `items`.
pub(super) struct SparseQueries<'a, T, O> {
    pub read_entries: &'a (dyn Fn(u32, &mut Entries) + Sync),
    /// The number and the output of each query.
    pub items: &'a mut [(u32, O)],
    pub write_output: WriteOutput<'a, T, O>,
}

impl<T: Float, O> TaskQueries<T> for SparseQueries<'_, T, O> {
    fn set_queries(&mut self, positions: &[u32], searcher: &mut Searcher<T>) {
        let read_lane = |lane: usize, entries: &mut _| {
            (self.read_entries)(self.items[positions[lane] as usize].0, entries)
        };
        searcher.set_sparse_queries(positions.len(), &read_lane);
    }

    fn is_duplicate(&self, _: u32, _: u32) -> bool {
        false
    }

    fn write_list(&mut self, position: u32, neighbors: &mut Vec<Neighbor<T>>) {
        (self.write_output)(&mut self.items[position as usize].1, neighbors);
    }
}
