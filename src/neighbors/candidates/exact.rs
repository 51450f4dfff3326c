//! Candidate lists of an inverted index: each row's nearest rows by lower bound, with their exact rdists.
//!
//! As for a brute-force index, a list's *threshold* is a lower bound for every row that the list omits.

use std::ops::Range;

use crate::index::{BoundHandler, Index, InvertedIndex, LeafBounds, SparseQuery};
use crate::kernel::{Block, Float, LANES, iter_lanes};
use crate::neighbors::criterion::CoreCriterion;
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;

/// The range of a stored list's length, at 12 bytes per entry. Longer lists certify more edges of the
/// spanning tree, and cost more to collect and to refine.
const MIN_LIST_LENGTH: usize = 32;
const MAX_LIST_LENGTH: usize = 40;
/// The total length of the lists of one scan. More queries share each tile while it is in the cache, and
/// their lists compete with it.
const BATCH_ENTRIES: usize = 256 * MIN_LIST_LENGTH;
/// This many nonzero values of a query count as one entry, which bounds the memory of a batch of long rows.
const QUERY_VALUES_PER_ENTRY: usize = 2;

/// The candidate lists of the rows of one leaf.
#[derive(Clone, Default)]
pub(crate) struct ExactCandidates {
    /// In ascending order of rdist. The rdist is split, so that an entry needs no padding.
    lists: Csr<([u32; 2], u32)>,
    pub thresholds: [f64; LANES],
}

impl ExactCandidates {
    /// Searches from every row, and returns the lists by leaf. Writes a row's core rdists to
    /// `core_rdists[leaf][k index]` if its list certifies them. `min_samples_values` must be descending.
    pub fn collect_lists<T: Float>(
        (index, inverted): (&Index<T>, &InvertedIndex),
        min_samples_values: &[usize],
        weights: Option<&[f64]>,
        core_rdists: &mut [&mut [Block<T>]],
        control: &Control,
    ) -> Result<Vec<Self>> {
        // The additional rows let a list certify a core distance at which several rows tie.
        let length = min_samples_values[0].saturating_add(min_samples_values[0] / 4 + 8);
        let length = length.max(MIN_LIST_LENGTH).min(index.len());
        let entry_count = length.max(inverted.metric.mean_entry_count / QUERY_VALUES_PER_ENTRY).max(1);
        let batch_leaves = (BATCH_ENTRIES / (entry_count * LANES)).max(1);
        let task_lists = index.par_search(None, core_rdists, control, |searcher, core_rdists| {
            let mut search = ListSearch::new(inverted, length);
            let mut lists = Vec::with_capacity(core_rdists.len());
            for (first_leaf, core_rdists) in
                searcher.leaves.clone().step_by(batch_leaves).zip(core_rdists.chunks_mut(batch_leaves))
            {
                let slots = first_leaf * LANES..index.len().min((first_leaf + core_rdists.len()) * LANES);
                search.find_lists(slots, control, &mut |position, nearest, threshold| {
                    let get_core_rdist =
                        |min_samples| CoreCriterion { min_samples, weights }.get_kth_distance(nearest);
                    if get_core_rdist(min_samples_values[0]) <= threshold {
                        for (block, &min_samples) in
                            core_rdists[position / LANES].iter_mut().zip(min_samples_values)
                        {
                            block[position % LANES] = T::from_f64(get_core_rdist(min_samples));
                        }
                    }
                    if position % LANES == 0 {
                        let entry_count = LANES * length.min(MAX_LIST_LENGTH);
                        lists.push(Self {
                            lists: Csr::with_capacity(LANES, entry_count),
                            thresholds: [0.0; LANES],
                        });
                    }
                    lists
                        .last_mut()
                        .into_iter()
                        .for_each(|leaf: &mut Self| leaf.push_list(nearest, threshold));
                });
            }
            lists
        })?;
        control.check_cancelled().map(|()| task_lists.into_iter().flatten().collect())
    }

    /// Stores the start of the sorted list `nearest`, which omits no row below `threshold`.
    fn push_list(&mut self, nearest: &[(f64, u32)], threshold: f64) {
        self.thresholds[self.lists.len()] =
            nearest.get(MAX_LIST_LENGTH).map_or(threshold, |entry| entry.0.min(threshold));
        self.lists.push_list(
            nearest.iter().take(MAX_LIST_LENGTH).map(|&(rdist, slot)| (bytemuck::cast(rdist), slot)),
        );
    }

    /// Yields the `(rdist, slot)` entries of the row in `lane`, nearest first. They can include the row itself.
    #[inline]
    pub fn iter_list(&self, lane: usize) -> impl Iterator<Item = (f64, u32)> {
        self.lists[lane].iter().map(|&(rdist, slot)| (bytemuck::cast(rdist), slot))
    }
}

/// Receives a row's position in its batch, its sorted `(rdist, slot)` list, and the list's threshold.
type ListVisitor<'a> = &'a mut dyn FnMut(usize, &[(f64, u32)], f64);

/// Keeps the `length` rows of smallest lower bound for each query of a batch. Its buffers are reused.
struct ListSearch<'a> {
    index: &'a InvertedIndex,
    length: usize,
    /// The bits of each bound, which is never negative, with its slot and whether it is exact.
    lists: Vec<Vec<(u64, u32, bool)>>,
    thresholds: Vec<f64>,
    queries: Vec<SparseQuery>,
}

impl<'a> ListSearch<'a> {
    fn new(index: &'a InvertedIndex, length: usize) -> Self {
        Self { index, length, lists: Vec::new(), thresholds: Vec::new(), queries: Vec::new() }
    }

    /// Calls `visit_list` for each of `slots`, in order. After cancellation the lists are incomplete.
    fn find_lists(&mut self, slots: Range<usize>, control: &Control, visit_list: ListVisitor) {
        // A duplicate has the list of the previous slot.
        let (index, mut queries, mut nearest) = (self.index, std::mem::take(&mut self.queries), Vec::new());
        let is_query = |&slot: &usize| slot == slots.start || !index.is_duplicate(slot);
        let query_slots: Vec<u32> = slots.clone().filter(is_query).map(|slot| slot as u32).collect();
        index.set_queries(&query_slots, &mut queries);
        self.lists.resize_with(queries.len(), Vec::new);
        self.thresholds = vec![f64::INFINITY; queries.len()];
        index.scan(&queries, self, control);
        let end_slots = query_slots[1..].iter().map(|&slot| slot as usize).chain([slots.end]);
        for (lane, (query, end_slot)) in queries.iter().zip(end_slots).enumerate() {
            self.shrink_list(lane);
            nearest.clear();
            nearest.extend(self.lists[lane].drain(..).map(|(bound, slot, is_exact)| match is_exact {
                true => (f64::from_bits(bound), slot),
                false => (index.compute_rdist(query, slot as usize), slot),
            }));
            nearest.sort_unstable_by_key(|entry| entry.0.to_bits());
            for slot in query_slots[lane] as usize..end_slot {
                visit_list(slot - slots.start, &nearest, self.thresholds[lane]);
            }
        }
        self.queries = queries;
    }

    fn shrink_list(&mut self, lane: usize) {
        let list = &mut self.lists[lane];
        if list.len() > self.length {
            self.thresholds[lane] =
                f64::from_bits(list.select_nth_unstable_by_key(self.length, |entry| entry.0).1.0);
            list.truncate(self.length);
        }
    }
}

impl BoundHandler for ListSearch<'_> {
    fn get_threshold(&self, lane: usize) -> f64 {
        self.thresholds[lane]
    }

    fn add_bounds(
        &mut self,
        lane: usize,
        &LeafBounds { leaf, hit_mask, exact_mask, ref bounds }: &LeafBounds,
    ) {
        for offset in iter_lanes(hit_mask) {
            self.lists[lane].push((
                bounds[offset].to_bits(),
                (leaf * LANES + offset) as u32,
                exact_mask >> offset & 1 == 1,
            ));
        }
        if self.lists[lane].len() >= 2 * self.length {
            self.shrink_list(lane);
        }
    }
}
