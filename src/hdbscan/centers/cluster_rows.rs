//! The members of one cluster as a weighted matrix.

use rayon::prelude::*;

use super::members::ClusterMembers;
use crate::index::Index;
use crate::kernel::Float;
use crate::layout::Layout;

/// The distinct members of a cluster in lexicographic order, so that sums over them depend neither on the
/// input order nor on whether a row is repeated or weighted.
pub(crate) struct ClusterRows<T> {
    pub dim: usize,
    /// The transformed rows, row-major.
    pub values: Vec<T>,
    /// The smallest input row id among each member's duplicates.
    pub row_ids: Vec<u32>,
    /// For each merged duplicate: the entry of `row_ids` that it was merged into, and its own row id.
    pub duplicates: Vec<[u32; 2]>,
    /// Sample weight times probability, normalized to a sum of 1.
    pub member_weights: Vec<f64>,
}

impl<T: Float> ClusterRows<T> {
    /// Gathers the rows in `slots` and merges duplicates.
    pub fn new(clusters: &ClusterMembers, index: &Index<T>, slots: &[u32]) -> Self {
        Self::from_values(clusters, index.gather_rows(slots), index.dim(), slots)
    }

    /// Gathers the input rows of `slots` from the layout that holds them, and merges duplicates.
    pub(super) fn from_layout(clusters: &ClusterMembers, layout: &Layout, slots: &[u32]) -> Self {
        let rows: Vec<u32> =
            slots.iter().map(|&slot| clusters.model.spanning_tree.permutation[slot as usize]).collect();
        Self::from_values(clusters, layout.get_rows().gather_rows(&rows), layout.get_rows().dim(), slots)
    }

    fn from_values(clusters: &ClusterMembers, values: Vec<T>, dim: usize, slots: &[u32]) -> Self {
        let (permutation, weights) =
            (&clusters.model.spanning_tree.permutation, clusters.model.weights.as_ref());
        let make_member = |(values, &slot): (_, &u32)| {
            (values, permutation[slot as usize], weights.map_or(1.0, |weights| weights[slot as usize]))
        };
        let mut members: Vec<(&[T], u32, f64)> = values.chunks(dim).zip(slots).map(make_member).collect();
        members.par_sort_unstable_by(|a, b| a.partial_cmp(b).expect("fitted rows are finite"));
        let mut duplicates = Vec::new();
        members.dedup_by(|next, first| {
            let is_duplicate = next.0 == first.0;
            if is_duplicate {
                first.2 += next.2;
                duplicates.push([first.1, next.1]);
            }
            is_duplicate
        });
        let compute_weight = |&(_, row, weight): &(_, u32, f64)| weight * clusters.get_probability(row);
        let total_weight: f64 = members.iter().map(compute_weight).sum();
        Self {
            dim,
            values: members.iter().flat_map(|member| member.0).copied().collect(),
            row_ids: members.iter().map(|member| member.1).collect(),
            duplicates,
            member_weights: members.iter().map(|member| compute_weight(member) / total_weight).collect(),
        }
    }

    /// Computes the weighted mean. Summing offsets from one member avoids the rounding error of a large
    /// common offset.
    pub fn compute_mean(&self) -> Vec<f64> {
        let (origin, mut sums) = (&self.values[..self.dim], vec![0.0; self.dim]);
        for (row, weight) in self.values.chunks(self.dim).zip(&self.member_weights) {
            for ((sum, value), origin) in sums.iter_mut().zip(row).zip(origin) {
                *sum += weight * (value.to_f64() - origin.to_f64());
            }
        }
        sums.iter().zip(origin).map(|(sum, origin)| origin.to_f64() + sum).collect()
    }
}

/// Evaluates `$body` with `$members` bound to the [`ClusterRows`] of `$slots` in the space of the input, whose
/// metric is [`Model::input_metric`](crate::hdbscan::Model::input_metric). `$index` is the model's index.
macro_rules! with_input_rows {
    ($clusters:expr, $index:expr, $slots:expr, $members:ident => $body:expr) => {
        match $clusters.model.layout.as_deref() {
            Some(layout) if layout.metric.is_f64 => {
                let $members = ClusterRows::<f64>::from_layout($clusters, layout, $slots);
                $body
            }
            Some(layout) => {
                let $members = ClusterRows::<f32>::from_layout($clusters, layout, $slots);
                $body
            }
            None => $crate::engine::with_index!($index, index => {
                let $members = ClusterRows::new($clusters, index, $slots);
                $body
            }),
        }
    };
}
pub(super) use with_input_rows;
