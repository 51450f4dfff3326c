//! Prediction for clusters that one radius defines: those of DBSCAN and of a flat cut.

use std::sync::OnceLock;

use super::batch::QueryBatch;
use crate::hdbscan::centers::ClusterMembers;
use crate::hdbscan::model::NearestEdge;
use crate::hdbscan::reference_set::ReferenceSet;
use crate::hierarchy::NONE;
use crate::input::Data;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::lazy::get_or_compute;
use crate::util::parallel::run_in_pool;

/// The sets of fitted rows that a [`RadiusPredictor`] builds on first use.
#[derive(Default)]
pub(crate) struct RadiusCache {
    core_rows: OnceLock<ReferenceSet>,
    members: OnceLock<ReferenceSet>,
}

impl RadiusCache {
    /// Whether a prediction with this `assign_noise` finds its sets in the cache.
    #[cfg(feature = "python")]
    pub fn is_built(&self, model: &crate::hdbscan::model::Model, assign_noise: bool) -> bool {
        let has_references = self.core_rows.get().or(model.reference_set.get()).is_some();
        has_references && (!assign_noise || self.members.get().is_some())
    }
}

pub(crate) struct RadiusPredictor<'a> {
    pub clusters: ClusterMembers<'a>,
    pub radius: f64,
    /// If true, a row attaches to its nearest core row, as in DBSCAN. Otherwise it attaches to the row of
    /// minimum mutual reachability, so that only a row that would be a core row gets a label.
    pub has_border_rows: bool,
    pub cache: &'a RadiusCache,
}

impl RadiusPredictor<'_> {
    /// Labels `data`, or the fitted rows if it is `None`. A new row takes the label of the fitted row that
    /// it attaches to, if that edge is within the radius. `is_fitted` states that `data` is the fit's input.
    ///
    /// Also returns whether each row is in a cluster without `assign_noise`.
    pub fn predict(
        &self,
        data: Option<Data>,
        is_fitted: bool,
        assign_noise: bool,
        control: &Control,
    ) -> Result<(Vec<i64>, Vec<bool>)> {
        let ClusterMembers { model, labels: fitted_labels, cluster_count, .. } = self.clusters;
        run_in_pool(data.map_or(fitted_labels.len(), |data| data.rows()), || {
            let batch = match data {
                Some(data) => QueryBatch::new(model, data, control)?,
                None => QueryBatch::from_fitted_rows(model, control),
            };
            let mut labels = if is_fitted || data.is_none() {
                fitted_labels.to_vec()
            } else {
                self.label_new_rows(&batch)?
            };
            let is_member = labels.iter().map(|&label| label >= 0).collect();
            if assign_noise && cluster_count > 0 {
                self.assign_noise(&batch, &mut labels)?;
            }
            batch.omitted.mark_labels(&mut labels);
            Ok((labels, is_member))
        })
    }

    fn assign_noise(&self, batch: &QueryBatch, labels: &mut [i64]) -> Result<()> {
        let (fitted_labels, rows) = (self.clusters.labels, &self.clusters.model.spanning_tree.permutation);
        let members = get_or_compute(&self.cache.members, || {
            self.select_references(|slot| fitted_labels[rows[slot] as usize] >= 0)
        });
        batch.label_noise(members, fitted_labels, labels)
    }

    fn label_new_rows(&self, batch: &QueryBatch) -> Result<Vec<i64>> {
        // Precomputed distances are validated while they are searched.
        if self.clusters.cluster_count == 0 && self.clusters.model.features.is_some() {
            return Ok(vec![-1; batch.row_count]);
        }
        let edges =
            if self.has_border_rows { self.find_core_edges(batch)? } else { batch.find_nearest_edges()? };
        let get_label = |edge: NearestEdge| match edge.row != NONE && edge.weight <= self.radius {
            true => self.clusters.labels[edge.row as usize],
            false => -1,
        };
        Ok(edges.into_iter().map(get_label).collect())
    }

    /// Finds each row's nearest core row. Ties are broken as they are for a border row of the fit.
    fn find_core_edges(&self, batch: &QueryBatch) -> Result<Vec<NearestEdge>> {
        let model = self.clusters.model;
        let core_distances = &model.spanning_tree.slot_core_distances;
        let core_rows = get_or_compute(&self.cache.core_rows, || {
            self.select_references(|slot| core_distances[slot].is_finite())
        });
        let mut edges = batch.search_edges(Some(core_rows), &|_| true)?;
        if model.features.is_none() {
            // A fitted row's own distances may differ by rounding from those that the fit used.
            let all_rows = ReferenceSet::from_slots(&model.spanning_tree, None, |_| true);
            batch.attach_duplicates(&all_rows, &mut edges)?;
        }
        Ok(edges)
    }

    /// Builds the set of the slots of positive weight that satisfy `is_included`.
    fn select_references(&self, is_included: impl Fn(usize) -> bool + Sync) -> ReferenceSet {
        let model = self.clusters.model;
        ReferenceSet::from_slots(&model.spanning_tree, model.index(), |slot| {
            is_included(slot) && model.weights.as_ref().is_none_or(|weights| weights[slot] > 0.0)
        })
    }
}
