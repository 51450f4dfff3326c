//! Neighbor lists that can be computed against each chunk separately, and then merged.

use crate::metric::DistanceConversion;
use crate::neighbors::{CoreCriterion, find_weighted_rank};
use crate::util::error::{Result, allocate_matrix};

/// Returns the maximum number of neighbors that a core distance depends on, or `None` if all `row_count` rows
/// together weigh less than `min_samples`.
pub(crate) fn count_required_neighbors(
    weights: Option<Vec<f64>>,
    row_count: usize,
    min_samples: usize,
) -> Option<usize> {
    let Some(mut weights) = weights else {
        return Some(min_samples).filter(|&count| count <= row_count);
    };
    weights.sort_unstable_by(f64::total_cmp);
    find_weighted_rank(weights, min_samples).map(|rank| rank + 1)
}

/// Row-major matrices of the `k` nearest rows of each query. A short list is padded with infinite rdists.
pub(crate) struct NearestRows {
    pub rdists: Vec<f64>,
    pub ids: Vec<u32>,
    pub k: usize,
}

impl NearestRows {
    /// Allocates lists that the caller must write.
    pub(super) fn new(query_count: usize, k: usize) -> Result<Self> {
        let describe_job = || format!("finding {k} neighbors of {query_count} rows");
        let rdists = allocate_matrix(query_count, k, describe_job)?;
        Ok(Self { rdists, ids: allocate_matrix(query_count, k, describe_job)?, k })
    }

    /// Writes the first `k` of the rdists and ids in `neighbors`.
    pub(super) fn write_list(&mut self, query: usize, neighbors: impl Iterator<Item = (f64, u32)>) {
        let padded = neighbors.chain(std::iter::repeat((f64::INFINITY, 0)));
        for (position, neighbor) in (query * self.k..(query + 1) * self.k).zip(padded) {
            (self.rdists[position], self.ids[position]) = neighbor;
        }
    }
}

/// For each row of a chunk, *exactly* the searched rows whose rdists are below the row's radius.
///
/// A finite radius is at least the row's core rdist. Merging preserves both properties, even if a part
/// was lost and recomputed with different radii.
#[derive(Clone)]
pub(crate) struct NeighborLists {
    /// In rdist units.
    pub radii: Vec<f64>,
    /// Unsorted rdists and row ids.
    pub entries: Vec<Vec<(f64, u32)>>,
    /// The length to which a list is truncated.
    pub max_length: usize,
}

impl NeighborLists {
    /// Returns one empty list per row. It accepts the neighbors whose rdist is below the row's entry of
    /// `radii`, and lowers that radius to keep at most `max_length` of them.
    pub fn new(radii: Vec<f64>, max_length: usize) -> Self {
        Self { entries: vec![Vec::new(); radii.len()], radii, max_length }
    }

    /// Adds a neighbor to the list at `list_index` if it is within the radius. Returns the updated radius.
    #[inline]
    pub fn add_neighbor(&mut self, list_index: usize, rdist: f64, neighbor_id: u32) -> f64 {
        if rdist < self.radii[list_index] {
            self.entries[list_index].push((rdist, neighbor_id));
            // Letting a list grow by half amortizes the cost of the selection.
            if self.entries[list_index].len() > self.max_length + self.max_length / 2 {
                self.truncate_list(list_index);
            }
        }
        self.radii[list_index]
    }

    /// Lowers a list's radius until at most `max_length` entries are below it, and drops the others.
    fn truncate_list(&mut self, list_index: usize) {
        let (entries, radius) = (&mut self.entries[list_index], &mut self.radii[list_index]);
        if entries.len() > self.max_length {
            let first_dropped =
                entries.select_nth_unstable_by_key(self.max_length, |entry| entry.0.to_bits()).1;
            *radius = radius.min(first_dropped.0);
        }
        entries.retain(|entry| entry.0 < *radius);
    }

    /// Truncates every list, which minimizes the radii.
    pub fn truncate_lists(mut self) -> Self {
        (0..self.radii.len()).for_each(|list_index| self.truncate_list(list_index));
        self
    }

    /// Merges in the lists of the same rows against other chunks. Only the neighbors below both radii are
    /// complete, so each row keeps the smaller radius.
    pub fn merge_lists(mut self, other: Self) -> Self {
        self.radii.iter_mut().zip(other.radii).for_each(|(radius, other)| *radius = radius.min(other));
        self.entries.iter_mut().zip(other.entries).for_each(|(entries, other)| entries.extend(other));
        self.truncate_lists()
    }

    /// Returns each row's core rdist. The lists must cover all chunks, and `criterion` all row ids.
    pub fn compute_core_rdists(mut self, criterion: CoreCriterion) -> Vec<f64> {
        // If the entries weigh too little, the missing neighbors are tied at the radius.
        let lists = self.entries.iter_mut().zip(self.radii);
        lists.map(|(entries, radius)| criterion.select_kth_distance(entries).min(radius)).collect()
    }

    /// Returns each row's first `k` neighbors in the order of distance and then of `ranks`, which is indexed by
    /// row id and replaces the ids. The lists must cover all chunks.
    ///
    /// Also returns the indices of the lists that do not determine `k` neighbors, because of a tie at the radius.
    pub fn select_nearest(
        self,
        k: usize,
        ranks: &[u32],
        conversion: DistanceConversion,
    ) -> Result<(NearestRows, Vec<usize>)> {
        let (mut nearest, mut incomplete_lists) = (NearestRows::new(self.radii.len(), k)?, Vec::new());
        for (list_index, (entries, radius)) in self.entries.into_iter().zip(self.radii).enumerate() {
            let max_distance = conversion.rdist_to_dist(radius);
            let attach_key =
                |(rdist, id): (f64, u32)| (conversion.rdist_to_dist(rdist), ranks[id as usize], rdist);
            // A smaller rdist can round to the radius's distance, and then ties with rows that are not listed.
            let mut entries: Vec<_> =
                entries.into_iter().map(attach_key).filter(|entry| entry.0 < max_distance).collect();
            if entries.len() < k && radius.is_finite() {
                incomplete_lists.push(list_index);
            }
            entries.sort_unstable_by_key(|&(distance, rank, _)| (distance.to_bits(), rank));
            nearest.write_list(list_index, entries.into_iter().map(|(_, rank, rdist)| (rdist, rank)));
        }
        Ok((nearest, incomplete_lists))
    }
}
