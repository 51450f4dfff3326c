//! The options of a sweep, and its fit.

use std::sync::{Arc, OnceLock};

use super::grid::{Cell, Grid};
use super::parallel::par_map_bounded;
use crate::engine::PreparedIndex;
use crate::hdbscan::{Clustering, FitRecord, Hdbscan, Model};
use crate::hierarchy::SelectionMethod;
use crate::input::Data;
use crate::mst::{Edge, build_mst_for_each_k};
use crate::util::error::{Result, check_allocation, check_parameter};
use crate::util::parallel::run_in_pool;

/// The largest value determines the cost of the neighbor search.
const DEFAULT_MIN_SAMPLES: [usize; 5] = [3, 5, 10, 18, 30];
/// The number of default values of `min_cluster_size`.
const DEFAULT_SIZE_COUNT: usize = 10;
/// The bytes that a stored spanning tree takes per row: an edge, a core distance and a row index.
const TREE_BYTES_PER_ROW: usize = size_of::<Edge>() + size_of::<f64>() + size_of::<u32>();

/// HDBSCAN for every pair of a `min_samples` and a `min_cluster_size`, at the cost of a few fits.
///
/// ```
/// use rhdb::{Hdbscan, Points, Sweep};
///
/// let values: Vec<f64> = (0..60).map(|row| f64::from(row / 20 * 100 + row % 20)).collect();
/// let sweep = Sweep::new(Hdbscan::new()).min_samples([2, 4]).min_cluster_size([5, 30]);
/// let grid = sweep.fit(Points::new(&values, 1)?)?;
/// assert_eq!(grid.cells().len(), 4);
/// let best = grid.best();
/// assert_eq!(grid.clustering(best.min_samples, best.min_cluster_size)?.n_clusters(), 3);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Sweep {
    pub(crate) base: Hdbscan,
    pub(crate) min_samples: Option<Vec<usize>>,
    pub(crate) min_cluster_size: Option<Vec<usize>>,
    pub(crate) considers_leaves: bool,
}

impl Sweep {
    /// `base` supplies all other options. Its algorithm must be exact.
    pub fn new(base: Hdbscan) -> Self {
        Self { base, min_samples: None, min_cluster_size: None, considers_leaves: false }
    }

    /// Sets the values of `min_samples`. The default is 3, 5, 10, 18 and 30, up to a tenth of the row count.
    pub fn min_samples(mut self, values: impl IntoIterator<Item = usize>) -> Self {
        self.min_samples = Some(values.into_iter().collect());
        self
    }

    /// Sets the values of `min_cluster_size`. The default is ten geometrically spaced values, from 5 to a
    /// tenth of the row count.
    pub fn min_cluster_size(mut self, values: impl IntoIterator<Item = usize>) -> Self {
        self.min_cluster_size = Some(values.into_iter().collect());
        self
    }

    /// Lets [`Grid::best`] choose leaf selection too. The cells keep the method of the base options.
    pub fn consider_leaves(mut self, consider: bool) -> Self {
        self.considers_leaves = consider;
        self
    }

    /// Clusters and scores `data` for every cell.
    pub fn fit<'a>(&self, data: impl Into<Data<'a>>) -> Result<Grid> {
        self.fit_data(data.into())
    }

    /// Not generic, so that it is compiled once, with this crate.
    fn fit_data(&self, data: Data) -> Result<Grid> {
        self.base.check_parameters()?;
        let min_samples_values = validate_axis(&self.min_samples, "min_samples", 1)?;
        let sizes = validate_axis(&self.min_cluster_size, "min_cluster_size", 2)?;
        let (control, selection) = (&self.base.search_options.control, self.base.selection);
        run_in_pool(data.rows(), || {
            let prepared = PreparedIndex::new_exact(data, &self.base.search_options)?;
            let total_weight = prepared
                .weights
                .as_ref()
                .map_or(prepared.index.permutation().len() as f64, |weights| weights.iter().sum());
            let min_samples_values =
                min_samples_values.unwrap_or_else(|| make_default_min_samples(total_weight));
            let sizes = sizes.unwrap_or_else(|| make_default_sizes(total_weight));
            let models = self.fit_models(data, prepared, &min_samples_values)?;

            control.begin_stage("cuts", models.len() * sizes.len())?;
            let cells = par_map_bounded(models.len() * sizes.len(), |cell_index| {
                let (model, min_cluster_size) =
                    (&models[cell_index / sizes.len()], sizes[cell_index % sizes.len()]);
                let clustering = Clustering::new(Arc::clone(model), min_cluster_size, selection, control)?;
                control.advance(1)?;
                Ok(Cell::new(&clustering))
            })?;
            let considers_leaves = self.considers_leaves && selection.method != SelectionMethod::Leaf;
            Ok(Grid { models, selection, cells, considers_leaves, ranking: OnceLock::new() })
        })
    }

    /// Fits one model for each of `min_samples_values`. The models share one copy of the rows.
    fn fit_models(
        &self,
        data: Data,
        prepared: PreparedIndex,
        min_samples_values: &[usize],
    ) -> Result<Vec<Arc<Model>>> {
        let (alpha, control, tree_count) =
            (self.base.alpha, &self.base.search_options.control, min_samples_values.len());
        check_allocation(tree_count * data.rows() * TREE_BYTES_PER_ROW, || {
            format!("a sweep over {tree_count} values of min_samples")
        })?;
        let trees = build_mst_for_each_k(&prepared, min_samples_values, alpha, control)?;
        let PreparedIndex { index, algorithm: engine, metric: fitted_metric, weights, .. } = prepared;
        let rows = fitted_metric.zip(index.into_owned()).map(Arc::new);
        let build_model = |(tree, &min_samples)| {
            let mut model = Model::new(tree, weights.clone(), engine, rows.clone(), min_samples, alpha);
            model.record = FitRecord::new(data, &self.base.search_options, &model.spanning_tree.omitted);
            model.attach_zero_weight_rows(data, control).map(Arc::new)
        };
        trees.into_iter().zip(min_samples_values).map(build_model).collect()
    }
}

/// Returns the values of parameter `name`, if it has any, sorted and deduplicated.
fn validate_axis(
    values: &Option<Vec<usize>>,
    name: &'static str,
    min_value: usize,
) -> Result<Option<Vec<usize>>> {
    let Some(mut values) = values.clone() else { return Ok(None) };
    values.sort_unstable();
    values.dedup();
    check_parameter(!values.is_empty(), name, "one value or more", "empty")?;
    check_parameter(values[0] >= min_value, name, format_args!("at least {min_value}"), values[0])?;
    Ok(Some(values))
}

/// Returns the default values up to a tenth of `total_weight`, or up to 5 if that is larger.
fn make_default_min_samples(total_weight: f64) -> Vec<usize> {
    DEFAULT_MIN_SAMPLES.into_iter().filter(|&value| value as f64 <= (total_weight / 10.0).max(5.0)).collect()
}

/// Returns a geometric sequence from 5 to a tenth of `total_weight`, or to 10 if that is larger.
fn make_default_sizes(total_weight: f64) -> Vec<usize> {
    let ratio = (total_weight / 50.0).max(2.0);
    let compute_size = |step: usize| {
        (5.0 * libm::pow(ratio, step as f64 / (DEFAULT_SIZE_COUNT - 1) as f64)).round() as usize
    };
    let mut sizes: Vec<usize> = (0..DEFAULT_SIZE_COUNT).map(compute_size).collect();
    sizes.dedup();
    sizes
}
