//! The parallel search for the neighbors of an index's own rows, and of external queries.

use rayon::prelude::*;

use super::nearest::search_batch;
use super::order::{Neighbor, NeighborOrder};
use super::queries::{ExternalQueries, SlotQueries, SparseQueries, WriteOutput};
use super::task::SearchTask;
use crate::index::{BruteForceIndex, CHUNK_ROWS, Index};
use crate::input::Entries;
use crate::kernel::{Block, Float, LANES, as_flat, mask_first_lanes, with_simd};
use crate::metric::DistanceConversion;
use crate::neighbors::candidates::RowCandidates;
use crate::util::control::Control;
use crate::util::error::Result;

const STAGE: &str = "neighbors";
/// The maximum number of external queries per task, which is the limit of a batch search.
const MAX_TASK_QUERIES: usize = CHUNK_ROWS;
/// Small batches of external queries are split into this many tasks per thread, for load balancing.
const TASKS_PER_THREAD: usize = 4;

/// Each query of an inverted index scans all rows, so small tasks amortize their buffers.
const SPARSE_TASK_QUERIES: usize = 2 * LANES;

/// A search for `k` neighbors that writes each list to an output of the caller's choice.
pub(crate) struct KnnSearch<'a, T> {
    order: NeighborOrder<'a, T>,
    first_slots: Vec<u32>,
    k: usize,
    control: &'a Control,
}

impl<'a, T: Float> KnnSearch<'a, T> {
    /// Takes one pass over `index`. `conversion` defines which reduced distances (rdists) tie.
    pub fn new(
        index: &'a Index<'a, T>,
        k: usize,
        conversion: DistanceConversion,
        control: &'a Control,
    ) -> Self {
        let order = NeighborOrder { index, conversion };
        Self { order, first_slots: index.find_first_slots(), k: k.min(index.len()), control }
    }

    /// Finds the neighbors of each slot, excluding the slot itself. `outputs` has one element per slot.
    pub fn search_self<O: Send>(&self, outputs: &mut [O], write_output: WriteOutput<T, O>) -> Result<()> {
        let (index, k, control) = (self.order.index, self.k, self.control);
        if k == 0 {
            return Ok(());
        }
        let candidates =
            index.as_all_pairs().map(|index| CertifiedLists::new(index, k + 1, control)).transpose()?;
        control.begin_stage(STAGE, index.leaf_count())?;
        let mut leaf_outputs: Vec<_> = outputs.chunks_mut(LANES).collect();
        index.par_search(None, &mut leaf_outputs, control, |searcher, leaf_outputs| {
            let slots = searcher.leaves.start * LANES..index.len().min(searcher.leaves.end * LANES);
            let mut queries = SlotQueries { index, k, first_slot: slots.start, leaf_outputs, write_output };
            let mut task = SearchTask::new(self.order, &self.first_slots, k + 1, &mut queries);
            let (mut slots, mut neighbors): (Vec<_>, _) =
                (slots.map(|slot| slot as u32).collect(), Vec::new());
            if let Some(candidates) = &candidates {
                slots.retain(|&slot| {
                    let threshold = candidates.read_list(slot as usize, self.order, &mut neighbors);
                    threshold.map(|threshold| task.add_list(slot, &mut neighbors, threshold)).is_none()
                });
            }
            task.finish(&slots, searcher);
        })?;
        control.check_cancelled()
    }

    /// Finds the neighbors for each `(query, output)` of `items`. `write_query` writes a query's transformed,
    /// finite coordinates.
    pub fn search_queries<O: Send>(
        &self,
        write_query: &(dyn Fn(u32, &mut [T]) + Sync),
        items: Vec<(u32, O)>,
        write_output: WriteOutput<T, O>,
    ) -> Result<()> {
        let (index, dim, control) = (self.order.index, self.order.index.dim(), self.control);
        control.begin_stage(STAGE, items.len())?;
        if self.k == 0 {
            return Ok(());
        }
        let mut items = self.sort_by_leaf(write_query, items)?;
        let task_size = items.len().div_ceil(TASKS_PER_THREAD * rayon::current_num_threads());
        let task_size = task_size.next_multiple_of(LANES).clamp(LANES, MAX_TASK_QUERIES);
        items.par_chunks_mut(task_size).try_for_each(|items| {
            let (mut rows, mut positions) =
                (vec![T::ZERO; items.len() * dim], Vec::from_iter(0..items.len() as u32));
            items.iter().zip(rows.chunks_mut(dim)).for_each(|(item, row)| write_query(item.1, row));
            let batch_lists = self.get_batch_index().map(|index| {
                search_batch(
                    index,
                    (&rows, &Vec::from_iter(items.iter().map(|item| item.0))),
                    self.k + 1,
                    control,
                )
            });
            let mut queries = ExternalQueries { dim, rows, selected_rows: Vec::new(), items, write_output };
            let mut task = SearchTask::new(self.order, &self.first_slots, self.k, &mut queries);
            if let Some(lists) = batch_lists {
                for (position, (mut neighbors, threshold)) in positions.drain(..).zip(lists) {
                    task.add_list(position, &mut neighbors, threshold);
                }
            }
            task.finish(&positions, &mut index.create_searcher(control));
            control.advance(items.len())
        })?;
        control.check_cancelled()
    }

    /// [`search_queries`](Self::search_queries) for an inverted index. `read_entries` writes a query's row.
    pub fn search_sparse_queries<O: Send>(
        &self,
        read_entries: &(dyn Fn(u32, &mut Entries) + Sync),
        mut items: Vec<(u32, O)>,
        write_output: WriteOutput<T, O>,
    ) -> Result<()> {
        self.control.begin_stage(STAGE, items.len())?;
        items.par_chunks_mut(SPARSE_TASK_QUERIES).filter(|_| self.k > 0).try_for_each(|items| {
            let positions = Vec::from_iter(0..items.len() as u32);
            SearchTask::new(
                self.order,
                &self.first_slots,
                self.k,
                &mut SparseQueries { read_entries, items, write_output },
            )
            .finish(&positions, &mut self.order.index.create_searcher(self.control));
            self.control.advance(positions.len())
        })?;
        self.control.check_cancelled()
    }

    fn get_batch_index(&self) -> Option<&BruteForceIndex<T>> {
        self.order.index.as_all_pairs().filter(|index| index.has_batch_search())
    }

    /// Prepends a nearby leaf to each of `items`, and sorts by it, so that consecutive queries visit the same rows.
    fn sort_by_leaf<O: Send>(
        &self,
        write_query: &(dyn Fn(u32, &mut [T]) + Sync),
        items: Vec<(u32, O)>,
    ) -> Result<Vec<(u32, u32, O)>> {
        let (index, dim) = (self.order.index, self.order.index.dim());
        let mut items: Vec<_> = items.into_par_iter().map(|(query, output)| (0, query, output)).collect();
        items.par_chunks_mut(MAX_TASK_QUERIES).try_for_each(|items| {
            let mut rows = vec![T::ZERO; items.len() * dim];
            items.iter().zip(rows.chunks_mut(dim)).for_each(|(item, row)| write_query(item.1, row));
            let leaves = match self.get_batch_index() {
                Some(index) => index.find_start_leaves(&rows),
                None => rows.chunks(dim).map(|row| index.find_start_leaf(row) as u32).collect(),
            };
            items.iter_mut().zip(leaves).for_each(|(item, leaf)| item.0 = leaf);
            self.control.check_cancelled()
        })?;
        items.par_sort_unstable_by_key(|item| item.0);
        Ok(items)
    }
}

/// The candidate lists of an all-pairs pass, and each slot's `k`-th smallest rdist if its list certifies it.
struct CertifiedLists<'a, T> {
    index: &'a BruteForceIndex<T>,
    candidates: RowCandidates,
    kth_rdists: Vec<Block<T>>,
}

impl<'a, T: Float> CertifiedLists<'a, T> {
    fn new(index: &'a BruteForceIndex<T>, k: usize, control: &Control) -> Result<Self> {
        let mut candidates = RowCandidates::new(index, k, control)?;
        let mut kth_rdists = vec![Block::splat(T::INFINITY); index.len().div_ceil(LANES)];
        candidates.refine_core_distances(
            index,
            &[k],
            None,
            &mut Vec::from_iter(kth_rdists.chunks_mut(1)),
            control,
        )?;
        Ok(Self { index, candidates, kth_rdists })
    }

    /// Returns a threshold with at least `k` rows at or below it, and replaces `neighbors` by the rows below
    /// it. Returns `None` if the list of `slot` is too short for that.
    fn read_list(&self, slot: usize, order: NeighborOrder<T>, neighbors: &mut Vec<Neighbor<T>>) -> Option<T> {
        let (index, candidates) = (self.index, &self.candidates);
        let kth_rdist = Some(as_flat(&self.kth_rdists)[slot]).filter(|&rdist| rdist < T::INFINITY)?;
        let threshold =
            order.find_tie_end(kth_rdist).min_of(index.bound_to_min_rdist(candidates.get_threshold(slot)));
        let entries =
            candidates.iter_list(slot).filter(|entry| index.bound_to_min_rdist(entry.0) < threshold);
        neighbors.clear();
        neighbors.extend(entries.map(|entry| (T::ZERO, entry.1)));
        with_simd!(simd => for batch in neighbors.chunks_mut(LANES) {
            let rdists = index.compute_rdists(simd, slot, mask_first_lanes(batch.len()), |lane| batch[lane].1 as usize);
            batch.iter_mut().zip(rdists.0).for_each(|(neighbor, rdist)| neighbor.0 = rdist);
        });
        neighbors.push((T::ZERO, slot as u32));
        neighbors.retain(|neighbor| neighbor.0 < threshold);
        Some(threshold)
    }
}
