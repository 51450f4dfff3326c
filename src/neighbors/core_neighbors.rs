//! The rows within each row's core distance. A fit keeps them, so that an insertion need not search for them.

use rayon::prelude::*;

use super::candidates::CandidateLists;
use super::core_distances::CoreDistances;
use crate::index::{CHUNK_ROWS, Index};
use crate::kernel::{Float, as_flat};
use crate::util::csr::Csr;

/// With fewer rows, collecting the lists is a measurable part of a fit, and searching for them is cheap.
const MIN_ROWS: usize = 4096;

/// For each slot, a superset of the slots strictly within its core distance, including itself. An empty list
/// is unknown, and so are all lists by default.
#[derive(Clone, Debug, Default)]
pub(crate) struct CoreNeighbors(pub Csr<u32>);

impl CoreNeighbors {
    /// Reads the lists from the candidates of an all-pairs search. No other search provides them.
    pub fn from_candidates<T: Float>(index: &Index<T>, core_distances: &CoreDistances<T>) -> Self {
        let (Some(brute_index), CandidateLists::ByRow(candidates), MIN_ROWS..) =
            (index.as_all_pairs(), &*core_distances.candidates, index.len())
        else {
            return Self::default();
        };
        let max_length = Self::compute_max_length::<T>(index.dim());
        let collect_chunk = |(chunk, core_rdists): (usize, &[T])| {
            let (mut lists, mut neighbors) = (Csr::default(), Vec::new());
            for (slot, &core_rdist) in (chunk * CHUNK_ROWS..).zip(core_rdists) {
                let threshold = brute_index.rdist_to_threshold(core_rdist);
                neighbors.clear();
                neighbors.push(slot as u32);
                neighbors.extend(
                    candidates.iter_list(slot).filter(|entry| entry.0 < threshold).map(|entry| entry.1),
                );
                // The candidates omit only rows at or beyond their threshold.
                let is_complete =
                    core_rdist <= brute_index.bound_to_min_rdist(candidates.get_threshold(slot));
                let length = if is_complete && neighbors.len() <= max_length { neighbors.len() } else { 0 };
                lists.push_list(neighbors[..length].iter().copied());
            }
            lists
        };
        let chunks = as_flat(&core_distances.rdists)[..index.len()].par_chunks(CHUNK_ROWS);
        Self(Csr::concat(chunks.enumerate().map(collect_chunk).collect()))
    }

    /// A list is kept only if it takes no more memory than its row of `dim` values.
    pub fn compute_max_length<T: Float>(dim: usize) -> usize {
        dim * size_of::<T>() / size_of::<u32>()
    }

    /// Returns the list of `slot`, which is empty if it is unknown.
    pub fn get_list(&self, slot: usize) -> &[u32] {
        if slot < self.0.len() { &self.0[slot] } else { &[] }
    }
}
