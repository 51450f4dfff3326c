//! The steps of an update, and the estimate of whether it is cheaper than a new fit.

use rayon::prelude::*;

use super::neighborhoods::Neighborhood;
use super::rows::{ExtendedRows, NEW_ROW, WorkLimits};
use crate::engine::{PreparedIndex, with_index};
use crate::index::Index;
use crate::kernel::{Float, Norm};
use crate::mst::mutual_reachability::MutualReachability;
use crate::mst::sort::sort_by_weight;
use crate::mst::spanning_tree::{Edge, SpanningTree};
use crate::neighbors::{CoreCriterion, CoreNeighbors};
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;
use crate::util::union_find::UnionFind;

/// An update may scan the index from this fraction of its rows. A fit costs as much as scans from half of
/// them if the filters are equally effective. `benches/compare/insertion.py --shapes` sets both values.
const MAX_SCANNED_FRACTION: f64 = 0.16;
/// The same for the other norms, under which a fit has a float filter and a scan has none.
const MAX_UNFILTERED_SCANNED_FRACTION: f64 = 0.05;
/// A new row is expected to be within the core distances of as many rows as are within its own. A scan may
/// collect this many times more pairs, and [`EXTRA_PAIRS_PER_ROW`] for each row. More arise if new rows are
/// near most old ones, as the center of a high-dimensional Gaussian is.
const MAX_PAIR_FACTOR: f64 = 8.0;
const EXTRA_PAIRS_PER_ROW: f64 = 4.0;
/// With fewer rows, the fixed cost of an update is that of a fit.
const MIN_ROWS: usize = 256;

/// Returns the limits on the work of an update, or `None` if it is impossible or is expected to exceed them.
fn compute_limits(
    old_tree: &SpanningTree,
    prepared: &PreparedIndex,
    min_samples: usize,
    alpha: f64,
) -> Option<WorkLimits> {
    let norm = with_index!(&prepared.index, index => index.as_all_pairs()?.kernel.norm);
    let (old_count, row_count) = (old_tree.permutation.len(), prepared.index.permutation().len() as f64);
    if old_count < MIN_ROWS || alpha > 1.0 || old_tree.edges.last()?.weight.is_infinite() {
        return None;
    }
    let new_count = row_count - old_count as f64;
    let total_weight = prepared.weights.as_ref().map_or(row_count, |weights| weights.iter().sum());
    let reverse_pair_count = new_count * (min_samples as f64 * row_count / total_weight).max(1.0);
    let is_unlisted = |&slot: &usize| {
        old_tree.slot_core_distances[slot] > 0.0 && old_tree.core_neighbors.get_list(slot).is_empty()
    };
    let searched_count = (0..old_count).filter(is_unlisted).count() as f64 * reverse_pair_count / row_count;
    let max_fraction =
        if norm == Norm::SquaredL2 { MAX_SCANNED_FRACTION } else { MAX_UNFILTERED_SCANNED_FRACTION };
    // Each new row is scanned twice.
    let max_searched_count = max_fraction * row_count - 2.0 * new_count;
    (searched_count <= max_searched_count).then_some(WorkLimits {
        max_pairs: (EXTRA_PAIRS_PER_ROW * row_count + MAX_PAIR_FACTOR * reverse_pair_count) as usize,
        // By then the first scan is paid for, so a larger count is still cheaper than a fit.
        max_searched_rows: (2.0 * max_fraction * row_count) as usize,
    })
}

/// Returns the spanning tree of `prepared`, given `old_tree`, that of its first input rows under the same
/// distances, weights and parameters. Returns `None` if [`build_mst`](crate::mst::build_mst) is cheaper.
pub(crate) fn update_mst(
    old_tree: &SpanningTree,
    prepared: &PreparedIndex,
    min_samples: usize,
    alpha: f64,
    control: &Control,
) -> Result<Option<SpanningTree>> {
    let Some(limits) = compute_limits(old_tree, prepared, min_samples, alpha) else { return Ok(None) };
    let criterion = CoreCriterion { min_samples, weights: prepared.weights.as_deref() };
    let reachability = MutualReachability { conversion: prepared.conversion(), alpha };
    with_index!(&prepared.index, index => match map_slots(index, old_tree, criterion, reachability, control) {
        Some(rows) => rows.update_tree(prepared, limits),
        None => Ok(None),
    })
}

/// Relates the slots of `index` to those of `old_tree`. Returns `None` unless it is a brute-force index.
fn map_slots<'a, T: Float>(
    index: &'a Index<T>,
    old_tree: &'a SpanningTree,
    criterion: CoreCriterion<'a>,
    reachability: MutualReachability,
    control: &'a Control,
) -> Option<ExtendedRows<'a, T>> {
    let row_slots = old_tree.compute_row_slots();
    let old_slots: Vec<u32> =
        index.permutation.iter().map(|&row| *row_slots.get(row as usize).unwrap_or(&NEW_ROW)).collect();
    let (mut moved_slots, mut new_slots) = (vec![0; old_tree.permutation.len()], Vec::new());
    for (slot, &old_slot) in (0..).zip(&old_slots) {
        match old_slot {
            NEW_ROW => new_slots.push(slot),
            _ => moved_slots[old_slot as usize] = slot,
        }
    }
    let index = index.as_all_pairs()?;
    Some(ExtendedRows {
        index,
        old_tree,
        old_slots,
        moved_slots,
        new_slots,
        criterion,
        reachability,
        control,
    })
}

impl<T: Float> ExtendedRows<'_, T> {
    fn update_tree(&self, prepared: &PreparedIndex, limits: WorkLimits) -> Result<Option<SpanningTree>> {
        let Some(metric) = &prepared.metric else { return Ok(None) };
        let Some(mut neighborhoods) = self.find_neighborhoods(limits)? else { return Ok(None) };
        neighborhoods.sort_unstable_by_key(|neighborhood| neighborhood.slot);
        let core_rdists: Vec<T> = neighborhoods
            .par_iter_mut()
            .map(|neighborhood| neighborhood.select_core_rdist(self.criterion))
            .collect();
        let core_distances = self.merge_core_distances(&neighborhoods, &core_rdists);

        let mut edges = self.list_known_edges(&neighborhoods, &core_distances);
        let new_rows = neighborhoods.iter().zip(&core_rdists).filter(|entry| self.is_new_row(entry.0.slot));
        edges.extend(self.connect_new_rows(metric, &new_rows.map(|entry| *entry.1).collect::<Vec<_>>())?);
        let mut edges = self.select_tree_edges(edges)?;
        let Some(improving_edges) = self.find_improving_edges(&edges, &core_distances, limits)? else {
            return Ok(None);
        };
        edges.extend(improving_edges);
        Ok(Some(SpanningTree {
            edges: self.select_tree_edges(edges)?,
            permutation: prepared.index.permutation().to_vec(),
            slot_core_distances: core_distances,
            omitted: prepared.omitted.clone(),
            core_neighbors: self.merge_core_neighbors(&neighborhoods, &core_rdists),
        }))
    }

    /// Returns the old core distances, except for the slots of `neighborhoods`, which have `core_rdists`.
    fn merge_core_distances(&self, neighborhoods: &[Neighborhood<T>], core_rdists: &[T]) -> Vec<f64> {
        let get_old_core_distance = |&old_slot: &u32| {
            *self.old_tree.slot_core_distances.get(old_slot as usize).unwrap_or(&f64::INFINITY)
        };
        let mut core_distances: Vec<f64> = self.old_slots.iter().map(get_old_core_distance).collect();
        for (neighborhood, &rdist) in neighborhoods.iter().zip(core_rdists) {
            let distance = &mut core_distances[neighborhood.slot as usize];
            *distance = distance.min_of(self.reachability.conversion.rdist_to_dist(rdist));
        }
        core_distances
    }

    /// Returns the edges of the old tree and of `neighborhoods`.
    fn list_known_edges(&self, neighborhoods: &[Neighborhood<T>], core_distances: &[f64]) -> Vec<Edge> {
        // An old edge whose weight decreased is also in a neighborhood, and Kruskal's algorithm selects that
        // copy.
        let move_edge = |edge: &Edge| Edge {
            a: self.moved_slots[edge.a as usize],
            b: self.moved_slots[edge.b as usize],
            ..*edge
        };
        let mut edges: Vec<Edge> = self.old_tree.edges.iter().map(move_edge).collect();
        for &Neighborhood { slot: a, ref neighbors, .. } in neighborhoods {
            let create_edge = |&(rdist, b): &(T, u32)| Edge {
                a,
                b,
                weight: self.compute_weight(core_distances, [a, b], rdist),
            };
            edges.extend(neighbors.iter().map(create_edge));
        }
        edges
    }

    /// Returns the sorted minimum spanning tree of `edges`, by Kruskal's algorithm. They must connect the old
    /// rows, and the new rows. If they do not join the two, an edge of infinite weight does.
    fn select_tree_edges(&self, edges: Vec<Edge>) -> Result<Vec<Edge>> {
        let attach_row = |&b: &u32| Edge { a: self.moved_slots[0], b, weight: f64::INFINITY };
        let edges =
            sort_by_weight(edges, self.control)?.into_iter().chain(self.new_slots.first().map(attach_row));
        let (mut components, mut tree_edges) =
            (UnionFind::new(self.index.len()), Vec::with_capacity(self.index.len()));
        tree_edges.extend(edges.filter(|edge| components.union(edge.a, edge.b).is_some()));
        Ok(tree_edges)
    }

    /// Returns the old lists, except for the slots of the sorted `neighborhoods`, which have `core_rdists`.
    fn merge_core_neighbors(&self, neighborhoods: &[Neighborhood<T>], core_rdists: &[T]) -> CoreNeighbors {
        let max_length = CoreNeighbors::compute_max_length::<T>(self.index.kernel.dim);
        let mut lists = Csr::with_capacity(self.index.len(), self.old_tree.core_neighbors.0.value_count());
        let mut updates = neighborhoods.iter().zip(core_rdists).peekable();
        for slot in 0..self.index.len() as u32 {
            match updates.next_if(|update| update.0.slot == slot) {
                Some((neighborhood, &core_rdist)) => {
                    let neighbors = neighborhood.neighbors.iter().filter(|neighbor| neighbor.0 < core_rdist);
                    let is_kept = neighbors.clone().count() <= max_length;
                    lists.push_list(neighbors.filter(|_| is_kept).map(|neighbor| neighbor.1));
                }
                None => lists.push_list(self.iter_old_neighbors(slot)),
            }
        }
        lists.shrink_to_fit();
        CoreNeighbors(lists)
    }
}
