//! The first stage of every fit: validation, fitting the metric and building the index.

use super::algorithm::Algorithm;
use super::build::{build_graph_index, build_index, build_matrix_index};
use super::options::SearchOptions;
use crate::index::Index;
use crate::input::{Data, Points, Values, check_fit_row_count, quantize_weights, with_values};
use crate::metric::{DistanceConversion, FittedMetric, Metric, Omitted, Rows};
use crate::util::error::{Result, check_allocation, check_parameter};

/// The memory per row that a fit needs with any algorithm, in addition to its copy of the input.
const MIN_BYTES_PER_ROW: usize = 85;
/// An upper bound on the memory per row that a fit allocates after building a tree or a precomputed index.
const MAX_BYTES_PER_ROW: usize = 130;
/// The same bound for the all-pairs pass, which keeps a candidate list per row.
const MAX_ALL_PAIRS_BYTES_PER_ROW: usize = 1024;

/// An index of either float type.
pub(crate) enum AnyIndex<'a> {
    F32(Index<'a, f32>),
    F64(Index<'a, f64>),
}

/// Evaluates `$body` with `$index` bound to the [`Index`] in an [`AnyIndex`].
macro_rules! with_index {
    ($any_index:expr, $index:ident => $body:expr) => {
        match $any_index {
            $crate::engine::AnyIndex::F32($index) => $body,
            $crate::engine::AnyIndex::F64($index) => $body,
        }
    };
}
pub(crate) use with_index;

impl AnyIndex<'_> {
    /// The input row in each slot.
    pub fn permutation(&self) -> &[u32] {
        with_index!(self, index => &index.permutation)
    }

    /// See [`Index::into_owned`].
    pub fn into_owned(self) -> Option<AnyIndex<'static>> {
        match self {
            Self::F32(index) => index.into_owned().map(AnyIndex::F32),
            Self::F64(index) => index.into_owned().map(AnyIndex::F64),
        }
    }
}

/// Validated and indexed input. The index is empty if every row was omitted.
pub(crate) struct PreparedIndex<'a> {
    pub index: AnyIndex<'a>,
    /// The selected algorithm, which is never `Auto`.
    pub algorithm: Algorithm,
    /// `None` for precomputed distances.
    pub metric: Option<FittedMetric>,
    pub omitted: Omitted,
    /// The quantized sample weight of each slot.
    pub weights: Option<Vec<f64>>,
}

impl<'a> PreparedIndex<'a> {
    /// Validates `data` and `options`, and builds the index.
    pub fn new(data: Data<'a>, options: &SearchOptions) -> Result<Self> {
        let row_count = data.rows();
        check_fit_row_count(row_count)?;
        check_fit_memory(estimate_index_bytes(data, options) + MIN_BYTES_PER_ROW * row_count, row_count)?;
        let weights =
            options.weights.as_deref().map(|weights| quantize_weights(weights, row_count)).transpose()?;
        let prepared = match data {
            Data::Points(points) if options.metric != Metric::Precomputed => {
                Self::from_features(points, weights, options)?
            }
            _ => Self::from_precomputed(data, weights, options)?,
        };
        prepared.finish_preparation()
    }

    /// Reorders `weights`, which must be indexed by input row, by slot. Checks that a fit has enough memory.
    pub fn finish_preparation(self) -> Result<Self> {
        let permutation = self.index.permutation();
        let row_count = permutation.len() + self.omitted.0.len();
        let has_all_pairs = with_index!(&self.index, index => index.as_all_pairs().is_some() || index.as_inverted().is_some());
        let row_bytes = if has_all_pairs { MAX_ALL_PAIRS_BYTES_PER_ROW } else { MAX_BYTES_PER_ROW };
        check_fit_memory(row_count * row_bytes, row_count)?;
        let weights =
            self.weights.map(|weights| permutation.iter().map(|&row| weights[row as usize]).collect());
        Ok(Self { weights, ..self })
    }

    /// Like [`new`](Self::new), for a computation that has no approximate variant.
    pub fn new_exact(data: Data<'a>, options: &SearchOptions) -> Result<Self> {
        let is_exact = options.algorithm != Algorithm::NnDescent;
        check_parameter(is_exact, "algorithm", "an exact engine here, such as auto", options.algorithm)?;
        Self::new(data, options)
    }

    /// The conversion between the index's rdists and the metric's distances.
    pub fn conversion(&self) -> DistanceConversion {
        self.metric.as_ref().map_or(DistanceConversion::IDENTITY, |metric| metric.conversion)
    }

    /// Fits the metric and builds the index. `points` may be empty. The result has `weights` by input row.
    pub fn from_features(points: Points, weights: Option<Vec<f64>>, options: &SearchOptions) -> Result<Self> {
        let (metric, omitted) =
            FittedMetric::fit(&options.metric, points, weights.as_deref(), &options.control)?;
        let (rows, row_ids) = (Rows { points, metric: &metric }, omitted.list_included_rows(points.rows()));
        let (index, algorithm) = if metric.is_f64 {
            build_index(rows, row_ids, options).map(|(index, algorithm)| (AnyIndex::F64(index), algorithm))?
        } else {
            build_index(rows, row_ids, options).map(|(index, algorithm)| (AnyIndex::F32(index), algorithm))?
        };
        Ok(Self { index, algorithm, metric: Some(metric), omitted, weights })
    }

    fn from_precomputed(data: Data<'a>, weights: Option<Vec<f64>>, options: &SearchOptions) -> Result<Self> {
        if let Data::Points(matrix) = data {
            matrix.check_distance_matrix()?;
        }
        let algorithm = match (options.algorithm, data) {
            (Algorithm::Auto, Data::Points(_)) => Algorithm::Prim,
            (Algorithm::Auto, Data::Graph(_)) => Algorithm::Brute,
            (algorithm, _) => algorithm,
        };
        let rule = "auto, prim or brute for precomputed distances or a metric that is not native";
        check_parameter(
            matches!(algorithm, Algorithm::Prim | Algorithm::Brute),
            "algorithm",
            rule,
            algorithm,
        )?;
        let omitted = options.excluded_rows.clone().with_zero_weight_rows(weights.as_deref());
        let (row_ids, control) = (omitted.list_included_rows(data.rows()), &options.control);
        let index = match data {
            Data::Points(matrix) => match matrix.values {
                Values::F32(values) => {
                    AnyIndex::F32(build_matrix_index(values, matrix.columns(), row_ids, control)?)
                }
                Values::F64(values) => {
                    AnyIndex::F64(build_matrix_index(values, matrix.columns(), row_ids, control)?)
                }
            },
            Data::Graph(graph) => match graph.distances {
                Values::F32(_) => AnyIndex::F32(build_graph_index(graph, row_ids, control)?),
                Values::F64(_) => AnyIndex::F64(build_graph_index(graph, row_ids, control)?),
            },
        };
        Ok(Self { index, algorithm, metric: None, omitted, weights })
    }
}

fn check_fit_memory(bytes: usize, row_count: usize) -> Result<()> {
    check_allocation(bytes, || format!("clustering {row_count} rows"))
}

/// Estimates the size of the index's copy of `data`.
fn estimate_index_bytes(data: Data, options: &SearchOptions) -> usize {
    match data {
        Data::Points(_) if options.metric == Metric::Precomputed => 0,
        // An inverted index checks its memory when the nonzero values have been counted.
        Data::Points(points) if !points.is_dense() => 0,
        // The rows, plus their int8 codes or their bounding boxes.
        Data::Points(points) => with_values!(points.values, values => size_of_val(values)) / 2 * 3,
        // A neighbor and a distance for each direction of each edge.
        Data::Graph(graph) => 4 * with_values!(graph.distances, values => size_of_val(values)),
    }
}
