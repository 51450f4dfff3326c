//! Seeded property tests: no filter's lower bound exceeds the true distance.

use std::sync::Mutex;

use rand::prelude::*;
use rand_distr::StandardNormal;

use super::int8_filter::relaxed_to_distances;
use super::quantizer::{Codes, PanelCodes};
use super::storage::BruteForceIndex;
use super::tile::{CHUNK_ROWS, iter_micro_tiles};
use super::{Candidate, ChunkThresholds, PairHandler};
use crate::kernel::distance::GenericKernel;
use crate::kernel::int8::{Int8Kernel, QuantizerConfig};
use crate::kernel::{Block, Float, LANES, Norm, as_flat, as_flat_mut, with_simd};
use crate::util::control::Control;

/// Maps a row index, a column index and a standard normal value to an entry.
type Distribution = fn(usize, usize, f64) -> f64;

const DISTRIBUTIONS: [(&str, Distribution); 9] = [
    ("normal", |_, _, noise| noise),
    ("large offset", |_, _, noise| 1e6 + noise),
    ("dominant column", |_, column, noise| if column == 0 { 1e5 * noise } else { noise }),
    ("outliers", |row, _, noise| if row % 13 == 5 { 1e25 * noise } else { noise }),
    ("tight clusters", |row, column, noise| ((row % 3 * (column + 1)) as f64).sin() + 1e-6 * noise),
    ("sparse binary", |_, _, noise| f64::from(noise > 1.8)),
    // These quantize without error, so only the rounding margins separate bound and distance.
    ("signs", |row, _, noise| if row % 2 == 0 { 0.0 } else { noise.signum() }),
    // Residuals are parallel to differences, so the triangle inequality is tight.
    ("collinear", |row, column, _| if column == 0 { row as f64 % 2.0 * 1e3 } else { row as f64 / 16.0 }),
    ("tiny", |_, _, noise| 1e-30 * noise),
];

fn generate_rows<T: Float>(
    (row_count, dim): (usize, usize),
    seed: u64,
    distribution: impl Fn(usize, usize, f64) -> f64,
) -> Vec<Block<T>> {
    let mut rng = StdRng::seed_from_u64(seed);
    let mut rows = vec![Block::default(); row_count * dim.div_ceil(LANES)];
    for (row, values) in rows.chunks_mut(dim.div_ceil(LANES)).enumerate() {
        for (column, value) in as_flat_mut(values)[..dim].iter_mut().enumerate() {
            *value = T::from_f64(distribution(row, column, rng.sample(StandardNormal)));
        }
    }
    rows
}

fn build_index<T: Float>(rows: Vec<Block<T>>, dim: usize, kernel: Int8Kernel) -> BruteForceIndex<T> {
    let max_magnitude = as_flat(&rows).iter().map(|value| value.to_f64().abs()).fold(0.0, f64::max);
    let distance_kernel = GenericKernel { norm: Norm::SquaredL2, dim };
    BruteForceIndex::from_padded_rows(rows, max_magnitude, distance_kernel, kernel, 0, &Control::new())
        .unwrap()
}

/// Returns the distance from `query` to `slot` in bound units, computed in float64.
fn compute_true_distance<T: Float>(index: &BruteForceIndex<T>, query: &[Block<T>], slot: usize) -> f64 {
    let differences =
        as_flat(query).iter().zip(as_flat(index.row(slot))).map(|(a, b)| a.to_f64() - b.to_f64());
    differences.map(|difference| difference * difference).sum::<f64>().sqrt() * index.bound_scale
}

/// Asserts that both int8 bounds, from each of `queries` to the first chunk of `references`, are at most the
/// true distance. Returns the largest ratio of bound to distance.
fn assert_valid_bounds<T: Float>(
    index: &BruteForceIndex<T>,
    references: &Codes,
    (queries, query_codes): (&[Block<T>], &Codes),
    case: &str,
) -> f64 {
    let (panels, mut max_ratio) = (PanelCodes::new(query_codes), 0.0_f64);
    let mut sums = vec![[Block::default(); 1]; CHUNK_ROWS];
    for (leaf, queries) in queries.chunks(LANES * index.blocks_per_row()).enumerate() {
        panels.multiply(references, index.chunk_slots(0), leaf, &mut sums);
        for slot in index.chunk_slots(0) {
            let (leaf_factors, factors, sums) =
                (&panels.factors[leaf], &references.factors[slot], &sums[slot][0]);
            let all_bounds = with_simd!(simd => {
                let relaxed = leaf_factors.compute_relaxed_bounds(simd, factors, sums).to_block();
                [leaf_factors.compute_bounds(simd, factors, sums)[0].to_block(), relaxed_to_distances(simd, &relaxed).to_block()]
            });
            for (lane, query) in queries.chunks(index.blocks_per_row()).enumerate() {
                let distance = compute_true_distance(index, query, slot);
                for bound in all_bounds.map(|bounds| f64::from(bounds[lane])) {
                    assert!(
                        bound <= distance,
                        "{case}: slot {slot}, lane {lane}: bound {bound} > {distance}"
                    );
                    max_ratio = max_ratio.max(bound / distance);
                }
            }
        }
    }
    max_ratio
}

/// Returns copies of some indexed rows, followed by multiples of them. The last overflow the filters' range.
fn generate_queries<T: Float>(index: &BruteForceIndex<T>) -> Vec<Block<T>> {
    let scale_rows = |factor: f64| {
        let blocks = (0..LANES).flat_map(|slot| index.row(slot));
        blocks.map(move |block| Block(block.map(|value| T::from_f64(factor * value.to_f64()))))
    };
    [1.0, 1.000_001, -1.0, 30.0, 1e10].into_iter().flat_map(scale_rows).collect()
}

fn assert_valid_int8_bounds<T: Float>() {
    for kernel in Int8Kernel::list_supported() {
        for (name, distribution) in DISTRIBUTIONS {
            for (seed, dim) in (0..).zip([1, 7, 64, 130, 1001]) {
                let index = build_index(generate_rows::<T>((45, dim), seed, distribution), dim, kernel);
                let (quantizer, queries) = (&index.quantizer, generate_queries(&index));
                let rows = queries.chunks(index.blocks_per_row());
                let codes = quantizer.encode_with(rows.len(), |output| quantizer.encode_rows(rows, output));
                let case = format!("{name}, dim={dim}, {kernel:?}");
                let max_ratio = assert_valid_bounds(&index, &index.codes, (&queries, &codes), &case);
                assert!(
                    name != "normal" || max_ratio > 0.95,
                    "{case}: bounds reach only {max_ratio} of the distance"
                );
            }
        }
    }
}

#[test]
fn int8_bounds_never_exceed_true_distance() {
    assert_valid_int8_bounds::<f32>();
    assert_valid_int8_bounds::<f64>();
}

/// Checks the bounds of each PCA filter and a whole search, and returns the filters' configurations.
fn check_pca_filters<T: Float>(
    dim: usize,
    distribution: impl Fn(usize, usize, f64) -> f64,
) -> Vec<(usize, bool)> {
    let kernel = Int8Kernel::new(QuantizerConfig::native());
    let index = build_index(generate_rows::<T>((9400, dim), 1, distribution), dim, kernel);
    let queries = generate_queries(&index);
    for filter in &index.pca_filters {
        let (codes, case) =
            (filter.encode_queries(&index.quantizer, &queries), format!("{:?}", filter.get_configuration()));
        let max_ratio = assert_valid_bounds(&index, &filter.codes, (&queries, &codes), &case);
        assert!(max_ratio > 0.8, "{case}: bounds reach only {max_ratio} of the distance");
    }
    assert_complete_all_pairs_search(&index);
    index.pca_filters.iter().map(|filter| filter.get_configuration()).collect()
}

#[test]
fn pca_bounds_never_exceed_true_distance_in_any_configuration() {
    let make_spectrum = |decay: f64| {
        let deviations: Vec<f64> = (1..=520).map(|rank| f64::from(rank).powf(-decay)).collect();
        move |_: usize, column: usize, noise: f64| noise * deviations[column]
    };
    let configurations = [
        check_pca_filters::<f32>(520, make_spectrum(0.66)),
        check_pca_filters::<f32>(520, make_spectrum(0.72)),
        check_pca_filters::<f64>(520, make_spectrum(0.8)),
        // The projection omits almost nothing, so the bounds are nearly tight.
        check_pca_filters::<f32>(130, |_, column, noise| 1e3 + if column < 6 { noise } else { 1e-3 * noise }),
        check_pca_filters::<f32>(130, |_, _, noise| noise),
    ];
    let expected: [&[(usize, bool)]; 5] =
        [&[(96, true)], &[(64, true), (32, true)], &[(32, true)], &[(32, false)], &[]];
    assert_eq!(configurations, expected);
}

/// Keeps the initial thresholds, and records every candidate.
struct RecordingHandler(Vec<Mutex<(ChunkThresholds, Vec<Candidate>)>>);

impl PairHandler for RecordingHandler {
    fn initialize_chunk(&self, chunk: usize, thresholds: ChunkThresholds) {
        self.0[chunk].lock().unwrap().0 = thresholds;
    }

    fn add_candidates(&self, chunk: usize, candidates: &[Candidate], thresholds: &mut ChunkThresholds) {
        let state = &mut *self.0[chunk].lock().unwrap();
        state.1.extend(candidates);
        thresholds.clone_from(&state.0);
    }
}

/// Asserts for a sample of rows that the search reports each row within the threshold once, and that the
/// returned chunk bounds hold.
fn assert_complete_all_pairs_search<T: Float>(index: &BruteForceIndex<T>) {
    let handler = RecordingHandler((0..index.chunk_count()).map(|_| Mutex::default()).collect());
    let chunk_bounds = index.search_all_pairs("pairs", 2, &handler, &Control::new()).unwrap();
    for slot in (0..index.len()).step_by(499).chain([index.len() - 1]) {
        let (accepted, candidates) = &*handler.0[slot / CHUNK_ROWS].lock().unwrap();
        let threshold = f64::from(as_flat(&accepted.thresholds)[slot % CHUNK_ROWS]);
        let (mut bounds, mut report_counts) = (vec![0.0; index.chunk_count()], vec![0; index.len()]);
        chunk_bounds.write_bounds(slot, bounds.iter_mut());
        for candidate in candidates.iter().filter(|candidate| candidate.slot as usize == slot) {
            report_counts[candidate.neighbor as usize] += 1;
        }
        for other in (0..index.len()).filter(|&other| other != slot) {
            let distance = compute_true_distance(index, index.row(slot), other);
            assert!(f64::from(bounds[other / CHUNK_ROWS]) <= distance, "chunk bound from {slot} to {other}");
            let min_count = usize::from(distance < threshold);
            assert!((min_count..=1).contains(&report_counts[other]), "reports of pair ({slot}, {other})");
        }
    }
}

#[test]
fn micro_tiles_cover_each_required_pair_once() {
    for (row_count, is_triangular) in
        [1, 32, 33, 97, CHUNK_ROWS].into_iter().flat_map(|count| [(count, false), (count, true)])
    {
        let mut counts = vec![[0; CHUNK_ROWS]; row_count];
        for position in iter_micro_tiles(row_count, CHUNK_ROWS..CHUNK_ROWS + row_count, is_triangular) {
            for query_counts in counts.iter_mut().skip(position.first_query_leaf * LANES).take(2 * LANES) {
                position.slots.clone().for_each(|slot| query_counts[slot - CHUNK_ROWS] += 1);
            }
        }
        for (query, query_counts) in counts.iter().enumerate() {
            let required_count = if is_triangular { query + 1 } else { row_count };
            assert!(
                query_counts[..required_count].iter().all(|&count| count == 1),
                "query {query} of {row_count}"
            );
        }
    }
}
