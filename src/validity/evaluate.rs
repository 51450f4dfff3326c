//! The options of DBCV, and the score from each cluster's sparseness and separation.

use rayon::prelude::*;

use super::cluster_tree::find_interior;
use super::core_distances::{DensityFormula, MemberDensities, compute_densities};
use super::members::ClusterMembers;
use crate::engine::{PreparedIndex, SearchOptions, with_index};
use crate::index::Index;
use crate::input::{Data, Points};
use crate::kernel::{Block, Float, LANES, as_flat_mut};
use crate::metric::{DistanceConversion, Metric, Omission};
use crate::mst::boruvka::{EdgeSource, Round};
use crate::mst::{IndexEdges, MutualReachability};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};
use crate::util::parallel::run_in_pool;
use crate::util::sum::sum_unordered;

/// Density-based clustering validation (DBCV), which compares the density between clusters with the
/// density within them. Memory is linear, and time is quadratic in the size of each cluster.
///
/// ```
/// use rhdb::{Points, Validity};
///
/// let points = Points::new(&[0.0, 1.0, 2.0, 3.0, 20.0, 21.0, 22.0, 23.0], 1)?;
/// assert!(Validity::new().evaluate(points, &[0, 0, 0, 0, 1, 1, 1, 1])?.score > 0.9);
/// assert!(Validity::new().evaluate(points, &[0, 1, 0, 1, 0, 1, 0, 1])?.score < 0.0);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Validity {
    pub(crate) dimensions: Option<f64>,
    pub(crate) raw_distances: bool,
    pub(crate) search_options: SearchOptions,
}

/// The result of [`Validity::evaluate`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ValidityScores {
    /// From -1 to 1: the mean over the rows of their cluster's validity, with 0 for noise.
    pub score: f64,
    /// In ascending order of label.
    pub clusters: Vec<ClusterValidity>,
}

/// The validity of one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct ClusterValidity {
    /// The cluster's label.
    pub label: i64,
    /// The number of its rows, excluding those that are invalid under the metric.
    pub size: usize,
    /// `(separation - sparseness) / max(separation, sparseness)`. It is 0 for a cluster of one row,
    /// which counts as noise, and if there is no other cluster.
    pub validity: f64,
    /// The maximum edge weight between two internal (non-leaf) rows of its minimum spanning tree.
    pub sparseness: f64,
    /// The minimum mutual reachability from one of its internal rows to one of another cluster.
    pub separation: f64,
}

impl Validity {
    /// The default options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the distance metric. The default is Euclidean.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// Sets the dimension in the paper's density estimate. The default is the column count. Precomputed
    /// distances have no default.
    pub fn dimensions(mut self, dimensions: f64) -> Self {
        self.dimensions = Some(dimensions);
        self
    }

    /// Uses distances instead of mutual reachability, which favors elongated clusters.
    pub fn raw_distances(mut self, enabled: bool) -> Self {
        self.raw_distances = enabled;
        self
    }

    /// Sets a handle for cancellation and progress reports.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    /// Scores `labels`, in which negative values are noise. Rows that are not finite are excluded.
    pub fn evaluate(&self, points: Points, labels: &[i64]) -> Result<ValidityScores> {
        let rule = format!("as long as the data, which has {} rows", points.rows());
        check_parameter(
            labels.len() == points.rows(),
            "labels",
            &rule,
            format!("of length {}", labels.len()),
        )?;
        let has_dimensions = self.dimensions.is_some() || self.search_options.metric != Metric::Precomputed;
        check_parameter(has_dimensions, "dimensions", "given for precomputed distances", "missing")?;
        let dimensions = self.dimensions.unwrap_or(points.columns() as f64);
        check_parameter((0.5..=1e9).contains(&dimensions), "dimensions", "from 0.5 to 1e9", dimensions)?;
        run_in_pool(points.rows(), || {
            let prepared = self.prepare_index(points, labels)?;
            let mut clusters = self.score_clusters(&prepared, labels, dimensions)?;
            let invalid_rows =
                prepared.omitted.0.iter().filter(|(_, reason)| *reason != Omission::ZeroWeight);
            let valid_row_count = points.rows() - invalid_rows.clone().count();
            // A label is reported even if all its rows are invalid. The stable sort keeps the scored entry first.
            let invalid_labels =
                invalid_rows.map(|&(row, _)| labels[row as usize]).filter(|&label| label >= 0);
            clusters.extend(invalid_labels.map(|label| ClusterValidity {
                label,
                size: 0,
                validity: 0.0,
                sparseness: 0.0,
                separation: f64::INFINITY,
            }));
            clusters.sort_by_key(|cluster| cluster.label);
            clusters.dedup_by_key(|cluster| cluster.label);
            // `sum_unordered` requires non-negative terms, so each sign is summed separately.
            let sum_with_sign = |sign: f64| {
                let terms =
                    clusters.iter().map(|cluster| (sign * cluster.validity).max(0.0) * cluster.size as f64);
                sum_unordered(&mut terms.collect::<Vec<_>>())
            };
            let score = (sum_with_sign(1.0) - sum_with_sign(-1.0)) / valid_row_count.max(1) as f64;
            Ok(ValidityScores { score, clusters })
        })
    }

    /// Excludes noise from the index by a weight of 0, unless the metric's parameters are estimated from all rows.
    fn prepare_index<'a>(&self, points: Points<'a>, labels: &[i64]) -> Result<PreparedIndex<'a>> {
        let is_estimated =
            matches!(self.search_options.metric, Metric::SEuclidean(None) | Metric::Mahalanobis(None));
        let weights = (!is_estimated).then(|| labels.iter().map(|&label| f64::from(label >= 0)).collect());
        PreparedIndex::new_exact(
            Data::Points(points),
            &SearchOptions { weights, ..self.search_options.clone() },
        )
    }

    /// Scores every cluster that has a row in the index.
    fn score_clusters(
        &self,
        prepared: &PreparedIndex,
        labels: &[i64],
        dimensions: f64,
    ) -> Result<Vec<ClusterValidity>> {
        let permutation = prepared.index.permutation();
        let get_label = |slot: &u32| labels[permutation[*slot as usize] as usize];
        let mut slots: Vec<u32> = (0..permutation.len() as u32).filter(|slot| get_label(slot) >= 0).collect();
        slots.par_sort_unstable_by_key(get_label);
        let clusters: Vec<&[u32]> = slots.chunk_by(|a, b| get_label(a) == get_label(b)).collect();
        let distances = with_index!(&prepared.index, index => {
            self.compute_sparseness_and_separation(index, prepared.conversion(), &clusters, dimensions)?
        });
        let has_multiple_clusters = clusters.iter().filter(|slots| slots.len() > 1).count() > 1;
        let score_cluster = |(slots, (sparseness, separation)): (&[u32], (f64, f64))| {
            // Written as ratios, so that an infinite sparseness or separation produces no NaN.
            let validity = if !has_multiple_clusters || slots.len() < 2 || separation == sparseness {
                0.0
            } else if separation > sparseness {
                1.0 - sparseness / separation
            } else {
                separation / sparseness - 1.0
            };
            ClusterValidity {
                label: get_label(&slots[0]),
                size: slots.len(),
                validity,
                sparseness,
                separation,
            }
        };
        Ok(clusters.into_iter().zip(distances).map(score_cluster).collect())
    }

    /// Returns `(sparseness, separation)`, in the metric's units, for each list of slots in `clusters`.
    fn compute_sparseness_and_separation<T: Float>(
        &self,
        index: &Index<T>,
        conversion: DistanceConversion,
        clusters: &[&[u32]],
        dimensions: f64,
    ) -> Result<Vec<(f64, f64)>> {
        let control = &self.search_options.control;
        control.begin_stage(
            "cluster trees",
            clusters.iter().map(|slots| 2 * slots.len().div_ceil(LANES)).sum(),
        )?;
        let formula = DensityFormula::new(conversion, dimensions);
        let analyze_cluster = |slots: &&[u32]| {
            let members = ClusterMembers::new(index, slots, control)?;
            let densities = match self.raw_distances {
                true => MemberDensities::new_uniform(members.leaf_count()),
                false => compute_densities(&members, formula, control)?,
            };
            find_interior(&members, &densities, control)
        };
        let interiors: Vec<_> =
            clusters.par_iter().with_max_len(1).map(analyze_cluster).collect::<Result<_>>()?;

        // The separation is each cluster's minimum outgoing edge, which one Borůvka round finds. An infinite
        // core distance excludes the rows that are not internal. Noise is one more component, which does not search.
        let mut core_rdists = vec![Block::splat(T::INFINITY); index.leaf_count()];
        let mut components = vec![[clusters.len() as u32; LANES]; index.leaf_count()];
        for ((component, slots), interior) in (0..).zip(clusters).zip(&interiors) {
            slots.iter().for_each(|&slot| components.as_flattened_mut()[slot as usize] = component);
            interior
                .internal_rows
                .iter()
                .for_each(|&(slot, rdist)| as_flat_mut(&mut core_rdists)[slot as usize] = rdist);
        }
        let round = Round::new(components, clusters.iter().map(|_| f64::INFINITY).chain([0.0]));
        if clusters.len() > 1 {
            control.begin_stage("separation", index.leaf_count())?;
            let reachability = MutualReachability { conversion, alpha: 1.0 };
            IndexEdges::new(index, &core_rdists, Default::default(), reachability, control)
                .find_edges(&round)?;
        }
        let rdists = (0..)
            .zip(interiors)
            .map(|(component, interior)| (interior.sparseness, round.upper_bound(component)));
        Ok(rdists
            .map(|(sparseness, separation)| {
                (conversion.rdist_to_dist(sparseness), conversion.rdist_to_dist(separation))
            })
            .collect())
    }
}
