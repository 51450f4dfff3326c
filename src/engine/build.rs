//! Builds the kind of index that an algorithm needs.

use super::algorithm::Algorithm;
use super::cost_model::select_algorithm;
use super::options::SearchOptions;
use crate::index::{
    BoundingVolume, BruteForceIndex, DistanceGraph, DistanceMatrix, Index, IndexKind, InvertedIndex, Tree,
};
use crate::input::{Graph, Points};
use crate::kernel::Float;
use crate::kernel::int8::QuantizerConfig;
use crate::metric::{FittedMetric, RowTransform, Rows};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};

/// Prim's algorithm uses an index only for core distances. Up to this many columns, a tree finds them faster.
const MAX_PRIM_TREE_DIM: usize = 32;

/// Builds an index over the input rows `row_ids`. Returns it with the algorithm, which is never `Auto`.
pub(crate) fn build_index<T: Float>(
    rows: Rows,
    mut row_ids: Vec<u32>,
    options: &SearchOptions,
) -> Result<(Index<'static, T>, Algorithm)> {
    let (control, kernel) = (&options.control, rows.metric.kernel);
    if let Some(metric) = &rows.metric.sparse {
        let is_supported = matches!(options.algorithm, Algorithm::Auto | Algorithm::Prim | Algorithm::Brute);
        let rule = "auto, prim or brute for sparse rows, packed bits or a metric of counts";
        check_parameter(is_supported, "algorithm", rule, options.algorithm)?;
        // Borůvka's algorithm is faster at every size, so it also runs in place of Prim's.
        let kind = IndexKind::Inverted(InvertedIndex::new(metric, rows.points, &mut row_ids, control)?);
        return Ok((Index { permutation: row_ids, kind }, Algorithm::Brute));
    }
    // Below 1, the triangle inequality does not hold.
    let p = kernel.norm.exponent();
    check_parameter(
        options.algorithm != Algorithm::BallTree || p >= 1.0,
        "p",
        "at least 1 for a ball tree",
        p,
    )?;
    let algorithm = match options.algorithm {
        Algorithm::Auto => match select_algorithm(rows, &row_ids, control)? {
            (algorithm, Some(index)) => return Ok((index, algorithm)),
            (algorithm, None) => algorithm,
        },
        algorithm => algorithm,
    };
    let kind = match (algorithm, kernel.dim) {
        (Algorithm::BallTree, _) => {
            IndexKind::Tree(Tree::new(rows, &mut row_ids, BoundingVolume::Ball, control)?)
        }
        (Algorithm::KdTree, _) | (Algorithm::Prim, ..=MAX_PRIM_TREE_DIM) => {
            IndexKind::Tree(Tree::new(rows, &mut row_ids, BoundingVolume::Box, control)?)
        }
        _ => {
            let (config, seed) = match algorithm {
                // An approximate result depends on the int8 codes, so they must not depend on the machine.
                Algorithm::NnDescent => (QuantizerConfig::PORTABLE, options.descent.seed),
                _ => (QuantizerConfig::native(), 0),
            };
            IndexKind::BruteForce(BruteForceIndex::new(rows, &mut row_ids, config, seed, control)?)
        }
    };
    Ok((Index { permutation: row_ids, kind }, algorithm))
}

/// Builds an index over row-major `values` that `metric` has already transformed. Row ids start at 0.
pub(crate) fn build_transformed_index<T: Float>(
    values: &[T],
    metric: &FittedMetric,
    algorithm: Algorithm,
    control: &Control,
) -> Result<Index<'static, T>> {
    let options = SearchOptions { algorithm, control: control.clone(), ..SearchOptions::default() };
    Ok(build_index_from_values(values, metric, &options)?.0)
}

/// [`build_transformed_index`] with all search options. Also returns the algorithm.
pub(crate) fn build_index_from_values<T: Float>(
    values: &[T],
    metric: &FittedMetric,
    options: &SearchOptions,
) -> Result<(Index<'static, T>, Algorithm)> {
    let points = Points::from_floats(values, metric.kernel.dim);
    let rows = Rows { points, metric: &FittedMetric { transform: RowTransform::Scale(1.0), ..*metric } };
    build_index(rows, (0..points.rows() as u32).collect(), options)
}

/// Builds an index over the rows `row_ids` of a dense distance matrix.
pub(super) fn build_matrix_index<'a, T: Float>(
    values: &'a [T],
    column_count: usize,
    row_ids: Vec<u32>,
    control: &Control,
) -> Result<Index<'a, T>> {
    Ok(Index {
        kind: IndexKind::DistanceMatrix(DistanceMatrix::new(values, column_count, control)?),
        permutation: row_ids,
    })
}

/// Builds an index over the rows `row_ids` of a sparse distance graph.
pub(super) fn build_graph_index<T: Float>(
    graph: Graph,
    row_ids: Vec<u32>,
    control: &Control,
) -> Result<Index<'static, T>> {
    Ok(Index {
        kind: IndexKind::DistanceGraph(DistanceGraph::new(graph, &row_ids, control)?),
        permutation: row_ids,
    })
}
