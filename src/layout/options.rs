//! The parameters of a layout.

use std::sync::Arc;

use super::known_neighbors::KnownNeighbors;
use crate::engine::SearchOptions;
use crate::metric::Metric;
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};

pub(crate) const MAX_COMPONENTS: usize = 128;
pub(crate) const MAX_NEIGHBORS: usize = 512;

/// Reduces rows to a few dimensions in which their clusters are dense and far apart, as UMAP does. The result
/// has the same bits for any row order, thread count and instruction set.
///
/// ```
/// use rhdb::{GraphLayout, Points};
///
/// let values: Vec<f32> = (0..2000).map(|index| (index * index % 101) as f32).collect();
/// let points = Points::new(&values, 20)?;
/// let layout = GraphLayout::new().n_components(2).fit(points)?;
/// assert_eq!(layout.coordinates().len(), 2 * 100);
/// assert_eq!(layout.transform(points, &rhdb::Control::new())?, layout.coordinates());
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct GraphLayout {
    pub(crate) component_count: usize,
    pub(crate) neighbor_count: usize,
    pub(crate) epoch_count: usize,
    pub(crate) exact_neighbors: bool,
    pub(crate) seed: u64,
    pub(crate) search_options: SearchOptions,
    /// Replaces the exact search.
    pub(crate) known_neighbors: Option<Arc<KnownNeighbors>>,
}

impl Default for GraphLayout {
    fn default() -> Self {
        let search_options = SearchOptions { metric: Metric::Cosine, ..SearchOptions::default() };
        Self {
            component_count: 8,
            neighbor_count: 30,
            epoch_count: 100,
            exact_neighbors: false,
            seed: 0,
            search_options,
            known_neighbors: None,
        }
    }
}

impl GraphLayout {
    /// The default parameters.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of output dimensions, up to 128: 8 by default, which suits clustering, and 2 for a plot.
    pub fn n_components(mut self, component_count: usize) -> Self {
        self.component_count = component_count;
        self
    }

    /// The neighbors of each row in the graph, not counting the row itself: up to 512, and 30 by default.
    pub fn n_neighbors(mut self, neighbor_count: usize) -> Self {
        self.neighbor_count = neighbor_count;
        self
    }

    /// The number of optimization steps. 100 by default.
    pub fn n_epochs(mut self, epoch_count: usize) -> Self {
        self.epoch_count = epoch_count;
        self
    }

    /// The metric of the input rows. Cosine by default.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// Requires exact neighbors. By default they are approximate for large, high-dimensional input.
    pub fn exact_neighbors(mut self, is_exact: bool) -> Self {
        self.exact_neighbors = is_exact;
        self
    }

    /// Selects the negative samples. 0 by default.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// A handle to cancel the work or report its progress.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    pub(super) fn check_parameters(&self) -> Result<()> {
        for (name, value, max_value) in [
            ("n_components", self.component_count, MAX_COMPONENTS),
            ("n_neighbors", self.neighbor_count, MAX_NEIGHBORS),
        ] {
            check_parameter(
                (1..=max_value).contains(&value),
                name,
                format_args!("from 1 to {max_value}"),
                value,
            )?;
        }
        check_parameter(self.epoch_count > 0, "n_epochs", "at least 1", 0)?;
        let has_features = self.search_options.metric != Metric::Precomputed;
        check_parameter(has_features, "metric", "a metric on feature vectors for a layout", "\"precomputed\"")
    }
}
