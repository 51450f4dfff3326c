//! The source of Borůvka's minimum edges when the neighbor lists and the shards are on workers.

use std::ops::Range;

use super::edge_search::RoundInput;
use crate::metric::DistanceConversion;
use crate::mst::boruvka::{EdgeSource, Round};
use crate::mst::{Edge, MutualReachability};
use crate::util::error::Result;

/// The rows of a component that search other chunks before the rest. More cost searches with a loose bound, and
/// fewer may all be nearest to their own component.
const FIRST_PASS_ROWS: usize = 8;

/// For each row, its minimum listed edge to another component, and a lower bound on its unlisted edges.
#[derive(Default)]
pub(crate) struct RowMinEdges {
    pub neighbor_ids: Vec<u32>,
    /// Infinite for a row that has no such edge.
    pub weights: Vec<f64>,
    pub lower_bounds: Vec<f64>,
}

impl RowMinEdges {
    /// Appends the result for `row_id`, from the `radius` and the `entries` of its neighbor list.
    pub fn push_row(
        &mut self,
        row_id: usize,
        radius: f64,
        entries: impl Iterator<Item = (f64, u32)>,
        RoundInput { core_rdists, components, reachability }: RoundInput,
    ) {
        let (mut min_weight, mut min_neighbor_id) = (f64::INFINITY, 0);
        for (rdist, neighbor_id) in entries.filter(|entry| components[entry.1 as usize] != components[row_id])
        {
            let weight = reachability
                .compute_weight(rdist, core_rdists[row_id].max(core_rdists[neighbor_id as usize]));
            if weight < min_weight {
                (min_weight, min_neighbor_id) = (weight, neighbor_id);
            }
        }
        self.weights.push(min_weight);
        self.neighbor_ids.push(min_neighbor_id);
        self.lower_bounds.push(reachability.compute_weight(radius, core_rdists[row_id]));
    }
}

/// The rows of one chunk whose lists do not certify their minimum edges.
pub(crate) struct EdgeRequest {
    pub chunk: usize,
    /// In ascending order.
    pub row_ids: Vec<u32>,
    /// For each row, the weight that an edge must be below.
    pub upper_bounds: Vec<f64>,
    /// For each row, the rdist that such an edge must be below.
    pub max_rdists: Vec<f64>,
    /// The chunks that may contain the other end of such an edge: either only `chunk`, or only others.
    pub target_chunks: Vec<usize>,
}

/// The owners of the shards and their neighbor lists.
pub(crate) trait Workers {
    /// Starts a round with these `components`, and scans the lists of all rows.
    fn find_listed_edges(&mut self, components: &[u32]) -> Result<RowMinEdges>;

    /// Returns edges that include each component's minimum among the requested edges.
    fn find_min_edges(&mut self, requests: &[EdgeRequest]) -> Result<Vec<Edge>>;
}

/// How the rows are divided into chunks, and the results of the neighbor search.
#[derive(Clone, Copy)]
pub(crate) struct ChunkLayout<'a> {
    /// The input row of each row id.
    pub permutation: &'a [u32],
    /// The first row id of each chunk, followed by the number of rows.
    pub offsets: &'a [u32],
    /// A square matrix with a lower bound on the rdists between each pair of chunks.
    pub min_rdists: &'a [f64],
    /// Indexed by row id.
    pub core_rdists: &'a [f64],
    /// For each row id, a lower bound on its rdists to the rows of all other chunks.
    pub cross_rdists: &'a [f64],
    pub conversion: DistanceConversion,
}

pub(super) struct RemoteEdges<'a> {
    pub layout: ChunkLayout<'a>,
    pub workers: &'a mut dyn Workers,
    pub reachability: MutualReachability,
}

impl EdgeSource for RemoteEdges<'_> {
    fn find_edges(&mut self, round: &Round) -> Result<Vec<Vec<Edge>>> {
        let ChunkLayout { core_rdists, cross_rdists, .. } = self.layout;
        let (row_count, reachability) = (core_rdists.len(), self.reachability);
        // The bounds are fetched in every round, because a recomputed list may have a different radius.
        let listed = self.workers.find_listed_edges(&round.components.as_flattened()[..row_count])?;
        let listed_edges =
            (0..).zip(listed.neighbor_ids).zip(listed.weights).map(|((a, b), weight)| Edge { a, b, weight });
        // The lists are scanned again in the next round, so only edges that lower a bound are stored.
        let lowers_bound = |edge: &Edge| {
            [edge.a, edge.b].iter().any(|&end| edge.weight < round.upper_bound(round.component(end)))
        };
        let mut edge_lists =
            vec![listed_edges.filter(|edge| lowers_bound(edge) && round.relax_edge(*edge)).collect()];

        // A chunk holds nearby rows and its searches move no data, so they run first and tighten the bounds.
        edge_lists.push(self.search_chunks(round, true, &|row_id| listed.lower_bounds[row_id])?);
        let get_cross_bound = |row_id: usize| {
            listed.lower_bounds[row_id]
                .max(reachability.compute_weight(cross_rdists[row_id], core_rdists[row_id]))
        };
        // A few rows of each component search first, because their edges exclude most of its other rows. A small
        // bound predicts a short edge, unless it is within the row's list and so probably to its own component.
        let mut candidates: Vec<_> = (0..row_count)
            .map(|row_id| (row_id, round.component(row_id as u32), get_cross_bound(row_id)))
            .filter(|&(_, component, bound)| bound < round.upper_bound(component))
            .map(|(row_id, component, bound)| {
                (component, bound == listed.lower_bounds[row_id], bound.to_bits(), row_id)
            })
            .collect();
        candidates.sort_unstable();
        let mut is_first_row = vec![false; row_count];
        for rows in candidates.chunk_by(|a, b| a.0 == b.0) {
            rows.iter().take(FIRST_PASS_ROWS).for_each(|row| is_first_row[row.3] = true);
        }
        for is_first_pass in [true, false] {
            let get_bound = |row_id: usize| {
                if is_first_row[row_id] == is_first_pass { get_cross_bound(row_id) } else { f64::INFINITY }
            };
            edge_lists.push(self.search_chunks(round, false, &get_bound)?);
        }
        Ok(edge_lists)
    }
}

impl RemoteEdges<'_> {
    /// Searches from each row whose `get_lower_bound` is below its component's upper bound, either in its own
    /// chunk or in the others. Relaxes and returns the edges.
    fn search_chunks(
        &mut self,
        round: &Round,
        is_internal: bool,
        get_lower_bound: &dyn Fn(usize) -> f64,
    ) -> Result<Vec<Edge>> {
        let ChunkLayout { offsets, min_rdists, core_rdists, .. } = self.layout;
        let chunks: Vec<_> = offsets.windows(2).map(|range| range[0]..range[1]).collect();
        let summarize_chunk = |row_ids: &Range<u32>| {
            let core_rdists = &core_rdists[row_ids.start as usize..row_ids.end as usize];
            (
                find_common_component(round, row_ids.clone()),
                core_rdists.iter().copied().fold(f64::INFINITY, f64::min),
            )
        };
        let summaries: Vec<(Option<u32>, f64)> = chunks.iter().map(summarize_chunk).collect();
        let mut requests = Vec::new();
        for (chunk, (chunk_rows, min_rdists)) in
            chunks.iter().zip(min_rdists.chunks(chunks.len())).enumerate()
        {
            let (row_ids, upper_bounds): (Vec<u32>, Vec<f64>) = (chunk_rows.clone())
                .map(|row_id| (row_id, round.upper_bound(round.component(row_id))))
                .filter(|&(row_id, upper_bound)| get_lower_bound(row_id as usize) < upper_bound)
                .unzip();
            let max_bound = upper_bounds.iter().copied().fold(0.0, f64::max);
            let query_component = find_common_component(round, row_ids.iter().copied());
            let may_improve = |&target: &usize| {
                let (target_component, min_core_rdist) = summaries[target];
                (target == chunk) == is_internal
                    && self.reachability.compute_weight(min_rdists[target], min_core_rdist) < max_bound
                    && (query_component.is_none() || query_component != target_component)
            };
            let target_chunks: Vec<usize> = (0..chunks.len()).filter(may_improve).collect();
            if !target_chunks.is_empty() {
                let max_rdists = upper_bounds
                    .iter()
                    .map(|&bound| self.reachability.weight_to_thresholds(bound).0)
                    .collect();
                requests.push(EdgeRequest { chunk, row_ids, upper_bounds, max_rdists, target_chunks });
            }
        }
        let mut edges =
            if requests.is_empty() { Vec::new() } else { self.workers.find_min_edges(&requests)? };
        edges.retain(|&edge| round.relax_edge(edge));
        Ok(edges)
    }
}

/// Returns the component that contains all of `row_ids`, if there is one.
fn find_common_component(round: &Round, row_ids: impl Iterator<Item = u32>) -> Option<u32> {
    let mut components = row_ids.map(|row_id| round.component(row_id));
    let first = components.next()?;
    components.all(|component| component == first).then_some(first)
}
