//! An approximate spanning tree: Borůvka's algorithm on an NN-descent graph, followed by searches over
//! all rows that join the graph's components.

use rayon::prelude::*;

use super::boruvka::{FixedEdges, Forest};
use super::index_edges::IndexEdges;
use super::min_edge::{ComponentReferences, EdgeQuery};
use super::mutual_reachability::MutualReachability;
use super::spanning_tree::Edge;
use crate::index::{BruteForceIndex, Index};
use crate::kernel::{Float, LANES, as_flat};
use crate::neighbors::{ApproximateKnnGraph, CoreCriterion, CoreDistances, Descent, MAX_NEIGHBORS};
use crate::util::control::Control;
use crate::util::error::Result;

/// Components are joined exactly if that takes at most this many multiplications, about a second's work.
/// Beyond it, joining distant high-dimensional clusters exactly would cost as much as `brute`.
const MAX_EXACT_WORK: f64 = 1e12;
/// Components are also joined exactly if at most one row in this many is outside the largest.
const EXACT_ROW_RATIO: usize = 32;
/// The default neighbor count grows by at most this factor. Each doubling repeats the NN-descent.
const MAX_NEIGHBOR_GROWTH: usize = 4;
/// A sampled search uses about one row in this many as a query. More queries find shorter edges.
const ROWS_PER_SAMPLE: usize = 256;
/// The rows whose graph edges form one parallel batch.
const ROWS_PER_BATCH: usize = 1024;

/// Returns the unsorted edges of an approximate MST, and the approximate core distances.
pub(super) fn find_approximate_edges<T: Float>(
    index: &Index<T>,
    brute_index: &BruteForceIndex<T>,
    criterion: CoreCriterion,
    descent: Descent,
    reachability: MutualReachability,
    control: &Control,
) -> Result<(Vec<Edge>, CoreDistances<T>)> {
    let mut neighbor_count = descent.resolve_neighbor_count(criterion.min_samples)?;
    let max_neighbor_count =
        descent.neighbors.unwrap_or(MAX_NEIGHBORS.min(MAX_NEIGHBOR_GROWTH * neighbor_count));
    let (mut forest, core_distances) = loop {
        let graph = ApproximateKnnGraph::new(brute_index, neighbor_count, control)?;
        let core_distances = CoreDistances::from_graph(index, &graph, criterion, control)?;
        let forest = build_graph_forest(
            &graph,
            &as_flat(&core_distances.rdists)[..index.len()],
            reachability,
            control,
        )?;
        // Components that average only a few times `neighbor_count` rows indicate that the lists are too short.
        let is_fragmented = forest.component_count() > 8 + index.len() / (4 * neighbor_count);
        if !is_fragmented || neighbor_count >= max_neighbor_count {
            break (forest, core_distances);
        }
        neighbor_count = MAX_NEIGHBORS.min(2 * neighbor_count);
    };
    while !is_exact_join_affordable(index, &forest) {
        let component_count = forest.component_count();
        let references =
            ComponentReferences::new(index, forest.components(), &core_distances.rdists, reachability);
        let edges = find_sampled_edges(index, &references, component_count, control)?;
        forest.run_rounds(&mut FixedEdges(vec![edges]), control)?;
        if forest.component_count() == component_count {
            break;
        }
    }
    forest.run_rounds(
        &mut IndexEdges::new(index, &core_distances.rdists, Default::default(), reachability, control),
        control,
    )?;
    Ok((forest.into_spanning_tree(), core_distances))
}

/// Builds the minimum spanning forest of `graph` under mutual reachability.
fn build_graph_forest<T: Float>(
    graph: &ApproximateKnnGraph<T>,
    core_rdists: &[T],
    reachability: MutualReachability,
    control: &Control,
) -> Result<Forest> {
    let row_count = core_rdists.len();
    let iter_edges = |slot: usize| {
        graph.iter_neighbors(slot).map(move |neighbor| {
            let core_rdist = core_rdists[slot].max_of(core_rdists[neighbor.slot as usize]);
            Edge {
                a: slot as u32,
                b: neighbor.slot,
                weight: reachability.compute_weight(neighbor.rdist, core_rdist),
            }
        })
    };
    let collect_batch = |first_slot: usize| {
        (first_slot..row_count.min(first_slot + ROWS_PER_BATCH)).flat_map(iter_edges).collect()
    };
    let batches = (0..row_count).into_par_iter().step_by(ROWS_PER_BATCH).map(collect_batch).collect();
    let mut forest =
        Forest::new((0..row_count as u32).map(|slot| Edge { a: slot, b: slot, weight: 0.0 }).collect());
    forest.run_rounds(&mut FixedEdges(batches), control)?;
    Ok(forest)
}

/// Whether every row outside the largest component can afford to search.
fn is_exact_join_affordable<T: Float>(index: &Index<T>, forest: &Forest) -> bool {
    let mut sizes = vec![0; forest.component_count()];
    forest.components().as_flattened()[..index.len()]
        .iter()
        .for_each(|&component| sizes[component as usize] += 1);
    let query_count = index.len() - sizes.iter().max().unwrap_or(&0);
    query_count <= index.len() / EXACT_ROW_RATIO
        || query_count as f64 * (index.len() * index.dim()) as f64 <= MAX_EXACT_WORK
}

/// Finds edges between components by exact searches from a few rows of each. The densest rows search
/// first. Then the far ends of the best edges search back, twice, which moves both ends toward the
/// closest pair of the two components.
fn find_sampled_edges<T: Float>(
    index: &Index<T>,
    references: &ComponentReferences<T>,
    component_count: usize,
    control: &Control,
) -> Result<Vec<Edge>> {
    let (components, core_rdists) = (references.components.as_flattened(), as_flat(references.core_rdists));
    let select_queries = |mut edges: Vec<Edge>, sample_size: usize| {
        edges.par_sort_unstable_by_key(|edge| (components[edge.a as usize], edge.weight.to_bits(), edge.a));
        let groups =
            edges.chunk_by(|left, right| components[left.a as usize] == components[right.a as usize]);
        let mut slots: Vec<u32> =
            groups.flat_map(|edges| edges.iter().take(sample_size).map(|edge| edge.b)).collect();
        slots.sort_unstable();
        slots.dedup();
        slots
    };
    let search_batch = |slots: &[u32]| {
        let mut searcher = index.create_searcher(control);
        searcher.set_queries(slots.iter().copied());
        let queries = slots.iter().map(|&id| EdgeQuery {
            id,
            component: components[id as usize],
            core_rdist: core_rdists[id as usize],
            upper_bound: f64::INFINITY,
        });
        let edges = references.find_min_edges(&mut searcher, queries);
        control.advance(slots.len()).map(|()| edges)
    };
    let slots = (0..index.len() as u32).zip(core_rdists);
    let mut latest_edges: Vec<Edge> =
        slots.map(|(slot, &rdist)| Edge { a: slot, b: slot, weight: rdist.into() }).collect();
    let (mut edges, sample_size) =
        (Vec::new(), (index.len() / (ROWS_PER_SAMPLE * component_count)).clamp(1, LANES));
    for divisor in [1, 2, 4] {
        let slots = select_queries(latest_edges, sample_size.div_ceil(divisor));
        control.begin_stage("joining components", slots.len())?;
        let batches = slots.par_chunks(LANES).map(search_batch).collect::<Result<Vec<_>>>()?;
        latest_edges = batches.into_iter().flatten().flatten().collect();
        edges.extend(&latest_edges);
    }
    Ok(edges)
}
