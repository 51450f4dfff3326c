//! The persistent scales of a clustering's hierarchy, as nested clusterings.

use super::clustering::Clustering;
use super::recut::Recut;
use crate::hierarchy::{Scale, SelectionMethod, SelectionOptions, condense_tree, select_layer_scales};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// The parameters of [`Clustering::find_layers`].
#[derive(Clone, Debug)]
#[must_use]
pub struct LayerSearch<'a> {
    source: &'a Clustering,
    pub(crate) min_cluster_size: usize,
    pub(crate) min_size_ratio: f64,
    pub(crate) max_layers: Option<usize>,
    control: Control,
}

/// One scale of a hierarchy.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layer {
    /// The leaves of the condensed tree at the scale's `min_cluster_size`.
    pub clustering: Clustering,
    /// The entry of [`Layers::curve`] that this layer is.
    pub scale: Scale,
    /// For each label, the label of the next coarser layer that contains the cluster. It is -1 if the
    /// cluster is noise there, and throughout the coarsest layer.
    pub parents: Vec<i64>,
}

/// The result of [`LayerSearch::run`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Layers {
    /// The finest layer is first. There is none if the hierarchy has no split.
    pub layers: Vec<Layer>,
    /// Every distinct set of leaves, in ascending order of `min_cluster_size`.
    pub curve: Vec<Scale>,
}

impl Clustering {
    /// Finds the values of `min_cluster_size` whose leaves persist most, and selects the leaves at each.
    /// The layers depend on the spanning tree, and not on this clustering's selection.
    ///
    /// ```
    /// let values = [0.0, 10.0, 90.0, 100.0].map(|start| [start, start + 1.0, start + 2.0, start + 3.0]).concat();
    /// let clustering = rhdb::Hdbscan::new().min_cluster_size(2).fit(rhdb::Points::new(&values, 1)?)?;
    /// let layers = clustering.find_layers().run()?.layers;
    /// assert_eq!(layers[0].parents, [0, 0, 1, 1]);
    /// assert_eq!(layers[1].clustering.n_clusters(), 2);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn find_layers(&self) -> LayerSearch<'_> {
        let min_cluster_size = self.min_samples().clamp(2, self.min_cluster_size());
        LayerSearch {
            source: self,
            min_cluster_size,
            min_size_ratio: 2.0,
            max_layers: None,
            control: Control::new(),
        }
    }

    /// Returns the recut that selects the leaves at `min_cluster_size`, without any constraint.
    fn recut_to_leaves(&self, min_cluster_size: usize) -> Recut<'_> {
        let mut recut = self.recut().min_cluster_size(min_cluster_size).clear_supervision();
        recut.selection = SelectionOptions { method: SelectionMethod::Leaf, ..SelectionOptions::default() };
        recut
    }

    /// For each label, returns the label that the cluster has in `coarser`, which must be a coarser layer.
    /// A leaf lies wholly inside or outside each leaf at a larger size, so one of its rows decides.
    pub(crate) fn find_parent_labels(&self, coarser: &Self) -> Vec<i64> {
        let find_parent = |&id: &u32| {
            let row = self.cluster_tree.clusters[id as usize].min_row as usize;
            coarser.flat_clustering.get_label(coarser.cluster_tree.get_exit(row)).map_or(-1, i64::from)
        };
        self.flat_clustering.clusters.iter().map(find_parent).collect()
    }
}

impl LayerSearch<'_> {
    /// The smallest size to consider: at least 2. The default is the smaller of the clustering's
    /// `min_cluster_size` and its `min_samples`.
    pub fn min_cluster_size(mut self, row_count: usize) -> Self {
        self.min_cluster_size = row_count;
        self
    }

    /// The minimum ratio between the `min_cluster_size` of two layers: at least 1, and 2 by default.
    pub fn min_size_ratio(mut self, ratio: f64) -> Self {
        self.min_size_ratio = ratio;
        self
    }

    /// Keeps only this many layers, the most persistent.
    pub fn max_layers(mut self, layer_count: usize) -> Self {
        self.max_layers = Some(layer_count);
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.control = control;
        self
    }

    /// Finds the layers. They share the spanning tree and the rows with their source.
    pub fn run(&self) -> Result<Layers> {
        let (scales, curve) = self.find_scales()?;
        self.control.begin_stage("layers", scales.len())?;
        let mut layers: Vec<Layer> = Vec::new();
        for scale in scales {
            let recut = self.source.recut_to_leaves(scale.min_cluster_size);
            let clustering = recut.control(self.control.clone()).run()?;
            if let Some(finer) = layers.last_mut() {
                finer.parents = finer.clustering.find_parent_labels(&clustering);
            }
            layers.push(Layer { parents: vec![-1; clustering.n_clusters()], clustering, scale });
            self.control.advance(1)?;
        }
        Ok(Layers { layers, curve })
    }

    /// Returns the scales of the layers, and the whole curve.
    pub(crate) fn find_scales(&self) -> Result<(Vec<Scale>, Vec<Scale>)> {
        let Self { source, min_cluster_size, min_size_ratio, max_layers, ref control } = *self;
        check_parameter(min_cluster_size >= 2, "min_cluster_size", "at least 2", min_cluster_size)?;
        check_parameter(min_size_ratio >= 1.0, "min_size_ratio", "at least 1", min_size_ratio)?;
        check_parameter(max_layers != Some(0), "max_layers", "at least 1", 0)?;
        let condense = || condense_tree(source.model.hierarchy_input(), min_cluster_size, control);
        let curve = run_in_pool(source.spanning_tree().rows(), condense)?.compute_persistence_curve();
        Ok((select_layer_scales(&curve, min_size_ratio, max_layers.unwrap_or(usize::MAX)), curve))
    }
}
