//! An approximate k-nearest-neighbor graph by NN-descent: a neighbor of a neighbor is likely to be near.
//!
//! Each row updates only its own list, from a snapshot of the others, and entries are totally ordered.
//! So the graph depends on the seed and the rows, but not on the thread count.

use rayon::prelude::*;

use super::criterion::CoreCriterion;
use crate::index::{BruteForceIndex, BruteForceQueries, ResultHandler};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, iter_lanes, with_simd};
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation, check_parameter};

/// The maximum length of a neighbor list. It bounds `min_samples`, and the memory.
pub(crate) const MAX_NEIGHBORS: usize = 512;
/// The minimum default length of a neighbor list. Shorter lists are faster, but miss more MST edges.
const MIN_DEFAULT_NEIGHBORS: usize = 24;
/// The minimum number of coarse quantizer cells that initialize a row's list.
const MIN_PROBES: usize = 6;
/// The minimum over all rows together. A small input can afford more cells, and a missed edge matters more in it.
const MIN_TOTAL_PROBES: usize = 1 << 17;
/// A row's sample has this many of its neighbors, and about as many reverse neighbors. An iteration's
/// cost is quadratic in it.
const SAMPLE_SIZE: usize = 12;
/// The descent has converged when an iteration changes fewer than one entry in this many.
const CONVERGENCE_RATIO: usize = 500;
const MAX_ITERATIONS: usize = 16;
/// Consecutive rows share candidates, which stay in cache within a task.
const ROWS_PER_TASK: usize = 512;
/// The size of the hash table of evaluated pairs. A collision only costs a repeated distance computation.
const VISITED_TABLE_SIZE: usize = 1 << 12;
/// The slot of an unused entry.
const EMPTY_SLOT: u32 = u32::MAX;

/// The options of the approximate engine, [`Algorithm::NnDescent`](crate::Algorithm::NnDescent).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descent {
    /// The same seed and rows produce the same result on any number of threads.
    pub seed: u64,
    /// The length of each row's neighbor list, from `min_samples` to 512. With `None` it starts slightly
    /// above `min_samples`, and grows while the graph has many small components.
    pub neighbors: Option<usize>,
}

impl Descent {
    /// Validates the options against `min_samples`, and returns the initial length of the neighbor lists.
    pub(crate) fn resolve_neighbor_count(self, min_samples: usize) -> Result<usize> {
        let rule =
            format_args!("at most {MAX_NEIGHBORS} for nn_descent (the exact algorithms have no maximum)");
        check_parameter(min_samples <= MAX_NEIGHBORS, "min_samples", rule, min_samples)?;
        let default_count = (min_samples + min_samples / 4 + 8).clamp(MIN_DEFAULT_NEIGHBORS, MAX_NEIGHBORS);
        let count = self.neighbors.unwrap_or(default_count);
        let rule = format_args!("from min_samples ({min_samples}) to {MAX_NEIGHBORS}");
        check_parameter((min_samples..=MAX_NEIGHBORS).contains(&count), "n_neighbors", rule, count)?;
        Ok(count)
    }
}

/// An entry of a neighbor list.
#[derive(Clone, Copy)]
pub(crate) struct Neighbor<T> {
    pub rdist: T,
    pub slot: u32,
    /// Whether the last iteration inserted it, so that its own neighbors have not been evaluated yet.
    is_new: bool,
}

/// For each slot, the nearest other slots that were found, in ascending order of rdist.
pub(crate) struct ApproximateKnnGraph<T> {
    neighbor_count: usize,
    entries: Vec<Neighbor<T>>,
}

impl<T: Float> ApproximateKnnGraph<T> {
    /// Initializes the lists from each row's nearest cells, then iterates until they converge.
    pub fn new(index: &BruteForceIndex<T>, neighbor_count: usize, control: &Control) -> Result<Self> {
        let entry_count = index.len() * neighbor_count;
        check_allocation(entry_count * size_of::<Neighbor<T>>(), || {
            format!("nn_descent with n_neighbors={neighbor_count}")
        })?;
        control.begin_stage("initial neighbors", index.len())?;
        let empty_entry = Neighbor { rdist: T::INFINITY, slot: EMPTY_SLOT, is_new: false };
        let mut graph = Self { neighbor_count, entries: vec![empty_entry; entry_count] };
        let probe_count = MIN_PROBES.max(neighbor_count / 4).max(MIN_TOTAL_PROBES / index.len());
        let leaves = graph.entries.par_chunks_mut(LANES * neighbor_count).enumerate();
        leaves.try_for_each_init(BruteForceQueries::default, |queries, (leaf, lists)| {
            let slots: Vec<u32> =
                (0..lists.len() / neighbor_count).map(|lane| (leaf * LANES + lane) as u32).collect();
            let mut thresholds = Block::splat(T::ZERO);
            thresholds[..slots.len()].fill(T::INFINITY);
            index.set_queries(&slots, queries);
            index.search_nearest_cells(
                queries,
                probe_count,
                &mut NeighborListHandler { query_leaf: leaf, neighbor_count, lists, thresholds },
            );
            control.advance(slots.len())
        })?;
        for _ in 0..MAX_ITERATIONS {
            if graph.run_iteration(index, control)? * CONVERGENCE_RATIO < entry_count {
                break;
            }
        }
        Ok(graph)
    }

    pub fn iter_neighbors(&self, slot: usize) -> impl Iterator<Item = &Neighbor<T>> {
        self.entries[slot * self.neighbor_count..][..self.neighbor_count]
            .iter()
            .take_while(|neighbor| neighbor.slot != EMPTY_SLOT)
    }

    /// Writes each slot's core rdist, which is infinite if its neighbors weigh too little.
    pub(super) fn write_core_rdists(&self, criterion: CoreCriterion, core_rdists: &mut [T]) {
        let slots = core_rdists.par_iter_mut().enumerate().with_min_len(ROWS_PER_TASK);
        slots.for_each_init(Vec::new, |nearest, (slot, core_rdist)| {
            nearest.clear();
            nearest.push((T::ZERO, slot as u32));
            nearest.extend(self.iter_neighbors(slot).map(|neighbor| (neighbor.rdist, neighbor.slot)));
            *core_rdist = criterion.get_kth_distance(nearest);
        });
    }

    /// Evaluates the sampled neighbors of each row's sampled neighbors. Returns the number of new entries.
    fn run_iteration(&mut self, index: &BruteForceIndex<T>, control: &Control) -> Result<usize> {
        control.begin_stage("refining neighbors", index.len())?;
        let (samples, neighbor_count) = (self.sample_neighbors(control)?, self.neighbor_count);
        let update_lists = |(task, lists): (usize, &mut [Neighbor<T>])| {
            let (mut visited, mut candidates) = (vec![(EMPTY_SLOT, 0); VISITED_TABLE_SIZE], Vec::new());
            for (slot, list) in ((task * ROWS_PER_TASK) as u32..).zip(lists.chunks_mut(neighbor_count)) {
                // Returns whether this is the first visit of `other` from `slot`.
                let mut mark_visited = |other: u32| {
                    std::mem::replace(&mut visited[other as usize % VISITED_TABLE_SIZE], (slot, other))
                        != (slot, other)
                };
                mark_visited(slot);
                for neighbor in &mut *list {
                    neighbor.is_new = false;
                    mark_visited(neighbor.slot);
                }
                candidates.clear();
                for &(neighbor, is_new) in samples[slot as usize].as_slice() {
                    // A path of two old edges was evaluated in an earlier iteration.
                    let second_hops = samples[neighbor as usize]
                        .as_slice()
                        .iter()
                        .filter(|hop| is_new || hop.1)
                        .map(|hop| hop.0);
                    candidates.extend(
                        second_hops.chain(is_new.then_some(neighbor)).filter(|&other| mark_visited(other)),
                    );
                }
                with_simd!(simd => for &candidate in candidates.iter().filter(|&&candidate| candidate != slot) {
                    insert_neighbor(list, index.compute_rdist(simd, slot, candidate), candidate);
                });
            }
            control
                .advance(lists.len() / neighbor_count)
                .map(|()| lists.iter().filter(|neighbor| neighbor.is_new).count())
        };
        self.entries.par_chunks_mut(ROWS_PER_TASK * neighbor_count).enumerate().map(update_lists).sum()
    }

    /// Samples each row's nearest neighbors, and the reverse neighbors in whose lists it ranks best.
    fn sample_neighbors(&self, control: &Control) -> Result<Vec<NeighborSample>> {
        let sample_forward = |slot: usize| {
            let mut sample = NeighborSample::default();
            self.iter_neighbors(slot)
                .take(SAMPLE_SIZE)
                .for_each(|neighbor| sample.insert(neighbor.slot, neighbor.is_new));
            sample
        };
        let mut samples: Vec<_> =
            (0..self.entries.len() / self.neighbor_count).into_par_iter().map(sample_forward).collect();
        for rank in 0..self.neighbor_count.min(2 * SAMPLE_SIZE) {
            for (slot, neighbor) in (0..).zip(self.entries.iter().skip(rank).step_by(self.neighbor_count)) {
                if let Some(sample) = samples.get_mut(neighbor.slot as usize) {
                    sample.insert(slot, neighbor.is_new);
                }
            }
            control.check_cancelled()?;
        }
        Ok(samples)
    }
}

/// A bounded set of a row's neighbors and reverse neighbors, as `(slot, is_new)`.
#[derive(Default)]
struct NeighborSample {
    length: usize,
    entries: [(u32, bool); 2 * SAMPLE_SIZE],
}

impl NeighborSample {
    fn as_slice(&self) -> &[(u32, bool)] {
        &self.entries[..self.length]
    }

    /// Does nothing if the set is full or already contains `slot`.
    fn insert(&mut self, slot: u32, is_new: bool) {
        if self.length < self.entries.len() && self.as_slice().iter().all(|entry| entry.0 != slot) {
            self.entries[self.length] = (slot, is_new);
            self.length += 1;
        }
    }
}

/// Inserts `slot` into the sorted `list` if it is absent and nearer than the last entry, which is dropped.
#[inline(always)]
fn insert_neighbor<T: Float>(list: &mut [Neighbor<T>], rdist: T, slot: u32) {
    if rdist < list[list.len() - 1].rdist {
        let position = list.partition_point(|neighbor| (neighbor.rdist, neighbor.slot) < (rdist, slot));
        if list[position].slot != slot {
            list.copy_within(position..list.len() - 1, position + 1);
            list[position] = Neighbor { rdist, slot, is_new: true };
        }
    }
}

/// Fills the initial neighbor lists of the rows of one leaf.
struct NeighborListHandler<'a, T> {
    query_leaf: usize,
    neighbor_count: usize,
    lists: &'a mut [Neighbor<T>],
    thresholds: Block<T>,
}

impl<T: Float> ResultHandler<T> for NeighborListHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    /// A row is not its own neighbor.
    #[inline(always)]
    fn filter_references<S: Simd>(&self, _: S, lane: usize, leaf: usize) -> Mask {
        if leaf == self.query_leaf { !(1 << lane) } else { !0 }
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, _: S, lane: usize, leaf: usize, hits: Mask, rdists: Vector16<T, S>) {
        let (list, rdists) =
            (&mut self.lists[lane * self.neighbor_count..][..self.neighbor_count], rdists.to_block());
        iter_lanes(hits).for_each(|hit| insert_neighbor(list, rdists[hit], (leaf * LANES + hit) as u32));
        self.thresholds[lane] = list[self.neighbor_count - 1].rdist;
    }
}
