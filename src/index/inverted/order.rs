//! The order of the slots: by norm, then by coordinates, then by input row.
//!
//! The first row of a tile then has its smallest norm, which turns a threshold on the rdist into one on the
//! overlap. Duplicates are adjacent, and the order of distinct rows does not depend on the input order.

use std::cmp::Ordering;

use rayon::prelude::*;

use crate::kernel::{Block, LANES, Mask, as_flat, as_flat_mut, mask_first_lanes};

pub(super) struct SlotOrder {
    /// The position of each slot's row among the stored rows, which are in input order.
    pub positions: Vec<u32>,
    /// The norm of each slot, by leaf.
    pub norms: Vec<Block<f64>>,
}

impl SlotOrder {
    /// Returns the order, and each slot's rank by coordinates, which is equal for duplicates. `norms` and
    /// `compare_rows` take positions.
    pub fn new(norms: &[f64], compare_rows: &(dyn Fn(usize, usize) -> Ordering + Sync)) -> (Self, Vec<u32>) {
        let mut positions: Vec<u32> = (0..norms.len() as u32).collect();
        positions.par_sort_unstable_by(|&a, &b| compare_rows(a as usize, b as usize).then(a.cmp(&b)));
        let mut ranks = vec![0; norms.len()];
        for pair in positions.windows(2) {
            let (previous, position) = (pair[0] as usize, pair[1] as usize);
            ranks[position] = ranks[previous] + u32::from(compare_rows(previous, position).is_ne());
        }
        positions.sort_by_key(|&position| norms[position as usize].to_bits());
        let mut slot_norms = vec![Block::default(); norms.len().div_ceil(LANES)];
        for (norm, &position) in as_flat_mut(&mut slot_norms).iter_mut().zip(&positions) {
            *norm = norms[position as usize];
        }
        let slot_ranks = positions.iter().map(|&position| ranks[position as usize]).collect();
        (Self { positions, norms: slot_norms }, slot_ranks)
    }

    pub fn len(&self) -> usize {
        self.positions.len()
    }

    #[inline(always)]
    pub fn get_norm(&self, slot: usize) -> f64 {
        as_flat(&self.norms)[slot]
    }

    /// The lanes of `leaf` that contain a row. It may be past the last leaf.
    #[inline(always)]
    pub fn get_valid_mask(&self, leaf: usize) -> Mask {
        mask_first_lanes(self.len().saturating_sub(leaf * LANES))
    }
}
