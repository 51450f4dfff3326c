//! The options of OPTICS, and the sequence of its stages.

use super::candidate_graph::{CandidateGraph, get_max_neighbor_count};
use super::context::OpticsContext;
use super::ordering::{Seed, compute_ordering};
use super::reachability::Reachability;
use super::size::Size;
use crate::engine::{Algorithm, PreparedIndex, SearchOptions, with_index};
use crate::index::Index;
use crate::input::Data;
use crate::kernel::Float;
use crate::metric::Metric;
use crate::mst::build_mst;
use crate::neighbors::CoreDistances;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation, check_parameter};
use crate::util::parallel::run_in_pool;

/// The peak memory of a fit besides the index and the neighbor lists: the merge tree and about three
/// long edges per row while the candidate graph is built, or the graph and the seed list afterward.
const PEAK_BYTES_PER_ROW: usize = 160;

/// Exact OPTICS. Options have scikit-learn's names, meanings and defaults.
///
/// The ordering starts at row 0 and continues with the unprocessed row of minimum reachability, or the
/// lowest such row on a tie. If no row is reachable, it restarts at the lowest unprocessed row.
///
/// ```
/// use rhdb::{Optics, Points};
///
/// let values = [1.0, 2.0, 2.0, 5.0, 8.0, 7.0, 3.0, 6.0, 8.0, 8.0, 7.0, 3.0, 4.0, 5.0];
/// let result = Optics::new().min_samples(2).fit(Points::new(&values, 2)?)?;
/// assert_eq!(result.ordering(), [0, 1, 3, 6, 5, 2, 4]);
/// assert_eq!(result.cut(2.0)?, [-1, 0, 1, 0, 1, -1, 0]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Optics {
    pub(crate) min_samples: Size,
    pub(crate) max_eps: f64,
    pub(crate) search_options: SearchOptions,
}

impl Default for Optics {
    fn default() -> Self {
        Self { min_samples: Size::Rows(5), max_eps: f64::INFINITY, search_options: SearchOptions::default() }
    }
}

impl Optics {
    /// Returns the default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// The number of rows within a row's core distance, **including the row itself**. 5 by default.
    pub fn min_samples(mut self, size: impl Into<Size>) -> Self {
        self.min_samples = size.into();
        self
    }

    /// The maximum distance between neighbors. Infinite by default, which is no slower.
    pub fn max_eps(mut self, distance: f64) -> Self {
        self.max_eps = distance;
        self
    }

    /// The distance metric. Euclidean by default.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// The engine, which must be exact. By default it is selected for the data.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.search_options.algorithm = algorithm;
        self
    }

    /// A handle for cancellation and progress reports.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    /// Computes the cluster ordering of `data`.
    pub fn fit<'a>(&self, data: impl Into<Data<'a>>) -> Result<Reachability> {
        self.fit_data(data.into())
    }

    /// Not generic, so that it is compiled once, with this crate.
    fn fit_data(&self, data: Data) -> Result<Reachability> {
        self.min_samples.check_range("min_samples")?;
        check_parameter(self.max_eps >= 0.0, "max_eps", "at least 0", self.max_eps)?;
        self.search_options.metric.check_distance("max_eps", self.max_eps)?;
        run_in_pool(data.rows(), || {
            let prepared = PreparedIndex::new_exact(data, &self.search_options)?;
            let (permutation, omitted) = (prepared.index.permutation(), &prepared.omitted);
            let min_samples = self.min_samples.to_row_count(permutation.len());
            let (seeds, mut core_distances) =
                with_index!(&prepared.index, index => self.order_rows(&prepared, index, min_samples)?);
            for distance in core_distances.iter_mut().filter(|distance| **distance > self.max_eps) {
                *distance = f64::INFINITY;
            }

            let (mut reachability, mut predecessor) =
                (vec![f64::INFINITY; data.rows()], vec![None; data.rows()]);
            for seed in seeds.iter().filter(|seed| seed.reachability.is_finite()) {
                reachability[seed.row as usize] = seed.reachability;
                predecessor[seed.row as usize] = Some(seed.predecessor as usize);
            }
            omitted.mark_nan(&mut reachability);
            let mut labels = vec![-1; data.rows()];
            omitted.mark_labels(&mut labels);
            let excluded_rows = omitted.0.iter().map(|entry| entry.0 as usize);
            Ok(Reachability {
                ordering: seeds.iter().map(|seed| seed.row as usize).chain(excluded_rows.clone()).collect(),
                reachability,
                core_distances: omitted.scatter_to_rows(permutation, &core_distances, f64::INFINITY),
                predecessor,
                excluded_labels: excluded_rows.map(|row| labels[row]).collect(),
                min_samples,
                max_eps: self.max_eps,
                is_haversine: self.search_options.metric == Metric::Haversine,
            })
        })
    }

    /// Returns the included rows in processing order, and each slot's core distance.
    fn order_rows<T: Float>(
        &self,
        prepared: &PreparedIndex,
        index: &Index<T>,
        min_samples: usize,
    ) -> Result<(Vec<Seed>, Vec<f64>)> {
        let (conversion, control) = (prepared.conversion(), &self.search_options.control);
        // Without a candidate graph each precomputed distance is read once, which is no more than
        // building the graph would take.
        let uses_graph = (index.dim() > 0 || index.as_inverted().is_some()) && index.len() >= min_samples;
        // The neighbor lists exist twice while the lists of the parallel tasks are concatenated.
        let stores_lists = uses_graph && min_samples <= get_max_neighbor_count(index.dim());
        let list_bytes = if stores_lists { 2 * min_samples * size_of::<u32>() } else { 0 };
        let peak_bytes = index.len().saturating_mul(PEAK_BYTES_PER_ROW + list_bytes);
        check_allocation(peak_bytes, || {
            format!("ordering {} rows with min_samples={min_samples}", index.len())
        })?;

        let (mst_edges, core_distances) = if uses_graph {
            let tree = build_mst(prepared, min_samples, 1.0, &self.search_options)?;
            (Some(tree.edges), tree.slot_core_distances)
        } else {
            (None, CoreDistances::compute(index, min_samples, None, control)?.to_distances(index, conversion))
        };
        // Adding 0 turns -0 into 0, since radii are compared by their bit patterns.
        let max_eps = self.max_eps + 0.0;
        let context = OpticsContext { index, conversion, core_distances: &core_distances, max_eps, control };
        let graph = mst_edges.map(|edges| CandidateGraph::new(context, edges, min_samples)).transpose()?;
        Ok((compute_ordering(context, graph.as_ref())?, core_distances))
    }
}
