//! The result of a sweep.

use std::sync::{Arc, OnceLock};

use crate::hdbscan::{Clustering, Model};
use crate::hierarchy::{SelectionMethod, SelectionOptions};
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// One parameter pair of a [`Grid`], with a summary of its clustering.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cell {
    /// The neighbor count of the core distances, including the row itself.
    pub min_samples: usize,
    /// The minimum number of rows in a cluster.
    pub min_cluster_size: usize,
    /// The number of clusters.
    pub n_clusters: usize,
    /// The weighted fraction of noise among the rows that the fit included.
    pub noise: f64,
    /// The value of [`Clustering::score`].
    pub score: f64,
    /// The method that selected the clusters. Only in [`Grid::best`] can it differ from that of the sweep.
    pub method: SelectionMethod,
}

impl Cell {
    pub(super) fn new(clustering: &Clustering) -> Self {
        let (min_samples, min_cluster_size) = (clustering.min_samples(), clustering.min_cluster_size());
        let ((score, noise), n_clusters) = (clustering.compute_score_and_noise(), clustering.n_clusters());
        Self { min_samples, min_cluster_size, n_clusters, noise, score, method: clustering.selection.method }
    }
}

/// The results of comparing the cells with each other, as documented on the methods of [`Grid`].
#[derive(Clone)]
pub(super) struct Ranking {
    pub best: Cell,
    pub quality: Vec<f64>,
    pub agreement: Vec<f64>,
}

/// The result of [`Sweep::fit`](crate::Sweep::fit). It stores one copy of the rows and a spanning tree for
/// each `min_samples`, but no labels.
#[derive(Clone)]
pub struct Grid {
    /// In ascending order of `min_samples`.
    pub(super) models: Vec<Arc<Model>>,
    pub(super) selection: SelectionOptions,
    pub(super) cells: Vec<Cell>,
    /// Whether the ranking includes leaf selection as a second method.
    pub(super) considers_leaves: bool,
    pub(super) ranking: OnceLock<Ranking>,
}

impl Grid {
    /// The cells, in ascending order of `min_samples` and then of `min_cluster_size`.
    pub fn cells(&self) -> &[Cell] {
        &self.cells
    }

    /// Returns the result of a fit with these parameters, computed from the stored spanning tree.
    /// `min_samples` must be in the grid; `min_cluster_size` need not be.
    pub fn clustering(&self, min_samples: usize, min_cluster_size: usize) -> Result<Clustering> {
        check_parameter(min_cluster_size >= 2, "min_cluster_size", "at least 2", min_cluster_size)?;
        let model = self.models.iter().find(|model| model.min_samples == min_samples).ok_or_else(|| {
            let values: Vec<usize> = self.models.iter().map(|model| model.min_samples).collect();
            Error::parameter("min_samples", format!("one of the sweep's values, {values:?}"), min_samples)
        })?;
        run_in_pool(self.row_count(), || {
            Clustering::new(Arc::clone(model), min_cluster_size, self.selection, &Control::new())
        })
    }

    /// The number of values of `min_samples`.
    #[cfg(feature = "python")]
    pub(crate) fn tree_count(&self) -> usize {
        self.models.len()
    }

    pub(crate) fn row_count(&self) -> usize {
        self.models[0].spanning_tree.rows()
    }
}

impl std::fmt::Debug for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grid").field("cells", &self.cells).finish_non_exhaustive()
    }
}
