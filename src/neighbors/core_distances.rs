//! The core distance of every row of an index.

use std::sync::Arc;

use rayon::prelude::*;

use super::candidates::{CandidateLists, ExactCandidates, LeafCandidates, RowCandidates};
use super::criterion::CoreCriterion;
use super::nn_descent::ApproximateKnnGraph;
use super::top_k::TopK;
use crate::index::Index;
use crate::kernel::{Block, Float, LANES, as_flat_mut, iter_lanes, par_fill};
use crate::metric::DistanceConversion;
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::{Result, check_allocation};
use crate::util::parallel::TASK_ROWS;

/// The maximum length of a leaf's candidate list, so that memory does not grow with `min_samples`.
/// These lists only speed up the spanning tree: truncating one costs time, never exactness.
const MAX_CANDIDATE_LEAVES: usize = 96;

/// Core distances as reduced distances (rdists), with the candidate lists that their search produced.
pub(crate) struct CoreDistances<T> {
    /// By leaf. Empty slots, and rows with too few neighbors, have infinity.
    pub rdists: Vec<Block<T>>,
    pub candidates: Arc<CandidateLists>,
}

impl<T: Float> CoreDistances<T> {
    /// Computes the exact core distances. `weights` is indexed by slot.
    pub fn compute(
        index: &Index<T>,
        min_samples: usize,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<Self> {
        Self::compute_interleaved(index, &[min_samples], weights, control)
    }

    /// Yields the core distances for each of `min_samples_values`, which must be descending, from one search.
    pub fn compute_for_each_k(
        index: &Index<T>,
        min_samples_values: &[usize],
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<impl DoubleEndedIterator<Item = Self> + use<T>> {
        let k_count = min_samples_values.len();
        check_allocation(index.len() * k_count * size_of::<T>(), || {
            format!("core distances for {k_count} values of min_samples")
        })?;
        let interleaved = Self::compute_interleaved(index, min_samples_values, weights, control)?;
        Ok((0..k_count).map(move |k_index| Self {
            rdists: interleaved.rdists.chunks(k_count).map(|blocks| blocks[k_index]).collect(),
            candidates: Arc::clone(&interleaved.candidates),
        }))
    }

    /// In the result, each leaf has one consecutive block of `rdists` for each of `min_samples_values`.
    fn compute_interleaved(
        index: &Index<T>,
        min_samples_values: &[usize],
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<Self> {
        control.begin_stage("core distances", index.leaf_count())?;
        let mut rdists = par_fill(Block::splat(T::INFINITY), index.leaf_count() * min_samples_values.len());
        // For values above the total weight, every core distance stays infinite.
        let total_weight = weights.map_or(index.len() as f64, |weights| weights.iter().sum());
        let skipped_count =
            min_samples_values.partition_point(|&min_samples| total_weight < min_samples as f64);
        let mut by_leaf: Vec<_> =
            rdists.chunks_mut(min_samples_values.len()).map(|blocks| &mut blocks[skipped_count..]).collect();
        let min_samples_values = &min_samples_values[skipped_count..];
        let candidates = if min_samples_values.is_empty() {
            CandidateLists::None
        } else if let Some(brute_index) = index.as_all_pairs() {
            let mut candidates = RowCandidates::new(brute_index, min_samples_values[0], control)?;
            candidates.refine_core_distances(
                brute_index,
                min_samples_values,
                weights,
                &mut by_leaf,
                control,
            )?;
            search_missing(index, min_samples_values, weights, &mut by_leaf, control)?;
            CandidateLists::ByRow(candidates)
        } else if let Some(inverted) = index.as_inverted() {
            let candidates = ExactCandidates::collect_lists(
                (index, inverted),
                min_samples_values,
                weights,
                &mut by_leaf,
                control,
            )?;
            search_missing(index, min_samples_values, weights, &mut by_leaf, control)?;
            CandidateLists::Exact(candidates)
        } else {
            let candidates = search_all(index, min_samples_values, weights, &mut by_leaf, control)?;
            index.as_bounding_tree().map_or(CandidateLists::None, |_| CandidateLists::ByLeaf(candidates))
        };
        Ok(Self { rdists, candidates: Arc::new(candidates) })
    }

    /// Reads approximate core distances from `graph`. Rows whose neighbors weigh too little get an exact search.
    pub fn from_graph(
        index: &Index<T>,
        graph: &ApproximateKnnGraph<T>,
        criterion: CoreCriterion,
        control: &Control,
    ) -> Result<Self> {
        let mut rdists = vec![Block::splat(T::INFINITY); index.leaf_count()];
        graph.write_core_rdists(criterion, &mut as_flat_mut(&mut rdists)[..index.len()]);
        let mut by_leaf: Vec<_> = rdists.chunks_mut(1).collect();
        search_missing(index, &[criterion.min_samples], criterion.weights, &mut by_leaf, control)?;
        Ok(Self { rdists, candidates: Arc::default() })
    }

    /// Returns the core distance of each slot, in the metric's units.
    pub fn to_distances(&self, index: &Index<T>, conversion: DistanceConversion) -> Vec<f64> {
        let convert_leaf = |rdists: &Block<T>| {
            let mut distances = rdists.map(T::to_f64);
            conversion.convert_in_place(&mut distances);
            distances
        };
        let leaves: Vec<_> =
            self.rdists.par_iter().with_min_len(TASK_ROWS / LANES).map(convert_leaf).collect();
        let mut distances = leaves.into_flattened();
        distances.truncate(index.len());
        distances
    }
}

/// Runs a top-k search from every row, and writes `core_rdists[leaf][k index]`.
fn search_all<T: Float>(
    index: &Index<T>,
    min_samples_values: &[usize],
    weights: Option<&[f64]>,
    core_rdists: &mut [&mut [Block<T>]],
    control: &Control,
) -> Result<Vec<LeafCandidates>> {
    index.par_search(None, core_rdists, control, |searcher, core_rdists| {
        let (mut top_k, mut lists) = (TopK::new(index, min_samples_values[0], weights), Csr::default());
        for (leaf, blocks) in searcher.leaves.clone().zip(core_rdists) {
            searcher.set_leaf_queries(leaf);
            top_k.search_kth_rdists(searcher);
            for (block, &min_samples) in blocks.iter_mut().zip(min_samples_values) {
                *block = top_k.get_kth_rdists(min_samples);
                iter_lanes(!searcher.query_mask()).for_each(|lane| block[lane] = T::INFINITY);
            }
            lists.push_list(top_k.visited().iter().take(MAX_CANDIDATE_LEAVES).copied());
        }
        lists.shrink_to_fit();
        LeafCandidates { leaves: searcher.leaves.clone(), lists }
    })
}

/// Like [`search_all`], but only from the rows whose core rdist is still infinite.
fn search_missing<T: Float>(
    index: &Index<T>,
    min_samples_values: &[usize],
    weights: Option<&[f64]>,
    core_rdists: &mut [&mut [Block<T>]],
    control: &Control,
) -> Result<()> {
    control.begin_stage("core distances", index.leaf_count())?;
    index.par_search(None, core_rdists, control, |searcher, core_rdists| {
        let first_leaf = searcher.leaves.start;
        let missing_slots: Vec<usize> = (first_leaf * LANES..index.len().min(searcher.leaves.end * LANES))
            .filter(|slot| core_rdists[slot / LANES - first_leaf][0][slot % LANES] == T::INFINITY)
            .collect();
        let mut top_k = TopK::new(index, min_samples_values[0], weights);
        for slots in missing_slots.chunks(LANES) {
            searcher.set_queries(slots.iter().map(|&slot| slot as u32));
            top_k.search_kth_rdists(searcher);
            for (k_index, &min_samples) in min_samples_values.iter().enumerate() {
                for (slot, rdist) in slots.iter().zip(top_k.get_kth_rdists(min_samples).0) {
                    core_rdists[slot / LANES - first_leaf][k_index][slot % LANES] = rdist;
                }
            }
        }
    })?;
    Ok(())
}
