//! Selects clusters again from the spanning tree of an existing fit.

use std::sync::Arc;

use super::clustering::Clustering;
use crate::hierarchy::{RowExit, SelectionMethod, SelectionOptions, Supervision};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// The parameters of a new selection from a [`Clustering`]'s spanning tree. They default to that
/// clustering's, and have the same meaning as on [`Hdbscan`](crate::Hdbscan).
#[derive(Clone, Debug)]
#[must_use]
pub struct Recut<'a> {
    source: &'a Clustering,
    pub(crate) min_cluster_size: usize,
    pub(crate) selection: SelectionOptions,
    /// That of the source, which the next two fields override.
    pub(crate) supervision: Supervision,
    pub(crate) known_labels: Option<Vec<i64>>,
    pub(crate) cannot_link: Option<Vec<[i64; 2]>>,
    control: Control,
}

impl Clustering {
    /// Selects clusters again from the same spanning tree, at a fraction of the cost of a fit. The result
    /// equals that of a fit with the new parameters and the original `min_samples`.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 5.0, 6.0, 40.0, 41.0, 45.0, 46.0], 1)?;
    /// let clustering = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?;
    /// assert_eq!(clustering.n_clusters(), 4);
    /// assert_eq!(clustering.recut().min_cluster_size(3).run()?.n_clusters(), 2);
    /// assert_eq!(clustering.recut().n_clusters(2).run()?.labels(), [0, 0, 0, 0, 1, 1, 1, 1]);
    /// assert!(clustering.recut().n_clusters(5).run().is_err());
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn recut(&self) -> Recut<'_> {
        let selection = SelectionOptions { n_clusters: None, has_legacy_count_rule: false, ..self.selection };
        Recut {
            source: self,
            min_cluster_size: self.min_cluster_size(),
            selection,
            supervision: self.supervision.clone(),
            known_labels: None,
            cannot_link: None,
            control: Control::new(),
        }
    }
}

impl Recut<'_> {
    /// The minimum number of rows in a cluster: at least 2.
    pub fn min_cluster_size(mut self, row_count: usize) -> Self {
        self.min_cluster_size = row_count;
        self
    }

    /// The rule that selects flat clusters from the hierarchy.
    pub fn cluster_selection_method(mut self, method: SelectionMethod) -> Self {
        self.selection.method = method;
        self
    }

    /// Clusters that separate below this distance are merged.
    pub fn cluster_selection_epsilon(mut self, distance: f64) -> Self {
        self.selection.epsilon = distance;
        self
    }

    /// Excess of mass selects no cluster that is born above this distance, which may be infinite.
    pub fn cluster_selection_epsilon_max(mut self, distance: f64) -> Self {
        self.selection.epsilon_max = Some(distance);
        self
    }

    /// A split is kept only if two of its children persist for this range of lambda.
    pub fn cluster_selection_persistence(mut self, lambda: f64) -> Self {
        self.selection.persistence = lambda;
        self
    }

    /// The maximum size of a selected cluster. `None` removes the constraint.
    pub fn max_cluster_size(mut self, row_count: impl Into<Option<usize>>) -> Self {
        self.selection.max_cluster_size = row_count.into();
        self
    }

    /// Makes the root selectable.
    pub fn allow_single_cluster(mut self, allow: bool) -> Self {
        self.selection.allow_single_cluster = allow;
        self
    }

    /// Overrides the selection method: selects exactly this many clusters, which are as large and as well
    /// separated as possible. Other branches become noise. The error for too large a count gives the maximum.
    pub fn n_clusters(mut self, cluster_count: usize) -> Self {
        self.selection.n_clusters = Some(cluster_count);
        self
    }

    /// Selects the clusters that agree best with `labels`, one for each row, by the B-cubed F-measure.
    /// A negative label is unknown. Where the labels do not decide, the selection method does.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 5.0, 6.0, 40.0, 41.0, 45.0, 46.0], 1)?;
    /// let clustering = rhdb::Hdbscan::new().min_cluster_size(2).fit(points)?;
    /// let merged = clustering.recut().known_labels([7, -1, 7, -1, -1, -1, -1, -1]).run()?;
    /// assert_eq!(merged.labels(), [0, 0, 0, 0, 1, 1, 2, 2]);
    /// assert_eq!(merged.recut().cannot_link([[0, 3]]).run()?.n_clusters(), 4);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn known_labels(mut self, labels: impl Into<Vec<i64>>) -> Self {
        self.known_labels = Some(labels.into());
        self
    }

    /// Selects no cluster that contains both rows of one of `pairs`. A leaf that does becomes noise.
    pub fn cannot_link(mut self, pairs: impl IntoIterator<Item = [usize; 2]>) -> Self {
        let convert_row = |row: usize| i64::try_from(row).unwrap_or(i64::MAX);
        self.cannot_link = Some(pairs.into_iter().map(|pair| pair.map(convert_row)).collect());
        self
    }

    /// Discards the known labels and the cannot-link pairs of the source.
    pub fn clear_supervision(mut self) -> Self {
        self.supervision = Supervision::default();
        self
    }

    /// A handle to cancel the work.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Runs the selection. The result shares the spanning tree and the rows with its source.
    pub fn run(&self) -> Result<Clustering> {
        let Self { source, min_cluster_size, selection, ref control, .. } = *self;
        check_parameter(min_cluster_size >= 2, "min_cluster_size", "at least 2", min_cluster_size)?;
        selection.check_parameters()?;
        let model = Arc::clone(&source.model);
        (selection.get_distance_parameters().into_iter())
            .try_for_each(|(name, distance)| model.check_distance(name, distance))?;
        let supervision = self.build_supervision()?;
        run_in_pool(model.spanning_tree.rows(), || {
            if (min_cluster_size, selection.persistence)
                != (source.min_cluster_size(), source.selection.persistence)
            {
                return Clustering::with_supervision(
                    model,
                    min_cluster_size,
                    selection,
                    supervision,
                    control,
                );
            }
            // Zero-weight rows must not affect the selection. They are located again after it.
            let mut condensed = source.cluster_tree.clone();
            model
                .zero_weight_rows
                .iter()
                .for_each(|(row, _)| condensed.set_exit(row as usize, RowExit::EXCLUDED));
            Clustering::from_condensed_tree(model, condensed, selection, supervision, control)
        })
    }

    fn build_supervision(&self) -> Result<Supervision> {
        let (mut supervision, row_count) = (self.supervision.clone(), self.source.spanning_tree().rows());
        if let Some(labels) = &self.known_labels {
            supervision.set_known_labels(labels, row_count)?;
        }
        if let Some(pairs) = &self.cannot_link {
            supervision.set_cannot_link(pairs, row_count)?;
        }
        if let Some(count) = self.selection.n_clusters {
            let rule = "omitted while known_labels is set, since each replaces the selection method";
            check_parameter(supervision.classes.is_none(), "n_clusters", rule, count)?;
        }
        Ok(supervision)
    }
}
