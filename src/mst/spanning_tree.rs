//! The spanning tree and its edges, as the engines return them and as users read them.

use crate::metric::Omitted;
use crate::neighbors::CoreNeighbors;

/// An edge between the slots `a` and `b`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Edge {
    pub a: u32,
    pub b: u32,
    pub weight: f64,
}

/// A minimum spanning tree under mutual reachability: `n - 1` edges, in ascending order of weight.
///
/// Disconnected components, and rows that were excluded from the fit, are attached by edges of infinite
/// weight. The data determines the weights uniquely, but not the choice among edges of equal weight.
#[derive(Clone, Debug)]
pub struct SpanningTree {
    /// In ascending order of weight, in the metric's units.
    pub(crate) edges: Vec<Edge>,
    /// The input row in each slot.
    pub(crate) permutation: Vec<u32>,
    /// The core distance of each slot.
    pub(crate) slot_core_distances: Vec<f64>,
    /// The rows that have no slot.
    pub(crate) omitted: Omitted,
    /// They make an insertion faster, and may be empty.
    pub(crate) core_neighbors: CoreNeighbors,
}

impl SpanningTree {
    /// The number of input rows.
    pub fn rows(&self) -> usize {
        self.permutation.len() + self.omitted.0.len()
    }

    /// Returns the slot of each input row, or `u32::MAX` for an omitted row.
    pub(crate) fn compute_row_slots(&self) -> Vec<u32> {
        let mut slots = vec![u32::MAX; self.rows()];
        (0..).zip(&self.permutation).for_each(|(slot, &row)| slots[row as usize] = slot);
        slots
    }

    /// The two row indices of each edge, the lower first.
    pub fn edges(&self) -> Vec<[usize; 2]> {
        let get_row = |slot: u32| self.permutation[slot as usize];
        // Omitted rows attach to the lowest included row, or else to the first omitted row.
        let mut omitted_rows = self.omitted.0.iter().map(|&(row, _)| row);
        let anchor_row =
            self.permutation.iter().copied().min().or_else(|| omitted_rows.next()).unwrap_or_default();
        let tree_pairs = self.edges.iter().map(|edge| (get_row(edge.a), get_row(edge.b)));
        let pairs = tree_pairs.chain(omitted_rows.map(|row| (anchor_row, row)));
        pairs.map(|(a, b)| [a.min(b) as usize, a.max(b) as usize]).collect()
    }

    /// The weight of each edge, in the metric's units.
    pub fn weights(&self) -> Vec<f64> {
        let mut weights: Vec<f64> = self.edges.iter().map(|edge| edge.weight).collect();
        weights.resize(self.rows() - 1, f64::INFINITY);
        weights
    }

    /// Each row's distance to its `min_samples`-th nearest row, counting the row itself. It is infinite
    /// for a row that has too few neighbors or was excluded, and NaN for a row that contains a NaN.
    pub fn core_distances(&self) -> Vec<f64> {
        self.omitted.scatter_to_rows(&self.permutation, &self.slot_core_distances, f64::INFINITY)
    }
}
