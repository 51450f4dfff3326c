//! An index over a borrowed dense distance matrix.

use rayon::prelude::*;

use super::violations::Violations;
use crate::index::handler::ResultHandler;
use crate::index::node::Node;
use crate::input::Points;
use crate::kernel::{Block, Float, LANES, Vector16, iter_lanes, mask_first_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::{Error, Result};

/// The side length of the tiles that are compared with their transposes. Both tiles must fit in cache.
const TILE_SIZE: usize = 64;

/// A validated, square, row-major matrix of distances between input rows.
pub(crate) struct DistanceMatrix<'a, T> {
    values: &'a [T],
    row_count: usize,
    /// Whether rounding errors left an asymmetry, a negative entry or a nonzero diagonal.
    needs_symmetrization: bool,
}

impl<'a, T: Float> DistanceMatrix<'a, T> {
    /// Validates `values` as a distance matrix, without copying it.
    pub fn new(values: &'a [T], column_count: usize, control: &Control) -> Result<Self> {
        let row_count = values.len() / column_count;
        if row_count != column_count {
            return Err(Error::Data(format!(
                "precomputed distances must be square, but are {row_count} by {column_count}"
            )));
        }
        control.begin_stage("checking distances", row_count.div_ceil(TILE_SIZE))?;
        let violations = (0..row_count)
            .into_par_iter()
            .step_by(TILE_SIZE)
            .map(|first_row| control.advance(1).map(|()| find_violations(values, row_count, first_row)))
            .try_reduce(Violations::default, |a, b| Ok(a.merge(b)))?;
        let needs_symmetrization = violations.validate(Points::from_floats(values, column_count).values)?;
        Ok(Self { values, row_count, needs_symmetrization })
    }

    /// Returns the distance between two input rows. Of two asymmetric entries it is the larger, so that
    /// results do not depend on the row order.
    #[inline(always)]
    pub fn get(&self, row: u32, column: u32) -> T {
        let (row, column) = (row as usize, column as usize);
        let value = self.values[row * self.row_count + column];
        match self.needs_symmetrization {
            // Adding 0 turns -0 into 0.
            false => value + T::ZERO,
            true if row == column => T::ZERO,
            true => T::ZERO.max_of(value).max_of(self.values[column * self.row_count + row]),
        }
    }

    /// Scans the matrix row of each query. `permutation` is the input row in each slot, in ascending order.
    pub fn search(&self, permutation: &[u32], query_slots: &[u32], handler: &mut impl ResultHandler<T>) {
        // If no row is excluded, a leaf is 16 contiguous entries.
        let is_contiguous = !self.needs_symmetrization && permutation.len() == self.row_count;
        with_simd!(simd => for (leaf, columns) in permutation.chunks(LANES).enumerate() {
            let active_mask = handler.filter_queries(simd, Node::from_leaf(leaf)) & mask_first_lanes(query_slots.len());
            for lane in iter_lanes(active_mask) {
                let row = permutation[query_slots[lane] as usize];
                let distances = if is_contiguous && columns.len() == LANES {
                    let offset = row as usize * self.row_count + leaf * LANES;
                    Vector16::load_slice(simd, &self.values[offset..]) + Vector16::splat(simd, T::ZERO)
                } else {
                    let mut block = Block::splat(T::INFINITY);
                    block.iter_mut().zip(columns).for_each(|(out, &column)| *out = self.get(row, column));
                    Vector16::load(simd, &block)
                };
                handler.filter_and_add(simd, lane, leaf, distances);
            }
        })
    }
}

/// Compares the upper triangle of `TILE_SIZE` rows, starting at `first_row`, with its transpose.
fn find_violations<T: Float>(values: &[T], row_count: usize, first_row: usize) -> Violations {
    let mut violations = Violations::default();
    for first_column in (first_row..row_count).step_by(TILE_SIZE) {
        for row in first_row..row_count.min(first_row + TILE_SIZE) {
            for column in first_column.max(row)..row_count.min(first_column + TILE_SIZE) {
                let (value, transposed) =
                    (values[row * row_count + column], values[column * row_count + row]);
                // A valid entry that is not a new maximum would change nothing.
                if value == transposed
                    && value >= T::ZERO
                    && value.to_f64() <= violations.max_distance
                    && row != column
                {
                    continue;
                }
                violations.record_entry(row, column, value.into(), transposed.into());
                violations.record_entry(column, row, transposed.into(), value.into());
            }
        }
    }
    violations
}
