//! One pass over the pairs between some rows of the index and all of its rows, with a threshold on each side.

use rayon::prelude::*;

use super::cascade::FilterCascade;
use super::storage::BruteForceIndex;
use super::tile::{CHUNK_LEAVES, CHUNK_ROWS, ChunkValues, MicroTilePosition, iter_micro_tiles, iter_rows};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, as_flat, as_flat_mut, iter_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// The queries of a micro-tile, of which a task has a whole number.
const PANEL_QUERIES: usize = 2 * LANES;
/// More queries per task read the codes of the index less often; fewer balance the threads.
const MAX_TASK_QUERIES: usize = 4 * PANEL_QUERIES;
const TASKS_PER_THREAD: usize = 2;

/// Receives the pairs of one query of a scan.
pub(crate) trait ScanHandler<T>: Send {
    /// The slot of the query.
    fn slot(&self) -> u32;

    /// Returns the query's threshold for the rows of `chunk`. It may decrease during the scan.
    fn compute_threshold(&self, chunk: usize) -> T;

    /// Whether the pair with `slot`, whose rdist is at least `min_rdist`, is worth refining.
    fn is_candidate(&self, slot: u32, min_rdist: T) -> bool;

    /// Receives a refined pair, and returns whether the query's threshold may have changed.
    fn add_pair(&mut self, slot: u32, rdist: T) -> bool;
}

/// The queries of one task.
struct ScanTask<'a, 'b, T> {
    handlers: &'a mut [&'b mut dyn ScanHandler<T>],
    slots: Vec<usize>,
    thresholds: ChunkValues,
    cascade: FilterCascade<2>,
}

impl<T: Float> BruteForceIndex<T> {
    /// Passes each handler every candidate whose rdist is below the query's threshold or below the row's
    /// element of `slot_thresholds`, including the query's own row. It may pass other pairs too. The handlers
    /// should be in slot order. The scan ends early once `is_done`.
    pub fn scan_pairs(
        &self,
        stage: &'static str,
        mut handlers: Vec<&mut dyn ScanHandler<T>>,
        slot_thresholds: &[T],
        is_done: &(dyn Fn() -> bool + Sync),
        control: &Control,
    ) -> Result<()> {
        let mut slot_bounds = vec![Block::splat(0.0); self.len().div_ceil(LANES)];
        for (bound, &rdist) in as_flat_mut(&mut slot_bounds).iter_mut().zip(slot_thresholds) {
            *bound = self.rdist_to_threshold(rdist);
        }
        let task_size = (handlers.len() / (TASKS_PER_THREAD * rayon::current_num_threads()))
            .next_multiple_of(PANEL_QUERIES)
            .clamp(PANEL_QUERIES, MAX_TASK_QUERIES);
        let chunk_count = self.chunk_count();
        control.begin_stage(stage, handlers.len().div_ceil(task_size) * chunk_count)?;
        handlers.par_chunks_mut(task_size).with_max_len(1).try_for_each(|handlers| {
            let slots: Vec<usize> = handlers.iter().map(|handler| handler.slot() as usize).collect();
            let (thresholds, mut cascade) = (ChunkValues::default(), FilterCascade::default());
            cascade.set_indexed_queries(self, slots.iter().copied());
            // The queries' own chunks come first, because they lower the thresholds most.
            let first_chunk = slots[0] / CHUNK_ROWS;
            let mut task = ScanTask { handlers, slots, thresholds, cascade };
            (first_chunk..chunk_count).chain(0..first_chunk).take_while(|_| !is_done()).try_for_each(
                |chunk| {
                    self.scan_chunk(&mut task, chunk, &slot_bounds[chunk * CHUNK_LEAVES..]);
                    control.advance(1).and_then(|()| control.check_cancelled())
                },
            )
        })
    }

    /// `slot_bounds` are the thresholds of the chunk's rows, in bound units.
    fn scan_chunk(&self, task: &mut ScanTask<T>, chunk: usize, slot_bounds: &[Block<f32>]) {
        for (threshold, handler) in as_flat_mut(&mut task.thresholds).iter_mut().zip(&*task.handlers) {
            *threshold = self.rdist_to_threshold(handler.compute_threshold(chunk));
        }
        with_simd!(simd => for position in iter_micro_tiles(task.slots.len(), self.chunk_slots(chunk), false) {
            let tile = position.with_thresholds(&task.thresholds, slot_bounds);
            for row in iter_rows(task.cascade.filter_tile(simd, self, &tile)) {
                let slot_bound = as_flat(slot_bounds)[(position.slots.start + row) % CHUNK_ROWS];
                self.refine_row(simd, task, (&position, row), slot_bound);
            }
        });
    }

    /// Refines the candidates of one row of the last micro-tile, and passes them to their handlers.
    #[inline(always)]
    fn refine_row<S: Simd>(
        &self,
        simd: S,
        task: &mut ScanTask<T>,
        (position, row): (&MicroTilePosition, usize),
        slot_bound: f32,
    ) {
        let slot = position.slots.start + row;
        let leaves = (position.first_query_leaf..).zip(task.cascade.candidates[row]);
        for (leaf, mut mask) in leaves.filter(|&(_, mask)| mask != 0) {
            let thresholds =
                Vector16::load(simd, &task.thresholds[leaf]).max(Vector16::splat(simd, slot_bound));
            if self.has_int8_filter() {
                let bounds = task.cascade.compute_bounds(simd, self, (position.slots.start, row), leaf)[0];
                mask &= bounds.lt(thresholds);
                let bounds = bounds.to_block();
                for lane in iter_lanes(mask) {
                    let min_rdist = self.bound_to_min_rdist(bounds[lane]);
                    let is_candidate =
                        task.handlers[leaf * LANES + lane].is_candidate(slot as u32, min_rdist);
                    mask ^= Mask::from(!is_candidate) << lane;
                }
            }
            let rdists = self.compute_rdists(simd, slot, mask, |lane| task.slots[leaf * LANES + lane]);
            mask &= Vector16::load(simd, &self.rdists_to_bounds(&rdists)).lt(thresholds);
            for lane in iter_lanes(mask) {
                let handler = &mut task.handlers[leaf * LANES + lane];
                if handler.add_pair(slot as u32, rdists[lane]) {
                    task.thresholds[leaf][lane] =
                        self.rdist_to_threshold(handler.compute_threshold(slot / CHUNK_ROWS));
                }
            }
        }
    }
}
