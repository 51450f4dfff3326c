//! The entry points: from a prepared index to its minimum spanning tree.

use rayon::prelude::*;

use super::approximate::find_approximate_edges;
use super::index_edges::IndexEdges;
use super::mutual_reachability::MutualReachability;
use super::prim::find_prim_edges;
use super::sort::sort_by_weight;
use super::spanning_tree::{Edge, SpanningTree};
use crate::engine::{Algorithm, PreparedIndex, SearchOptions, with_index};
use crate::index::Index;
use crate::kernel::{Float, as_flat};
use crate::neighbors::{CoreCriterion, CoreDistances, CoreNeighbors};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// Computes the core distances and the minimum spanning tree of mutual reachability, with the engine
/// that `prepared` was built for. The edges are sorted, and all values are in the metric's units.
pub(crate) fn build_mst(
    prepared: &PreparedIndex,
    min_samples: usize,
    alpha: f64,
    search_options: &SearchOptions,
) -> Result<SpanningTree> {
    let (control, weights) = (&search_options.control, prepared.weights.as_deref());
    let builder = MstBuilder::new(prepared, alpha, control);
    with_index!(&prepared.index, index => match index.as_all_pairs() {
        Some(brute_index) if prepared.algorithm == Algorithm::NnDescent && index.len() > 1 => {
            let (criterion, descent) = (CoreCriterion { min_samples, weights }, search_options.descent);
            let (edges, core_distances) =
                find_approximate_edges(index, brute_index, criterion, descent, builder.reachability, control)?;
            builder.assemble_tree(index, edges, &core_distances)
        }
        _ => builder.build_exact(index, CoreDistances::compute(index, min_samples, weights, control)?),
    })
}

/// Builds an exact tree for each of `min_samples_values`, which must be ascending, from one neighbor search.
pub(crate) fn build_mst_for_each_k(
    prepared: &PreparedIndex,
    min_samples_values: &[usize],
    alpha: f64,
    control: &Control,
) -> Result<Vec<SpanningTree>> {
    let builder = MstBuilder::new(prepared, alpha, control);
    let descending_values: Vec<usize> = min_samples_values.iter().rev().copied().collect();
    with_index!(&prepared.index, index => {
        CoreDistances::compute_for_each_k(index, &descending_values, prepared.weights.as_deref(), control)?
            .rev()
            .map(|core_distances| builder.build_exact(index, core_distances))
            .collect()
    })
}

/// Converts edge weights to the metric's units, and sorts the edges by them.
pub(crate) fn finalize_edges(
    mut edges: Vec<Edge>,
    reachability: MutualReachability,
    control: &Control,
) -> Result<Vec<Edge>> {
    /// Weights are copied to a contiguous buffer of this length, so that the conversion vectorizes.
    const BATCH_SIZE: usize = 64;
    edges.par_chunks_mut(BATCH_SIZE).with_min_len(TASK_ROWS / BATCH_SIZE).for_each(|batch| {
        let mut weights = [0.0; BATCH_SIZE];
        weights.iter_mut().zip(&*batch).for_each(|(weight, edge)| *weight = edge.weight);
        reachability.convert_to_distances(&mut weights[..batch.len()]);
        batch.iter_mut().zip(weights).for_each(|(edge, distance)| edge.weight = distance);
    });
    sort_by_weight(edges, control)
}

/// The steps that follow the core distances.
struct MstBuilder<'a> {
    prepared: &'a PreparedIndex<'a>,
    reachability: MutualReachability,
    control: &'a Control,
}

impl<'a> MstBuilder<'a> {
    fn new(prepared: &'a PreparedIndex<'a>, alpha: f64, control: &'a Control) -> Self {
        Self {
            prepared,
            reachability: MutualReachability { conversion: prepared.conversion(), alpha },
            control,
        }
    }

    fn build_exact<T: Float>(
        &self,
        index: &Index<T>,
        mut core_distances: CoreDistances<T>,
    ) -> Result<SpanningTree> {
        let Self { prepared, reachability, control } = *self;
        let core_neighbors = CoreNeighbors::from_candidates(index, &core_distances);
        // Moving the candidates out frees them before the sort allocates.
        let edges = match (std::mem::take(&mut core_distances.candidates), &core_distances.rdists) {
            _ if index.len() < 2 => Vec::new(),
            (_, rdists) if prepared.algorithm == Algorithm::Prim => {
                find_prim_edges(index, as_flat(rdists), reachability, control)?
            }
            (candidates, rdists) => {
                IndexEdges::new(index, rdists, candidates, reachability, control).find_mst_edges()?
            }
        };
        Ok(SpanningTree { core_neighbors, ..self.assemble_tree(index, edges, &core_distances)? })
    }

    fn assemble_tree<T: Float>(
        &self,
        index: &Index<T>,
        edges: Vec<Edge>,
        core_distances: &CoreDistances<T>,
    ) -> Result<SpanningTree> {
        Ok(SpanningTree {
            edges: finalize_edges(edges, self.reachability, self.control)?,
            slot_core_distances: core_distances.to_distances(index, self.reachability.conversion),
            permutation: index.permutation.clone(),
            omitted: self.prepared.omitted.clone(),
            core_neighbors: CoreNeighbors::default(),
        })
    }
}
