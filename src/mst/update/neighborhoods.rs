//! The neighbors of the new rows, and of the old rows that have a new row within their core distance.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use super::rows::{ExtendedRows, NEW_ROW, WorkLimits};
use crate::index::ScanHandler;
use crate::kernel::{Float, LANES, mask_first_lanes, with_simd};
use crate::neighbors::CoreCriterion;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// A new row's initial threshold comes from the `min_samples` slots on each side of its own, within these
/// limits. They are mostly in its cell. A wider window costs more exact distances, and leaves fewer for the
/// scan.
const MIN_WINDOW_RADIUS: usize = 2 * LANES;
const MAX_WINDOW_RADIUS: usize = 16 * LANES;
/// A list that lowers its threshold does so whenever it has grown by half, and by at least this many entries.
const MIN_LIST_GROWTH: usize = 8;

/// Every row whose rdist to `slot` is below `threshold`, and maybe some at it. The core rdist is at most
/// `threshold`.
pub(super) struct Neighborhood<T> {
    pub slot: u32,
    pub threshold: T,
    pub neighbors: Vec<(T, u32)>,
}

impl<T: Float> Neighborhood<T> {
    /// Returns the core rdist. If the total weight of the neighbors is too small, it is not below the
    /// threshold.
    pub fn select_core_rdist(&mut self, criterion: CoreCriterion) -> T {
        self.threshold.min_of(criterion.select_kth_distance(&mut self.neighbors))
    }
}

/// Collects the neighborhood of one row, and the old rows that have it within their core distance.
struct NeighborHandler<'a, T> {
    neighborhood: Neighborhood<T>,
    criterion: CoreCriterion<'a>,
    /// The length at which the threshold is lowered to the core rdist of the neighbors so far.
    shrink_length: usize,
    /// Each slot's old core distance as a threshold. Empty if the query is an old row.
    core_thresholds: &'a [T],
    reverse_neighbors: Vec<(T, u32)>,
    reverse_pair_count: &'a AtomicUsize,
}

impl<T: Float> NeighborHandler<'_, T> {
    fn is_reverse_neighbor(&self, slot: u32, rdist: T) -> bool {
        self.core_thresholds.get(slot as usize).is_some_and(|&threshold| rdist < threshold)
    }
}

impl<T: Float> ScanHandler<T> for NeighborHandler<'_, T> {
    fn slot(&self) -> u32 {
        self.neighborhood.slot
    }

    fn compute_threshold(&self, _: usize) -> T {
        self.neighborhood.threshold
    }

    fn is_candidate(&self, slot: u32, min_rdist: T) -> bool {
        min_rdist < self.neighborhood.threshold || self.is_reverse_neighbor(slot, min_rdist)
    }

    fn add_pair(&mut self, slot: u32, rdist: T) -> bool {
        if self.is_reverse_neighbor(slot, rdist) {
            self.reverse_neighbors.push((rdist, slot));
            self.reverse_pair_count.fetch_add(1, Relaxed);
        }
        let list = &mut self.neighborhood;
        if rdist < list.threshold {
            list.neighbors.push((rdist, slot));
        }
        let is_full = list.neighbors.len() >= self.shrink_length;
        if is_full {
            list.threshold = list.select_core_rdist(self.criterion);
            // Rows at the threshold are not required, but their edges attach a row whose neighbors all tie.
            list.neighbors.retain(|neighbor| neighbor.0 <= list.threshold);
            self.shrink_length = list.neighbors.len() + MIN_LIST_GROWTH.max(list.neighbors.len() / 2);
        }
        is_full
    }
}

impl<T: Float> ExtendedRows<'_, T> {
    /// Returns the neighborhood of each new row, and that of each old row that has a new row within its core
    /// distance, up to that distance. Returns `None` if the work exceeds `limits`.
    pub fn find_neighborhoods(&self, limits: WorkLimits) -> Result<Option<Vec<Neighborhood<T>>>> {
        let compute_core_threshold = |&old_slot: &u32| match old_slot {
            NEW_ROW => T::ZERO,
            _ => self.find_threshold(self.old_tree.slot_core_distances[old_slot as usize], 1.0),
        };
        let core_thresholds: Vec<T> =
            self.old_slots.par_iter().with_min_len(TASK_ROWS).map(compute_core_threshold).collect();
        let pair_count = AtomicUsize::new(0);
        let create_handler = |slot, threshold, shrink_length, core_thresholds| NeighborHandler {
            neighborhood: Neighborhood { slot, threshold, neighbors: Vec::new() },
            criterion: self.criterion,
            shrink_length,
            core_thresholds,
            reverse_neighbors: Vec::new(),
            reverse_pair_count: &pair_count,
        };
        let mut new_rows: Vec<_> = (self.new_slots.par_iter())
            .map(|&slot| {
                create_handler(
                    slot,
                    self.bound_core_rdist(slot).next_up(),
                    MIN_LIST_GROWTH,
                    &core_thresholds[..],
                )
            })
            .collect();
        let has_too_many_pairs = || pair_count.load(Relaxed) > limits.max_pairs;
        self.scan_neighbors(&mut new_rows, &core_thresholds, &has_too_many_pairs)?;
        if has_too_many_pairs() {
            return Ok(None);
        }

        let (mut listed_rows, unlisted_rows): (Vec<_>, Vec<_>) =
            group_reverse_pairs(&new_rows, &core_thresholds)
                .into_iter()
                .partition(|neighborhood| self.iter_old_neighbors(neighborhood.slot).len() > 0);
        if unlisted_rows.len() > limits.max_searched_rows {
            return Ok(None);
        }
        listed_rows.par_iter_mut().for_each(|neighborhood| self.add_old_neighbors(neighborhood));
        // Their thresholds stay, because the weight of any edge within the old core distance may have
        // decreased.
        let mut searched_rows: Vec<_> = unlisted_rows
            .iter()
            .map(|row| create_handler(row.slot, row.threshold, usize::MAX, &[]))
            .collect();
        self.scan_neighbors(&mut searched_rows, &[], &|| false)?;
        listed_rows.extend(new_rows.into_iter().chain(searched_rows).map(|handler| handler.neighborhood));
        Ok(Some(listed_rows))
    }

    fn scan_neighbors(
        &self,
        handlers: &mut [NeighborHandler<T>],
        core_thresholds: &[T],
        is_done: &(dyn Fn() -> bool + Sync),
    ) -> Result<()> {
        let handlers = handlers.iter_mut().map(|handler| handler as &mut dyn ScanHandler<T>).collect();
        self.index.scan_pairs("core distances", handlers, core_thresholds, is_done, self.control)
    }

    /// Returns an upper bound on the core rdist of `slot`, from the adjacent slots.
    fn bound_core_rdist(&self, slot: u32) -> T {
        let radius = self.criterion.min_samples.clamp(MIN_WINDOW_RADIUS, MAX_WINDOW_RADIUS);
        let end = self.index.len().min(slot as usize + radius);
        let window: Vec<u32> = ((slot as usize).saturating_sub(radius) as u32..end as u32).collect();
        self.criterion.select_kth_distance(&mut self.compute_neighbors(slot, &window))
    }

    /// Adds the known old rows that are below the threshold to `neighborhood`.
    fn add_old_neighbors(&self, neighborhood: &mut Neighborhood<T>) {
        let Neighborhood { slot, threshold, ref mut neighbors } = *neighborhood;
        let old_neighbors = self.compute_neighbors(slot, &self.iter_old_neighbors(slot).collect::<Vec<_>>());
        neighbors.extend(old_neighbors.into_iter().filter(|neighbor| neighbor.0 < threshold));
    }

    /// Pairs each of `other_slots` with its rdist to `slot`.
    fn compute_neighbors(&self, slot: u32, other_slots: &[u32]) -> Vec<(T, u32)> {
        let mut neighbors = Vec::with_capacity(other_slots.len());
        with_simd!(simd => for batch in other_slots.chunks(LANES) {
            let mask = mask_first_lanes(batch.len());
            let rdists = self.index.compute_rdists(simd, slot as usize, mask, |lane| batch[lane] as usize);
            neighbors.extend(rdists.into_iter().zip(batch.iter().copied()));
        });
        neighbors
    }
}

/// Returns, in slot order, a neighborhood of only the new rows for each old row that has some.
fn group_reverse_pairs<T: Float>(
    new_rows: &[NeighborHandler<T>],
    core_thresholds: &[T],
) -> Vec<Neighborhood<T>> {
    let mut pairs = Vec::new();
    for handler in new_rows {
        pairs.extend(handler.reverse_neighbors.iter().map(|&(rdist, slot)| (slot, (rdist, handler.slot()))));
    }
    pairs.par_sort_by_key(|pair| pair.0);
    let create_neighborhood = |group: &[(u32, (T, u32))]| Neighborhood {
        slot: group[0].0,
        threshold: core_thresholds[group[0].0 as usize],
        neighbors: group.iter().map(|pair| pair.1).collect(),
    };
    pairs.chunk_by(|a, b| a.0 == b.0).map(create_neighborhood).collect()
}
