//! `known_labels`: the selection that agrees best with the labeled rows (Castro Gertrudes et al. 2019).
//!
//! It maximizes their total B-cubed F-measure. A labeled row has the harmonic mean of its precision, the
//! fraction of its cluster's labeled rows that are in its class, and its recall, the fraction of its class
//! that is in its cluster. As noise it has 0. The total is a sum over clusters, so a bottom-up pass is exact.

use super::constraints::Constraints;
use super::options::SelectionMethod;
use super::selector::{ClusterSelector, select_topmost};
use crate::hierarchy::input::HierarchyInput;
use crate::hierarchy::label::FlatClustering;
use crate::hierarchy::tree::{ClusterTree, NONE};
use crate::kernel::margins::F_MEASURE_TOLERANCE;
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;
use crate::util::sum::sum_unordered;

/// A class, and a total weight of rows in it. Sample weights are quantized, so every such sum is exact.
type ClassWeight = (u32, f64);

/// Selects by F-measure. Where that ties, as in a subtree without labels, the selection method decides.
pub(super) struct KnownLabelsSelector<'a> {
    pub constraints: &'a Constraints<'a>,
    pub input: HierarchyInput<'a>,
    /// As in [`Supervision`](super::Supervision).
    pub classes: &'a [u32],
}

impl ClusterSelector for KnownLabelsSelector<'_> {
    fn select_clusters(&self, tree: &ClusterTree, control: &Control) -> Result<Vec<u32>> {
        let (children, constraints) = (tree.list_children(), self.constraints);
        // Bottom-up, these become the totals of the best selection in each subtree.
        let mut f_measures = self.compute_f_measures(tree, &children, control)?;
        let mut stabilities: Vec<f64> = tree.clusters.iter().map(|cluster| cluster.stability).collect();
        let (mut is_preferred, mut terms) = (vec![false; tree.clusters.len()], Vec::new());
        for id in (0..tree.clusters.len()).rev() {
            let [descendant_f_measure, descendant_stability] = [&f_measures, &stabilities].map(|values| {
                terms.clear();
                terms.extend(children[id].iter().map(|&child| values[child]));
                sum_unordered(&mut terms)
            });
            let (is_within_epsilon_max, is_preferred_on_tie) = match constraints.options.method {
                SelectionMethod::ExcessOfMass => {
                    (constraints.is_within_epsilon_max(tree, id), stabilities[id] >= descendant_stability)
                }
                SelectionMethod::Leaf => (true, children[id].is_empty()),
            };
            let gain = f_measures[id] - descendant_f_measure;
            let is_tie = gain.abs() <= F_MEASURE_TOLERANCE * descendant_f_measure;
            is_preferred[id] = is_within_epsilon_max
                && constraints.is_selectable(tree, id)
                && if is_tie { is_preferred_on_tie } else { gain > 0.0 };
            if !is_preferred[id] {
                (f_measures[id], stabilities[id]) = (descendant_f_measure, descendant_stability);
            }
        }
        Ok(select_topmost(tree, &is_preferred))
    }
}

impl KnownLabelsSelector<'_> {
    /// Computes, by cluster id, the total F-measure of the cluster's labeled rows if it is selected.
    fn compute_f_measures(
        &self,
        tree: &ClusterTree,
        children: &Csr<usize>,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let labeled_rows = self.list_labeled_rows(tree);
        let class_count = labeled_rows.iter().map(|(_, (class, _))| *class as usize + 1).max().unwrap_or(0);
        let mut class_totals = vec![0.0; class_count];
        labeled_rows.iter().for_each(|&(_, (class, weight))| class_totals[class as usize] += weight);
        let exits = Csr::group_by_index(tree.clusters.len(), || {
            labeled_rows.iter().map(|&(row, entry)| (tree.row_parents[row as usize] as usize, entry))
        });

        let mut histograms: Vec<Vec<ClassWeight>> = vec![Vec::new(); tree.clusters.len()];
        let mut f_measures = vec![0.0; tree.clusters.len()];
        for id in (1..tree.clusters.len()).rev() {
            // Reusing the longest histogram keeps a long chain of clusters from copying it at each step.
            let longest = children[id].iter().max_by_key(|&&child| histograms[child].len());
            let mut histogram =
                longest.map_or_else(Vec::new, |&child| std::mem::take(&mut histograms[child]));
            children[id].iter().for_each(|&child| histogram.extend(std::mem::take(&mut histograms[child])));
            histogram.extend(&exits[id]);
            f_measures[id] = compute_f_measure(&mut histogram, &class_totals);
            histograms[id] = histogram;
            control.check_cancelled()?;
        }
        // A selected root holds only some of the rows.
        if !tree.clusters.is_empty() && self.constraints.is_selectable(tree, 0) {
            let root = FlatClustering::new(tree, vec![0], self.constraints.options.epsilon);
            let is_member = |row: u32| root.get_label(tree.get_exit(row as usize)).is_some();
            let members = labeled_rows.iter().filter(|(row, _)| is_member(*row)).map(|&(_, entry)| entry);
            f_measures[0] = compute_f_measure(&mut members.collect(), &class_totals);
        }
        Ok(f_measures)
    }

    /// Lists the row id, class and weight of each labeled row in the tree.
    fn list_labeled_rows(&self, tree: &ClusterTree) -> Vec<(u32, ClassWeight)> {
        let get_entry = |(row, weight): (u32, f64)| {
            let class = *self.classes.get(row as usize)?;
            (class != NONE && tree.row_parents[row as usize] != NONE).then_some((row, (class, weight)))
        };
        match self.input.weights {
            None => (0..self.input.row_count as u32).map(|row| (row, 1.0)).filter_map(get_entry).collect(),
            Some(weights) => {
                let rows = self.input.vertex_rows.iter().copied();
                rows.zip(weights.iter().copied()).filter_map(get_entry).collect()
            }
        }
    }
}

/// Sorts `histogram` by class, merges its equal classes, and returns the total F-measure of its rows.
fn compute_f_measure(histogram: &mut Vec<ClassWeight>, class_totals: &[f64]) -> f64 {
    // The stable sort merges the runs that are already sorted.
    histogram.sort_by_key(|entry| entry.0);
    histogram.dedup_by(|next, previous| {
        let is_same_class = next.0 == previous.0;
        previous.1 += if is_same_class { next.1 } else { 0.0 };
        is_same_class
    });
    let labeled_weight: f64 = histogram.iter().map(|entry| entry.1).sum();
    let compute_term = |&(class, weight): &ClassWeight| {
        weight * (2.0 * weight / (labeled_weight + class_totals[class as usize]))
    };
    histogram.iter().map(compute_term).sum()
}
