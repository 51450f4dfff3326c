//! The definition of a core distance: the distance at which the neighbors' total weight reaches `min_samples`.

use crate::kernel::Float;

/// Returns the first position at which the running sum of `weights` reaches `min_samples`.
#[inline(always)]
pub(crate) fn find_weighted_rank(
    weights: impl IntoIterator<Item = f64>,
    min_samples: usize,
) -> Option<usize> {
    let mut total_weight = 0.0;
    weights.into_iter().position(|weight| {
        total_weight += weight;
        total_weight >= min_samples as f64
    })
}

/// Computes the weighted k-th smallest distance of a list of `(distance, id)` neighbors, which must
/// include the row itself. The methods accept reduced distances too.
#[derive(Clone, Copy)]
pub(crate) struct CoreCriterion<'a> {
    pub min_samples: usize,
    /// Indexed by neighbor id. `None` means that every weight is 1.
    pub weights: Option<&'a [f64]>,
}

impl CoreCriterion<'_> {
    /// Returns the core distance from `neighbors` in ascending order, or infinity if they weigh too little.
    #[inline(always)]
    pub fn get_kth_distance<T: Float>(self, neighbors: &[(T, u32)]) -> T {
        let position = self.weights.map_or(Some(self.min_samples - 1), |weights| {
            find_weighted_rank(neighbors.iter().map(|&(_, id)| weights[id as usize]), self.min_samples)
        });
        position.and_then(|position| neighbors.get(position)).map_or(T::INFINITY, |neighbor| neighbor.0)
    }

    /// [`get_kth_distance`](Self::get_kth_distance) for unsorted `neighbors`, by a weighted quickselect
    /// that reorders them. No distance may be negative or NaN.
    pub fn select_kth_distance<T: Float>(self, mut neighbors: &mut [(T, u32)]) -> T {
        let get_weight = |&(_, id): &(T, u32)| self.weights.map_or(1.0, |weights| weights[id as usize]);
        // The first pivot is the result if every weight is 1.
        let (mut missing_weight, mut first_pivot) = (self.min_samples as f64, Some(self.min_samples - 1));
        while !neighbors.is_empty() {
            let position = first_pivot.take().unwrap_or(neighbors.len() / 2).min(neighbors.len() - 1);
            let (nearer, pivot, farther) =
                neighbors.select_nth_unstable_by_key(position, |entry| entry.0.to_bits_u64());
            let nearer_weight: f64 = nearer.iter().map(get_weight).sum();
            if nearer_weight >= missing_weight {
                neighbors = nearer;
            } else if nearer_weight + get_weight(pivot) >= missing_weight {
                return pivot.0;
            } else {
                (missing_weight, neighbors) = (missing_weight - nearer_weight - get_weight(pivot), farther);
            }
        }
        T::INFINITY
    }

    /// Whether `neighbor_count` neighbors could weigh `min_samples`.
    #[inline(always)]
    pub(super) fn is_satisfiable(self, neighbor_count: usize) -> bool {
        self.weights.is_some() || neighbor_count >= self.min_samples
    }
}
