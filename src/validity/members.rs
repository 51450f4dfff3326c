//! The rows of one cluster, in a canonical order, and the reduced distances (rdists) among them.

use std::cmp::Ordering;

use rayon::prelude::*;

use super::tiles::{DistanceTile, TriangularCache, compute_tile};
use crate::index::{DistanceMatrix, Index, InvertedIndex};
use crate::kernel::distance::{DistanceKernel, GenericKernel, MAX_LOW_DIM};
use crate::kernel::{Block, Float, LANES, Mask, Norm, Simd, Vector16, as_flat_mut, mask_first_lanes};
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

/// A high-dimensional cluster caches its rdists if it has at most this many rows per column. They then
/// take at most eight times the memory of the rows, and are computed once instead of three times.
const MAX_CACHED_ROWS_PER_COLUMN: usize = 16;

/// A *member* is a position in the canonical order, and sixteen consecutive members are a leaf.
pub(super) struct ClusterMembers<'a, T> {
    /// The index slot of each member.
    pub slots: Vec<u32>,
    distances: MemberDistances<'a, T>,
}

enum MemberDistances<'a, T> {
    /// For each leaf, one block per column.
    Features(GenericKernel, Vec<Block<T>>),
    Cached(TriangularCache<T>),
    /// Sparse rows: for each member, one block of rdists per leaf.
    Matrix(Vec<Block<T>>),
    /// With the input row of each member.
    Precomputed(&'a DistanceMatrix<'a, T>, Vec<u32>),
}

impl<'a, T: Float> ClusterMembers<'a, T> {
    /// Orders the rows in `slots` lexicographically by their coordinates.
    pub fn new(index: &'a Index<'a, T>, slots: &[u32], control: &Control) -> Result<Self> {
        if let Some(matrix) = index.as_distance_matrix() {
            return Ok(Self::from_matrix(matrix, &index.permutation, slots));
        }
        if let Some(inverted) = index.as_inverted() {
            return Self::from_inverted(inverted, slots, control);
        }
        let kernel = index.kernel().expect("validity accepts no graph");
        let values = index.gather_rows(slots);
        let mut sorted_rows: Vec<(&[T], u32)> =
            values.chunks(kernel.dim).zip(slots.iter().copied()).collect();
        sorted_rows.sort_unstable_by(|a, b| a.0.partial_cmp(b.0).unwrap_or(Ordering::Equal));
        let mut blocks = vec![Block::splat(T::INFINITY); slots.len().div_ceil(LANES) * kernel.dim];
        for (member, (row, _)) in sorted_rows.iter().enumerate() {
            for (block, &value) in blocks[member / LANES * kernel.dim..].iter_mut().zip(*row) {
                block[member % LANES] = value;
            }
        }
        let slots: Vec<u32> = sorted_rows.into_iter().map(|(_, slot)| slot).collect();
        drop(values);
        let distances = if uses_tiles(kernel) && slots.len() <= MAX_CACHED_ROWS_PER_COLUMN * kernel.dim {
            MemberDistances::Cached(TriangularCache::new(&blocks, kernel.dim, control)?)
        } else {
            MemberDistances::Features(kernel, blocks)
        };
        Ok(Self { slots, distances })
    }

    /// Orders the rows by their coordinates, and computes the rdists between them.
    fn from_inverted(index: &InvertedIndex, slots: &[u32], control: &Control) -> Result<Self> {
        let (mut slots, leaf_count) = (slots.to_vec(), slots.len().div_ceil(LANES));
        slots.sort_unstable_by_key(|&slot| (index.coordinate_ranks[slot as usize], slot));
        check_allocation(slots.len().saturating_mul(leaf_count * size_of::<Block<T>>()), || {
            format!("the distances within a cluster of {} sparse rows", slots.len())
        })?;
        let mut blocks = vec![Block::splat(T::INFINITY); slots.len() * leaf_count];
        blocks.par_chunks_mut(leaf_count.max(1)).zip(&slots).try_for_each_init(
            Vec::new,
            |queries, (blocks, &slot)| {
                index.set_queries(&[slot], queries);
                for (rdist, &other_slot) in as_flat_mut(blocks).iter_mut().zip(&slots) {
                    *rdist = T::from_f64(index.compute_rdist(&queries[0], other_slot as usize));
                }
                control.check_cancelled()
            },
        )?;
        Ok(Self { slots, distances: MemberDistances::Matrix(blocks) })
    }

    /// Orders the rows by an order-independent hash of their distances within the cluster, then by input row.
    fn from_matrix(matrix: &'a DistanceMatrix<'a, T>, permutation: &[u32], slots: &[u32]) -> Self {
        let get_row = |slot: &u32| permutation[*slot as usize];
        let hash_distance = |distance: T| {
            distance.to_bits_u64().wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(32).wrapping_pow(3)
        };
        let hash_row = |row: u32| {
            slots
                .iter()
                .map(|other| hash_distance(matrix.get(row, get_row(other))))
                .fold(0, u64::wrapping_add)
        };
        let mut entries: Vec<_> =
            slots.par_iter().map(|slot| (hash_row(get_row(slot)), get_row(slot), *slot)).collect();
        entries.sort_unstable();
        let (rows, slots) = entries.into_iter().map(|(_, row, slot)| (row, slot)).unzip();
        Self { slots, distances: MemberDistances::Precomputed(matrix, rows) }
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn leaf_count(&self) -> usize {
        self.len().div_ceil(LANES)
    }

    /// The lanes of `leaf` that hold a member.
    pub fn valid_mask(&self, leaf: usize) -> Mask {
        mask_first_lanes(self.len() - leaf * LANES)
    }

    /// The approximate cost of one rdist, in values read.
    pub fn values_per_distance(&self) -> usize {
        if let MemberDistances::Features(kernel, _) = self.distances { kernel.dim } else { LANES }
    }

    /// Returns the rdists from `member` to the members of `leaf`. They are infinite in empty lanes.
    #[inline(always)]
    pub fn compute_rdists<S: Simd>(&self, simd: S, member: usize, leaf: usize) -> Vector16<T, S> {
        match &self.distances {
            MemberDistances::Features(kernel, blocks) => kernel.compute_to_row(
                simd,
                &blocks[leaf * kernel.dim..],
                &blocks[member / LANES * kernel.dim..],
                member % LANES,
            ),
            MemberDistances::Matrix(blocks) => {
                Vector16::load(simd, &blocks[member * self.leaf_count() + leaf])
            }
            MemberDistances::Cached(cache) => cache.get_rdists(simd, member, leaf),
            MemberDistances::Precomputed(matrix, rows) => {
                let mut rdists = Block::splat(T::INFINITY);
                rdists
                    .iter_mut()
                    .zip(&rows[leaf * LANES..])
                    .for_each(|(rdist, &row)| *rdist = matrix.get(rows[member], row));
                Vector16::load(simd, &rdists)
            }
        }
    }

    /// Returns the rdists between two leaves, if that is faster than [`compute_rdists`](Self::compute_rdists).
    #[inline(always)]
    pub fn try_compute_tile(&self, query_leaf: usize, reference_leaf: usize) -> Option<DistanceTile<T>> {
        let MemberDistances::Features(kernel, blocks) = &self.distances else { return None };
        let get_columns = |leaf: usize| &blocks[leaf * kernel.dim..][..kernel.dim];
        uses_tiles(*kernel).then(|| compute_tile(get_columns(query_leaf), get_columns(reference_leaf)))
    }
}

fn uses_tiles(kernel: GenericKernel) -> bool {
    kernel.norm == Norm::SquaredL2 && kernel.dim > MAX_LOW_DIM
}
