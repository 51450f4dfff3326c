//! A sharded fit whose workers run in this process equals the local fit.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::bounding_box::compute_box_bounds;
use super::coordinator::Coordinator;
use super::edge_search::RoundInput;
use super::neighbor_lists::NeighborLists;
use super::remote_edges::{ChunkLayout, EdgeRequest, RowMinEdges, Workers};
use super::shard::{Shard, ShardRows};
use crate::engine::Algorithm;
use crate::hdbscan::{Clustering, Hdbscan};
use crate::input::Points;
use crate::metric::{FittedMetric, Metric, Rows};
use crate::mst::{Edge, MutualReachability};
use crate::neighbors::CoreCriterion;
use crate::util::error::Result;

struct InProcessWorkers<'a> {
    shards: Vec<Shard<f64>>,
    lists: Vec<NeighborLists>,
    core_rdists: &'a [f64],
    components: Vec<u32>,
    reachability: MutualReachability,
}

impl InProcessWorkers<'_> {
    fn get_round_input(&self) -> RoundInput<'_> {
        RoundInput {
            core_rdists: self.core_rdists,
            components: &self.components,
            reachability: self.reachability,
        }
    }
}

impl Workers for InProcessWorkers<'_> {
    fn find_listed_edges(&mut self, components: &[u32]) -> Result<RowMinEdges> {
        self.components = components.to_vec();
        let mut min_edges = RowMinEdges::default();
        let lists = self.lists.iter().flat_map(|lists| lists.radii.iter().zip(&lists.entries));
        for (row_id, (&radius, entries)) in lists.enumerate() {
            min_edges.push_row(row_id, radius, entries.iter().copied(), self.get_round_input());
        }
        Ok(min_edges)
    }

    fn find_min_edges(&mut self, requests: &[EdgeRequest]) -> Result<Vec<Edge>> {
        let mut edges = Vec::new();
        for request in requests {
            let (source, round) = (&self.shards[request.chunk], self.get_round_input());
            if request.target_chunks == [request.chunk] {
                edges.extend(source.find_internal_edges(&request.row_ids, &request.upper_bounds, round));
                continue;
            }
            let find_position = |row_id: u32| request.row_ids.binary_search(&row_id).ok();
            let (values, row_ids) = source.gather_rows(|id| find_position(id).is_some());
            let upper_bounds: Vec<f64> =
                row_ids.iter().map(|&id| request.upper_bounds[find_position(id).unwrap()]).collect();
            let queries = ShardRows { values: &values, row_ids: &row_ids };
            for &target in &request.target_chunks {
                edges.extend(self.shards[target].find_cross_edges(queries, &upper_bounds, round));
            }
        }
        Ok(edges)
    }
}

/// Returns the complete neighbor lists of each shard, and each row's lower bound to the other shards.
fn search_shard_pairs(
    shards: &[Shard<f64>],
    required_count: usize,
) -> Result<(Vec<NeighborLists>, Vec<f64>)> {
    let mut lists =
        shards.iter().map(|shard| shard.search_self(required_count)).collect::<Result<Vec<_>>>()?;
    let mut cross_rdists: Vec<_> = lists.iter().map(|lists| vec![f64::INFINITY; lists.radii.len()]).collect();
    for (a, b) in (0..shards.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let (values, row_ids) = shards[a].gather_rows(|_| true);
        let [mut part_a, mut part_b] =
            [a, b].map(|chunk| NeighborLists::new(lists[chunk].radii.clone(), lists[chunk].max_length));
        let queries = ShardRows { values: &values, row_ids: &row_ids };
        let [bounds_a, bounds_b] = shards[b].cross_search(queries, &mut part_a, &mut part_b)?;
        for (chunk, part, bounds) in [(a, part_a, bounds_a), (b, part_b, bounds_b)] {
            lists[chunk] = lists[chunk].clone().merge_lists(part);
            cross_rdists[chunk].iter_mut().zip(bounds).for_each(|(min, bound)| *min = min.min(bound));
        }
    }
    Ok((lists, cross_rdists.concat()))
}

/// Runs the steps of `rhdb.dask` on `values`, whose rows must all be included. Row ids follow the first column.
fn fit_sharded(options: &Hdbscan, values: &[f64], dim: usize, chunk_row_count: usize) -> Result<Clustering> {
    let (search_options, points) = (&options.search_options, Points::new(values, dim)?);
    let (metric, _) = FittedMetric::fit(&search_options.metric, points, None, &search_options.control)?;
    let (coordinator, row_count) = (Coordinator::new(options.clone(), points.rows())?, points.rows() as u32);
    let (row_ids, mut permutation): (Vec<u32>, Vec<u32>) = (0..row_count).zip(0..).unzip();
    permutation.sort_by_key(|&row| values[row as usize * dim] as u32);
    let mut transformed = vec![0.0; values.len()];
    Rows { points, metric: &metric }.write_rows(&permutation, &mut transformed, dim);
    let shards = (transformed.chunks(chunk_row_count * dim).zip(row_ids.chunks(chunk_row_count)))
        .map(|(values, row_ids)| Shard::new(ShardRows { values, row_ids }, &metric, search_options))
        .collect::<Result<Vec<_>>>()?;
    let (lists, cross_rdists) = search_shard_pairs(&shards, coordinator.count_required_neighbors().unwrap())?;
    let weights = coordinator.gather_weights(&permutation);
    let criterion = CoreCriterion { min_samples: coordinator.min_samples(), weights: weights.as_deref() };
    let core_rdists: &Vec<f64> =
        &lists.iter().flat_map(|lists| lists.clone().compute_core_rdists(criterion)).collect();
    let boxes: Vec<f64> = shards.iter().flat_map(Shard::compute_bounding_box).collect();
    let layout = ChunkLayout {
        permutation: &permutation,
        offsets: &Vec::from_iter((0..row_count).step_by(chunk_row_count).chain([row_count])),
        min_rdists: &compute_box_bounds::<f64>(&metric, &boxes),
        core_rdists,
        cross_rdists: &cross_rdists,
        conversion: metric.conversion,
    };
    let (engine, reachability) =
        (shards[0].engine, MutualReachability { conversion: metric.conversion, alpha: options.alpha });
    let mut workers = InProcessWorkers { shards, lists, core_rdists, components: Vec::new(), reachability };
    coordinator.build_clustering(coordinator.find_mst_edges(layout, &mut workers)?, layout, engine)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    /// The rows are separated groups on an integer grid, so they have ties, duplicates and parallel rows,
    /// and the edges between groups are not in the neighbor lists.
    #[test]
    fn sharded_fit_equals_local_fit(
        rows in prop::collection::vec((0..4_u8, prop::array::uniform3(1..6_u8), 1..9_u8), 40..300),
        dim in prop::sample::select(vec![2, 3, 40]),
        chunk_row_count in 7..150_usize,
        min_samples in 1..10_usize,
        metric in prop::sample::select(vec![Metric::Euclidean, Metric::Manhattan, Metric::Cosine]),
        algorithm in prop::sample::select(vec![Algorithm::KdTree, Algorithm::BallTree, Algorithm::Brute]),
        alpha in prop::sample::select(vec![1.0, 1.3]),
        is_weighted in any::<bool>(),
    ) {
        let values: Vec<f64> = (rows.iter())
            .flat_map(|&(group, cell, _)| (0..dim).map(move |column| f64::from(20 * group + cell[column % 3])))
            .collect();
        let mut options = Hdbscan::new().min_samples(min_samples).metric(metric).algorithm(algorithm).alpha(alpha);
        if is_weighted {
            options = options.sample_weight(rows.iter().map(|row| f64::from(row.2) / 4.0).collect::<Vec<_>>());
        }
        let expected = options.fit(Points::new(&values, dim).unwrap()).unwrap();
        let actual = fit_sharded(&options, &values, dim, chunk_row_count).unwrap();
        prop_assert_eq!(actual.spanning_tree().core_distances(), expected.spanning_tree().core_distances());
        prop_assert_eq!(actual.spanning_tree().weights(), expected.spanning_tree().weights());
        prop_assert_eq!(actual.labels(), expected.labels());
        prop_assert_eq!(actual.probabilities(), expected.probabilities());
        prop_assert_eq!(actual.outlier_scores(), expected.outlier_scores());
    }
}
