//! The `Index` type, which dispatches to one kind of index and exposes its optional capabilities.

use std::cmp::{Ordering, min_by};

use rayon::prelude::*;

use super::brute::BruteForceIndex;
use super::inverted::InvertedIndex;
use super::precomputed::{DistanceGraph, DistanceMatrix};
use super::tree::Tree;
use crate::kernel::distance::GenericKernel;
use crate::kernel::{Block, Float, LANES, Mask, as_flat, mask_first_lanes};
use crate::util::parallel::TASK_ROWS;

/// The minimum number of leaves per task of a reduction. Smaller tasks cost more to schedule than they gain.
const MIN_REDUCTION_LEAVES: usize = 1024;

/// The data structure behind an [`Index`]. Only this module and `engine` name its variants.
#[expect(clippy::large_enum_variant, reason = "there is one value per index")]
pub(crate) enum IndexKind<'a, T> {
    Tree(Tree<T>),
    BruteForce(BruteForceIndex<T>),
    Inverted(InvertedIndex),
    DistanceMatrix(DistanceMatrix<'a, T>),
    DistanceGraph(DistanceGraph<T>),
}

/// A searchable set of transformed rows or of precomputed distances.
pub(crate) struct Index<'a, T> {
    /// The input row in each slot.
    pub permutation: Vec<u32>,
    pub kind: IndexKind<'a, T>,
}

impl<T: Float> Index<'_, T> {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.permutation.len()
    }

    /// The number of leaves. Only the last one can be partially filled.
    pub fn leaf_count(&self) -> usize {
        self.len().div_ceil(LANES)
    }

    /// The lanes of `leaf` that contain a row.
    #[inline(always)]
    pub fn valid_mask(&self, leaf: usize) -> Mask {
        mask_first_lanes(self.len() - leaf * LANES)
    }

    /// The distance kernel, or `None` unless the index stores dense rows.
    pub fn kernel(&self) -> Option<GenericKernel> {
        match &self.kind {
            IndexKind::Tree(tree) => Some(tree.kernel),
            IndexKind::BruteForce(index) => Some(index.kernel),
            IndexKind::Inverted(_) | IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => None,
        }
    }

    /// The number of columns of a transformed row, or 0 unless the index stores dense rows.
    pub fn dim(&self) -> usize {
        self.kernel().map_or(0, |kernel| kernel.dim)
    }

    /// Writes the transformed row in `slot` to `out`. Does nothing unless the index stores dense rows.
    pub fn reconstruct_row(&self, slot: usize, out: &mut [T]) {
        match &self.kind {
            IndexKind::Tree(tree) => tree.reconstruct_row(slot, out),
            IndexKind::BruteForce(index) => {
                out.iter_mut().zip(as_flat(index.row(slot))).for_each(|(out, value)| *out = *value)
            }
            IndexKind::Inverted(_) | IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => {}
        }
    }

    /// Copies the transformed rows in `slots` into a row-major matrix, which is empty unless the index
    /// stores dense rows.
    pub fn gather_rows(&self, slots: &[u32]) -> Vec<T> {
        let mut values = vec![T::ZERO; slots.len() * self.dim()];
        let rows = values.par_chunks_mut(self.dim().max(1)).zip(slots).with_min_len(TASK_ROWS);
        rows.for_each(|(row, &slot)| self.reconstruct_row(slot as usize, row));
        values
    }

    /// Compares two transformed rows lexicographically. Returns `None` for precomputed distances.
    #[inline]
    pub fn compare_coordinates(&self, slot: u32, other_slot: u32) -> Option<Ordering> {
        let slots = [slot as usize, other_slot as usize];
        match &self.kind {
            IndexKind::Tree(tree) => {
                let [row, other_row] = slots.map(|slot| {
                    let get_value = move |column: &Block<T>| column[slot % LANES];
                    tree.leaf_columns(tree.kernel, slot / LANES).iter().map(get_value)
                });
                row.partial_cmp(other_row)
            }
            IndexKind::BruteForce(index) => {
                as_flat(index.row(slots[0])).partial_cmp(as_flat(index.row(slots[1])))
            }
            IndexKind::Inverted(index) => {
                Some(index.coordinate_ranks[slots[0]].cmp(&index.coordinate_ranks[slots[1]]))
            }
            IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => None,
        }
    }

    /// The order among rows at equal distances: by coordinates if there are any, and then by input row.
    #[inline]
    pub fn compare_rows(&self, slot: u32, other_slot: u32) -> Ordering {
        let compare_ids = || self.permutation[slot as usize].cmp(&self.permutation[other_slot as usize]);
        self.compare_coordinates(slot, other_slot).unwrap_or(Ordering::Equal).then_with(compare_ids)
    }

    /// Returns for each [`Node`](super::Node) its first slot in the order of [`compare_rows`](Self::compare_rows).
    pub fn find_first_slots(&self) -> Vec<u32> {
        let select_first = |a: u32, b: u32| min_by(a, b, |&a, &b| self.compare_rows(a, b));
        let find_in_leaf = |leaf: usize| {
            let first_slot = (leaf * LANES) as u32;
            (first_slot + 1..self.len().min((leaf + 1) * LANES) as u32).fold(first_slot, select_first)
        };
        self.reduce_nodes(find_in_leaf, select_first)
    }

    /// The hierarchy of bounding volumes, if the index has one.
    pub fn as_bounding_tree(&self) -> Option<&Tree<T>> {
        if let IndexKind::Tree(tree) = &self.kind { Some(tree) } else { None }
    }

    /// The symmetric pass over all pairs of rows, if the index has one. It is faster than a search per row.
    pub fn as_all_pairs(&self) -> Option<&BruteForceIndex<T>> {
        if let IndexKind::BruteForce(index) = &self.kind { Some(index) } else { None }
    }

    /// The sparse or bit-packed rows, if the index stores such rows.
    pub fn as_inverted(&self) -> Option<&InvertedIndex> {
        if let IndexKind::Inverted(index) = &self.kind { Some(index) } else { None }
    }

    /// Constant-time lookup of the distance between any two input rows, if the index stores them all.
    pub fn as_distance_matrix(&self) -> Option<&DistanceMatrix<'_, T>> {
        if let IndexKind::DistanceMatrix(matrix) = &self.kind { Some(matrix) } else { None }
    }

    /// The adjacency lists, if the index stores distances for some pairs only.
    pub fn as_distance_graph(&self) -> Option<&DistanceGraph<T>> {
        if let IndexKind::DistanceGraph(graph) = &self.kind { Some(graph) } else { None }
    }

    /// Returns a leaf near the transformed `row`, or 0 if the index has no tree. The index must not be empty.
    pub fn find_start_leaf(&self, row: &[T]) -> usize {
        self.as_bounding_tree().map_or(0, |tree| tree.find_start_leaf(row))
    }

    /// Removes the lifetime of the input. Returns `None` for precomputed distances, which are not retained.
    pub fn into_owned(self) -> Option<Index<'static, T>> {
        let kind = match self.kind {
            IndexKind::Tree(tree) => IndexKind::Tree(tree),
            IndexKind::BruteForce(index) => IndexKind::BruteForce(index),
            IndexKind::Inverted(index) => IndexKind::Inverted(index),
            IndexKind::DistanceMatrix(_) | IndexKind::DistanceGraph(_) => return None,
        };
        Some(Index { permutation: self.permutation, kind })
    }

    /// Computes a value per [`Node`](super::Node), bottom-up: `map_leaf` for a leaf, and `merge_values` of
    /// the two children for an internal node.
    pub fn reduce_nodes<V: Copy + Default + Send>(
        &self,
        map_leaf: impl Fn(usize) -> V + Sync,
        merge_values: impl Fn(V, V) -> V + Sync,
    ) -> Vec<V> {
        let mut values = vec![V::default(); 2 * self.leaf_count()];
        match self.as_bounding_tree() {
            Some(tree) if self.len() > 0 => {
                _ = tree.reduce_subtree(tree.root, 0, &mut values, &map_leaf, &merge_values)
            }
            _ => (values.par_chunks_mut(2).enumerate().with_min_len(MIN_REDUCTION_LEAVES))
                .for_each(|(leaf, node_values)| node_values[0] = map_leaf(leaf)),
        }
        values
    }
}
