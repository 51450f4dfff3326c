//! The order in which the tiles of an all-pairs search run.

use std::ops::Range;

use rayon::prelude::*;

use super::filter::TileFilter;
use super::handler::PairHandler;
use super::refine::TileSide;
use crate::index::brute::chunk_bounds::{ChunkBoundsBuilder, ChunkLowerBounds};
use crate::index::brute::storage::BruteForceIndex;
use crate::kernel::Float;
use crate::kernel::margins::MAX_SQUARED_NORM;
use crate::util::control::Control;
use crate::util::error::Result;

/// The ranges of the offset between a tile's chunks that run together. All chunks finish a phase before the
/// next starts, so near tiles have lowered the thresholds before distant ones run.
const PHASES: [Range<usize>; 3] = [0..1, 1..3, 3..usize::MAX];

/// About the largest Euclidean distance in bound units. Larger chunk bounds are stored as this.
const MAX_EUCLIDEAN_BOUND: f32 = 1e19;

impl<T: Float> BruteForceIndex<T> {
    /// Passes `handler` every pair whose lower bound is below the threshold of either row, and returns the
    /// lower bounds from each row to each chunk. A row's initial threshold includes at least `neighbor_count`
    /// rows. Progress is reported under the name `stage`.
    pub fn search_all_pairs(
        &self,
        stage: &'static str,
        neighbor_count: usize,
        handler: &dyn PairHandler,
        control: &Control,
    ) -> Result<ChunkLowerBounds> {
        let chunk_count = self.chunk_count();
        control.begin_stage(stage, chunk_count * (chunk_count + 1) / 2)?;
        let max_bound = if self.has_int8_filter() { MAX_EUCLIDEAN_BOUND } else { MAX_SQUARED_NORM };
        let chunk_bounds = ChunkBoundsBuilder::new(chunk_count, max_bound);
        for phase in PHASES {
            (0..chunk_count).into_par_iter().with_max_len(1).try_for_each(|query_chunk| {
                let (mut filter, mut sides) =
                    (TileFilter::new(self, query_chunk), <[TileSide; 2]>::default());
                if phase.start == 0 {
                    handler.initialize_chunk(query_chunk, filter.estimate_thresholds(neighbor_count));
                }
                (phase.start..phase.end.min(count_tiles(query_chunk, chunk_count))).try_for_each(|offset| {
                    let reference_chunk = (query_chunk + offset) % chunk_count;
                    for (side, chunk) in sides.iter_mut().zip([reference_chunk, query_chunk]) {
                        side.start_tile(chunk, self.chunk_slots(chunk), offset == 0, handler);
                    }
                    filter.filter_tile(&mut sides, handler);
                    for (side, other_chunk) in sides.iter_mut().zip([query_chunk, reference_chunk]) {
                        chunk_bounds.add_tile(side.chunk, other_chunk, &side.min_bounds);
                        side.flush_candidates(handler);
                    }
                    control.advance(1)
                })
            })?;
        }
        Ok(chunk_bounds.finish())
    }
}

/// Returns the number of tiles whose queries are `chunk`. It is paired with itself and with the half of the
/// chunks that follow it cyclically, so that each pair of chunks occurs once and tasks have equal size.
fn count_tiles(chunk: usize, chunk_count: usize) -> usize {
    chunk_count / 2 + usize::from(chunk_count % 2 == 1 || chunk < chunk_count / 2)
}
