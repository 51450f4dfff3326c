//! A sparse graph that contains every edge that can determine the ordering. It is built in parallel.
//!
//! The reachability of `q` from `p` is `p`'s core distance if `q` is within it, and otherwise their
//! distance. Call an edge of the second kind a *long edge*. If the ordering uses a long edge of length
//! `d`, no path of mutual reachabilities below `d` connects its endpoints: that path would contain a
//! smaller seed. So `d` is at most the weight at which the endpoints merge in the HDBSCAN hierarchy, and
//! range searches from the smaller component of each merge find all such edges. A row is in the smaller
//! component at most log n times.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::context::OpticsContext;
use super::duplicates::find_representatives;
use crate::index::{RangeQuery, RangeSearch, Ranks, Searcher};
use crate::kernel::{Float, LANES};
use crate::mst::{Edge, MergeTree};
use crate::util::csr::Csr;
use crate::util::error::{Result, check_allocation};

/// The longest neighbor list of a low-dimensional row. It bounds memory for any `min_samples`, at the
/// cost of a serial range search during the ordering for each row that has more neighbors.
const MAX_NEIGHBOR_COUNT: usize = 64;
/// The most long edges stored per range search. Only massive ties exceed it, and their source rows
/// also fall back to the serial range search.
const MAX_LONG_EDGE_COUNT: usize = 32;

/// Outgoing edges, indexed by source slot.
pub(super) struct CandidateGraph {
    /// The slots within the source's core distance.
    pub neighbors: Csr<u32>,
    /// Target slots and distances.
    pub long_edges: Csr<(u32, f64)>,
    /// The radius of the range search that finds the edges that were not stored, or 0 if all were.
    pub search_radii: Vec<f64>,
}

/// Returns the capacity of a neighbor list. For high-dimensional rows a serial search is expensive,
/// and a longer list is small compared with the row itself.
pub(super) fn get_max_neighbor_count(dim: usize) -> usize {
    MAX_NEIGHBOR_COUNT.max(2 * dim)
}

impl CandidateGraph {
    /// `mst_edges` is the minimum spanning tree of mutual reachability, in ascending order of weight.
    pub fn new<T: Float>(
        context: OpticsContext<T>,
        mst_edges: Vec<Edge>,
        min_samples: usize,
    ) -> Result<Self> {
        let builder = CandidateGraphBuilder::new(context, mst_edges);
        let (neighbors, long_edges) = (builder.find_neighbors(min_samples)?, builder.find_long_edges()?);
        let search_radii = builder.search_radii.into_iter().map(|bits| f64::from_bits(bits.into_inner()));
        Ok(Self { neighbors, long_edges, search_radii: search_radii.collect() })
    }

    /// Returns the radius within which `slot` has edges that were not stored, if it has any.
    pub fn get_search_radius(&self, slot: u32) -> Option<f64> {
        Some(self.search_radii[slot as usize]).filter(|&radius| radius > 0.0)
    }
}

struct CandidateGraphBuilder<'a, T> {
    context: OpticsContext<'a, T>,
    tree: MergeTree,
    /// See [`find_representatives`].
    representatives: Vec<u32>,
    /// The ranks in `tree` of the representatives. Searches skip the other slots.
    ranks: Ranks,
    /// The bits of [`CandidateGraph::search_radii`].
    search_radii: Vec<AtomicU64>,
}

impl<'a, T: Float> CandidateGraphBuilder<'a, T> {
    fn new(context: OpticsContext<'a, T>, mst_edges: Vec<Edge>) -> Self {
        let (index, tree) = (context.index, MergeTree::new(&mst_edges));
        let representatives = find_representatives(context, &tree, &mst_edges);
        drop(mst_edges);
        let ranks =
            Ranks::new(index, |slot| (representatives[slot] == slot as u32).then(|| tree.nodes[slot].rank));
        let search_radii = representatives.iter().map(|_| AtomicU64::new(0)).collect();
        Self { context, tree, representatives, ranks, search_radii }
    }

    /// Returns the slots that one parallel task queries.
    fn get_task_slots(&self, searcher: &Searcher<T>) -> Range<u32> {
        let end = self.representatives.len().min(searcher.leaves.end * LANES);
        (searcher.leaves.start * LANES) as u32..end as u32
    }

    /// Makes `slot` search at least `radius` during the ordering.
    fn extend_search_radius(&self, slot: u32, radius: f64) {
        // A radius of 0 stands for no search, but distinct rows can be at distance 0.
        let radius = radius.max(0.0_f64.next_up());
        // Non-negative floats have the same order as their bit patterns.
        if self.search_radii[slot as usize].load(Relaxed) < radius.to_bits() {
            self.search_radii[slot as usize].fetch_max(radius.to_bits(), Relaxed);
        }
    }

    /// Returns an error if the system cannot provide one list per slot with `value_bytes` in total.
    fn check_csr_memory(&self, value_bytes: usize) -> Result<()> {
        let row_count = self.representatives.len();
        check_allocation(value_bytes + row_count * size_of::<usize>(), || {
            format!("ordering {row_count} rows")
        })
    }

    /// Lists, for each slot, the representatives within its core distance.
    fn find_neighbors(&self, min_samples: usize) -> Result<Csr<u32>> {
        let OpticsContext { index, control, .. } = self.context;
        control.begin_stage("neighborhoods", index.leaf_count())?;
        let task_lists =
            index.par_search(None, &mut vec![(); index.leaf_count()], control, |searcher, _| {
                self.search_neighbors(searcher, min_samples)
            })?;
        // Ties can make the lists longer than the estimate that the fit has checked.
        self.check_csr_memory(task_lists.iter().map(Csr::value_count).sum::<usize>() * size_of::<u32>())?;
        Ok(Csr::concat(task_lists))
    }

    /// Returns the neighbor lists of one task's slots. A list that would overflow is left empty.
    fn search_neighbors(&self, searcher: &mut Searcher<T>, min_samples: usize) -> Csr<u32> {
        let OpticsContext { index, conversion, core_distances, max_eps, .. } = self.context;
        let (slots, max_count) = (self.get_task_slots(searcher), get_max_neighbor_count(index.dim()));
        let mut queries = Vec::new();
        for (slot, &radius) in slots.clone().zip(&core_distances[slots.start as usize..]) {
            if self.representatives[slot as usize] != slot || radius > max_eps {
                continue;
            } else if min_samples > max_count {
                self.extend_search_radius(slot, radius);
            } else {
                queries.push(RangeQuery {
                    slot,
                    threshold: conversion.radius_to_threshold(radius),
                    window: Ranks::ALL,
                });
            }
        }
        let mut lists = Csr::with_capacity(slots.len(), queries.len() * min_samples);
        let mut range_search = RangeSearch::new(max_count);
        for batch in queries.chunks(LANES) {
            for (&RangeQuery { slot, .. }, hits) in
                batch.iter().zip(range_search.run_queries(searcher, &self.ranks, batch))
            {
                if hits.len() > max_count {
                    self.extend_search_radius(slot, core_distances[slot as usize]);
                } else {
                    lists.pad_lists((slot - slots.start) as usize);
                    lists.push_list(hits.iter().map(|hit| hit.0));
                }
            }
        }
        lists.pad_lists(slots.len());
        lists
    }

    /// Lists, for each slot, its long edges and the zero-length edges to its duplicates.
    fn find_long_edges(&self) -> Result<Csr<(u32, f64)>> {
        let OpticsContext { index, control, .. } = self.context;
        control.begin_stage("long edges", index.leaf_count())?;
        let task_edges =
            index.par_search(None, &mut vec![(); index.leaf_count()], control, |searcher, _| {
                self.search_ancestors(searcher)
            })?;
        self.check_csr_memory(task_edges.iter().map(Vec::len).sum::<usize>() * size_of::<(u32, f64)>())?;
        Ok(Csr::group_by_index(index.len(), || {
            task_edges.iter().flatten().map(|edge| (edge.a as usize, (edge.b, edge.weight)))
        }))
    }

    /// Returns the long edges that one task's slots find. Each slot follows its path to the root of the
    /// merge tree, and at each merge searches the other component within the merge's weight.
    fn search_ancestors(&self, searcher: &mut Searcher<T>) -> Vec<Edge> {
        let OpticsContext { conversion, max_eps, .. } = self.context;
        // Each cursor is a query slot and its current ancestor.
        let (mut edges, mut cursors) = (Vec::new(), Vec::new());
        for slot in self.get_task_slots(searcher) {
            match self.representatives[slot as usize] {
                source if source == slot => cursors.push((slot, self.tree.find_root(slot, 0.0))),
                source => edges.push(Edge { a: source, b: slot, weight: 0.0 }),
            }
        }
        let (mut range_search, mut queries) = (RangeSearch::new(usize::MAX), Vec::new());
        while !cursors.is_empty() {
            cursors.retain(|&(_, ancestor)| self.tree.nodes[ancestor as usize].parent != ancestor);
            for batch in cursors.chunks_mut(LANES) {
                queries.clear();
                for (slot, ancestor) in batch {
                    let node = self.tree.nodes[*ancestor as usize];
                    let threshold = conversion.radius_to_threshold(node.edge_weight.min_of(max_eps));
                    let window = self.tree.get_sibling_ranks(*ancestor);
                    queries.push(RangeQuery { slot: *slot, threshold, window });
                    *ancestor = node.parent;
                }
                for (query, hits) in
                    queries.iter().zip(range_search.run_queries(searcher, &self.ranks, &queries))
                {
                    if !hits.is_empty() {
                        self.add_long_edges(query.slot, hits, &mut edges);
                    }
                }
            }
        }
        edges
    }

    /// Appends the long edges, in both directions, between `slot` and its `hits` (slots and rdists).
    /// Incoming edges are dropped if the best incoming edge dominates them.
    fn add_long_edges(&self, slot: u32, hits: &[(u32, T)], edges: &mut Vec<Edge>) {
        let OpticsContext { conversion, core_distances, .. } = self.context;
        let (start, mut best_incoming) = (edges.len(), (f64::INFINITY, slot));
        for &(other, rdist) in hits {
            let (distance, other_core_distance) =
                (conversion.rdist_to_dist(rdist), core_distances[other as usize]);
            if distance > core_distances[slot as usize] {
                edges.push(Edge { a: slot, b: other, weight: distance });
            }
            if distance > other_core_distance && !self.is_dominated(other, distance, best_incoming) {
                edges.push(Edge { a: other, b: slot, weight: distance });
            }
            if distance.max_of(other_core_distance) < best_incoming.0 {
                best_incoming = (distance.max_of(other_core_distance), other);
            }
        }
        edges
            .extract_if(start.., |edge| {
                edge.a != slot && self.is_dominated(edge.a, edge.weight, best_incoming)
            })
            .for_each(drop);
        if edges.len() - start > MAX_LONG_EDGE_COUNT {
            edges.drain(start..).for_each(|edge| self.extend_search_radius(edge.a, edge.weight));
        }
    }

    /// Whether the edge of length `distance` from `source` can never be used, because `best_source` reaches
    /// the same target with a smaller reachability. That holds if the two sources are connected below
    /// `distance`: the ordering then processes `best_source` before it uses an edge that long.
    #[inline]
    fn is_dominated(&self, source: u32, distance: f64, (best_reachability, best_source): (f64, u32)) -> bool {
        let max_weight = distance.next_down();
        best_reachability < distance
            && self.tree.find_root(source, max_weight) == self.tree.find_root(best_source, max_weight)
    }
}
