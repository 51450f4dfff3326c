//! The members of each cluster of any result, from which its centers are computed.

use rayon::prelude::*;

use crate::hdbscan::model::Model;
use crate::util::control::Control;
use crate::util::error::Result;

/// A labeling of a model's rows. HDBSCAN, DBSCAN and flat cuts all provide one.
#[derive(Clone, Copy)]
pub(crate) struct ClusterMembers<'a> {
    pub model: &'a Model,
    /// The label of each input row.
    pub labels: &'a [i64],
    /// The probability of each input row. `None` means that it is 1 for every member.
    pub probabilities: Option<&'a [f64]>,
    pub cluster_count: usize,
}

impl ClusterMembers<'_> {
    /// Returns the probability of the member in input row `row`.
    pub fn get_probability(&self, row: u32) -> f64 {
        self.probabilities.map_or(1.0, |probabilities| probabilities[row as usize])
    }

    /// Lists the slots of each label's members, except those of weight 0.
    pub fn group_slots_by_label(&self) -> Vec<Vec<u32>> {
        let (weights, mut slots) = (self.model.weights.as_deref(), vec![Vec::new(); self.cluster_count]);
        for (slot, &row) in (0..).zip(&self.model.spanning_tree.permutation) {
            if let Ok(label) = usize::try_from(self.labels[row as usize])
                && weights.is_none_or(|weights| weights[slot as usize] > 0.0)
            {
                slots[label].push(slot);
            }
        }
        slots
    }

    /// Applies `compute_value` to the member slots of each label, in parallel, as the progress stage `stage`.
    pub(super) fn map_clusters<V: Send>(
        &self,
        stage: &'static str,
        control: &Control,
        compute_value: impl Fn(&[u32]) -> Result<V> + Sync,
    ) -> Result<Vec<V>> {
        control.begin_stage(stage, self.cluster_count)?;
        let run_task =
            |slots: &Vec<u32>| compute_value(slots).and_then(|value| control.advance(1).map(|()| value));
        self.group_slots_by_label().par_iter().with_max_len(1).map(run_task).collect()
    }
}

/// Counts the rows of each non-negative label.
pub(crate) fn count_cluster_sizes(labels: &[i64], cluster_count: usize) -> Vec<usize> {
    let mut sizes = vec![0; cluster_count];
    labels.iter().filter_map(|&label| usize::try_from(label).ok()).for_each(|label| sizes[label] += 1);
    sizes
}
