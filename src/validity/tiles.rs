//! Squared distances among high-dimensional rows, in 16 × 16 tiles. One row at a time would be memory-bound.

use rayon::prelude::*;

use crate::kernel::{Block, Float, LANES, Simd, Vector16, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// For each row of one leaf, its rdists to the rows of another.
pub(super) type DistanceTile<T> = [Block<T>; LANES];

/// The query rows that share each load of a reference column. Each needs its own accumulator registers.
const ROWS_PER_LOAD: usize = 8;

/// Computes the squared distances between two leaves, each stored as one block per column.
#[inline(never)]
pub(super) fn compute_tile<T: Float>(queries: &[Block<T>], references: &[Block<T>]) -> DistanceTile<T> {
    let mut tile = [Block::splat(T::ZERO); LANES];
    with_simd!(simd => for first_row in (0..LANES).step_by(ROWS_PER_LOAD) {
        let mut sums = [Vector16::splat(simd, T::ZERO); ROWS_PER_LOAD];
        for (query_column, reference_column) in queries.iter().zip(references) {
            let reference_column = Vector16::load(simd, reference_column);
            for (sum, &value) in sums.iter_mut().zip(&query_column[first_row..first_row + ROWS_PER_LOAD]) {
                let difference = reference_column - Vector16::splat(simd, value);
                *sum = *sum + difference * difference;
            }
        }
        for (rdists, sum) in tile[first_row..].iter_mut().zip(sums) {
            *rdists = sum.to_block();
        }
    });
    tile
}

/// The lower triangle of a cluster's rdist matrix: for each leaf, its tiles with all leaves up to itself.
pub(super) struct TriangularCache<T>(Vec<Vec<DistanceTile<T>>>);

impl<T: Float> TriangularCache<T> {
    /// `blocks` holds `dim` column blocks for each leaf.
    pub fn new(blocks: &[Block<T>], dim: usize, control: &Control) -> Result<Self> {
        let compute_tile_row = |(leaf, queries): (usize, &[Block<T>])| {
            let mut tiles = Vec::with_capacity(leaf + 1);
            for references in blocks.chunks(dim).take(leaf + 1) {
                tiles.push(compute_tile(queries, references));
                control.check_cancelled()?;
            }
            Ok(tiles)
        };
        blocks
            .par_chunks(dim)
            .enumerate()
            .with_max_len(1)
            .map(compute_tile_row)
            .collect::<Result<_>>()
            .map(Self)
    }

    /// Returns the rdists from `member` to the members of `leaf`.
    #[inline(always)]
    pub fn get_rdists<S: Simd>(&self, simd: S, member: usize, leaf: usize) -> Vector16<T, S> {
        let (member_leaf, lane) = (member / LANES, member % LANES);
        if leaf <= member_leaf {
            return Vector16::load(simd, &self.0[member_leaf][leaf][lane]);
        }
        let mut rdists = Block::splat(T::ZERO);
        rdists
            .iter_mut()
            .zip(&self.0[leaf][member_leaf])
            .for_each(|(rdist, tile_row)| *rdist = tile_row[lane]);
        Vector16::load(simd, &rdists)
    }
}
