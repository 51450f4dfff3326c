//! HDBSCAN through the crate's public API.

use std::sync::{Arc, Mutex};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rhdb::{Algorithm, Control, Error, Graph, Hdbscan, Metric, Points};

const EXACT_ENGINES: [Algorithm; 4] =
    [Algorithm::Prim, Algorithm::KdTree, Algorithm::BallTree, Algorithm::Brute];

/// Computes the sorted weights of the minimum spanning tree by Kruskal's algorithm on the full matrix.
fn compute_reference_weights(values: &[f64], dim: usize, min_samples: usize, alpha: f64) -> Vec<f64> {
    let rows: Vec<&[f64]> = values.chunks(dim).collect();
    let compute_distance =
        |a: usize, b: usize| rows[a].iter().zip(rows[b]).map(|(x, y)| (x - y) * (x - y)).sum::<f64>().sqrt();
    let compute_core_distance = |row: usize| {
        let mut distances: Vec<f64> = (0..rows.len()).map(|other| compute_distance(row, other)).collect();
        distances.sort_by(f64::total_cmp);
        distances.get(min_samples - 1).copied().unwrap_or(f64::INFINITY)
    };
    let core_distances: Vec<f64> = (0..rows.len()).map(compute_core_distance).collect();
    let pairs = (0..rows.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
    let mut edges: Vec<_> = pairs
        .map(|(a, b)| ((compute_distance(a, b) / alpha).max(core_distances[a]).max(core_distances[b]), a, b))
        .collect();
    edges.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut components: Vec<usize> = (0..rows.len()).collect();
    edges.retain(|&(_, a, b)| {
        let (a, b) = (components[a], components[b]);
        if a != b {
            components.iter_mut().filter(|component| **component == a).for_each(|component| *component = b);
        }
        a != b
    });
    edges.into_iter().map(|edge| edge.0).collect()
}

/// Generates rows of small integers, which have many tied distances, and their dimension.
fn make_integer_grid() -> impl Strategy<Value = (Vec<f64>, usize)> {
    let dims = prop_oneof![1..5_usize, Just(20), Just(70)];
    (1..130_usize, dims, 2..12_i32).prop_flat_map(|(row_count, dim, side_length)| {
        (prop::collection::vec((0..side_length).prop_map(f64::from), row_count * dim), Just(dim))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn exact_engines_match_reference(
        (values, dim) in make_integer_grid(),
        min_samples in prop_oneof![4 => 1..7_usize, 1 => 20..110_usize],
        alpha in prop::sample::select(vec![1.0, 1.0, 0.6, 1.5]),
    ) {
        let options = Hdbscan::new().min_samples(min_samples).alpha(alpha);
        let expected = compute_reference_weights(&values, dim, min_samples, alpha);
        let first = options.fit(Points::new(&values, dim)?)?;
        // Small integers have the same squared distances in both float types.
        let values_f32: Vec<f32> = values.iter().map(|&value| value as f32).collect();
        for points in [Points::new(&values, dim)?, Points::new(&values_f32, dim)?] {
            for engine in EXACT_ENGINES {
                let clustering = options.clone().algorithm(engine).fit(points)?;
                prop_assert_eq!(&clustering.spanning_tree().weights(), &expected);
                prop_assert_eq!(clustering.labels(), first.labels());
                prop_assert_eq!(clustering.outlier_scores(), first.outlier_scores());
            }
        }
    }
}

/// Generates seven blobs with a random number generator that is identical on every platform.
fn make_blobs(row_count: usize, dim: usize) -> Vec<f32> {
    let mut state = 1_u64;
    let mut draw_uniform = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 24) as f32
    };
    let centers: Vec<f32> = (0..7 * dim).map(|_| 9.0 * draw_uniform()).collect();
    centers
        .iter()
        .cycle()
        .take(row_count * dim)
        .map(|center| center + draw_uniform() + draw_uniform())
        .collect()
}

/// Other tests check correctness. This one compares with a recorded checksum, because a single run has no
/// other way to detect a difference between platforms.
#[test]
fn results_are_bit_identical_across_platforms() -> Result<(), Error> {
    let mut digest = crc32fast::Hasher::new();
    let cases = [
        (2, Metric::Geographic),
        (3, Metric::Euclidean),
        (9, Metric::Mahalanobis(None)),
        (20, Metric::Minkowski(1.3)),
        (70, Metric::Manhattan),
        (130, Metric::Cosine),
    ];
    for (dim, metric) in cases {
        let values = make_blobs(400, dim);
        for engine in EXACT_ENGINES {
            let clustering =
                Hdbscan::new().metric(metric.clone()).algorithm(engine).fit(Points::new(&values, dim)?)?;
            for value in [
                &clustering.spanning_tree().weights(),
                clustering.probabilities(),
                clustering.outlier_scores(),
            ]
            .concat()
            {
                digest.update(&value.to_le_bytes());
            }
        }
    }
    assert_eq!(digest.finalize(), 2_542_016_128);
    Ok(())
}

#[test]
fn every_stage_reports_progress_and_can_be_cancelled() -> Result<(), Error> {
    let values = make_blobs(20_000, 3);
    let points = Points::new(&values, 3)?;
    let stages = ["index", "core distances", "spanning tree", "hierarchy"];
    for cancelled_stage in 0..=stages.len() {
        let (reported_stages, handle) =
            (Arc::new(Mutex::new(Vec::new())), Arc::new(Mutex::new(Control::new())));
        let (log, callback_handle) = (Arc::clone(&reported_stages), Arc::clone(&handle));
        let control = Control::with_progress(move |progress| {
            assert!(progress.done <= progress.total);
            log.lock().unwrap().push(progress.stage);
            if stages.get(cancelled_stage) == Some(&progress.stage) {
                callback_handle.lock().unwrap().cancel();
            }
        });
        *handle.lock().unwrap() = control.clone();
        let outcome = Hdbscan::new().control(control).fit(points);
        assert_eq!(matches!(outcome, Err(Error::Cancelled)), cancelled_stage < stages.len());
        let mut reported_stages = reported_stages.lock().unwrap().clone();
        reported_stages.dedup();
        assert_eq!(reported_stages, stages[..stages.len().min(cancelled_stage + 1)]);
    }
    Ok(())
}

#[test]
fn duplicates_rank_above_a_distant_row() -> Result<(), Error> {
    let values = [&[0.0; 10][..], &[1000.0; 10], &[400.0]].concat();
    let clustering = Hdbscan::new().fit(Points::new(&values, 1)?)?;
    assert!((clustering.probabilities()[20] - 1.0 / 11.0).abs() < 1e-15);
    assert!((clustering.outlier_scores()[20] - 10.0 / 11.0).abs() < 1e-15);
    Ok(())
}

#[test]
fn empty_query_batch_returns_empty_results() -> Result<(), Error> {
    let values = make_blobs(70, 2);
    let clustering = Hdbscan::new().fit(Points::new(&values, 2)?)?;
    let query = clustering.query(Points::new(&values[..0], 2)?).assign_noise(true);
    assert!(query.predict()?.labels.is_empty());
    assert_eq!(query.membership()?.rows, 0);
    assert!(query.top_membership(2)?.labels.is_empty());
    Ok(())
}

#[test]
fn invalid_input_returns_descriptive_error() -> Result<(), Error> {
    let points = Points::new(&[0.0, 1.0, 2.0], 1)?;
    let failures = [
        (Points::new(&[0.0_f32; 5], 2).err(), "5 values"),
        (Hdbscan::new().fit(Points::new(&[0.0_f32; 0], 2)?).err(), "at least 1 row"),
        (Graph::new(&[0, 2, 1], &[0], &[1.0]).err(), "offsets"),
        (Graph::new(&[0, 1], &[3], &[1.0]).err(), "row 3"),
        (Graph::new(&[], &[], &[0.0_f32; 0]).err(), "offsets"),
        (
            Hdbscan::new().min_cluster_size(1).fit(points).err(),
            "min_cluster_size must be at least 2, but is 1",
        ),
        (Hdbscan::new().alpha(f64::NAN).fit(points).err(), "alpha"),
        (Hdbscan::new().sample_weight([1.0, -2.0, 1.0]).fit(points).err(), "-2 in row 1"),
        (Hdbscan::new().metric(Metric::Precomputed).fit(points).err(), "3 by 1"),
    ];
    for (error, expected_message) in failures {
        assert!(
            error.as_ref().is_some_and(|error| error.to_string().contains(expected_message)),
            "{error:?}: {expected_message}"
        );
    }
    Ok(())
}
