//! Model files: compatibility with version 1, error messages, and no panic on corrupt input.

#[path = "exercise_model.rs"]
mod exercise_model;

use exercise_model::exercise_model;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use rhdb::{Algorithm, Clustering, Control, Dbscan, DbscanClusters, Error, Hdbscan, Metric, Points};

/// Written by the Python package from the rows and options of [`fit_model`] with the Euclidean metric and a KD-tree.
const FIXTURE: &[u8] = include_bytes!("../fixtures/version-1.rhdb");

#[rustfmt::skip]
const ROWS: [f64; 20] = [
    0.0, 0.0,   0.0, 1.0,   1.0, 0.0,   1.0, 1.0,
    9.0, 9.0,   9.0, 8.0,   8.0, 9.0,
    40.0, -5.0,   f64::NAN, 0.0,   8.5, 8.5,
];

fn fit_model(metric: Metric, algorithm: Algorithm) -> rhdb::Result<Clustering> {
    let weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0];
    let options = Hdbscan::new().min_cluster_size(3).sample_weight(weights);
    options.metric(metric).algorithm(algorithm).fit(Points::new(&ROWS, 2)?)
}

#[test]
fn version_1_file_loads() -> rhdb::Result<()> {
    let (loaded, refitted) =
        (Clustering::from_bytes(FIXTURE, &Control::new())?, fit_model(Metric::Euclidean, Algorithm::KdTree)?);
    assert_eq!(loaded.labels(), [0, 0, 0, 0, 1, 1, 1, -1, -3, 1]);
    assert_eq!(loaded.condensed_tree(), refitted.condensed_tree());
    let queries = Points::new(&[0.5, 2.0, 7.0, 7.0, 99.0, 0.0], 2)?;
    assert_eq!(loaded.predict(queries)?, refitted.predict(queries)?);
    Ok(())
}

fn fit_dbscan(metric: Metric, algorithm: Algorithm) -> rhdb::Result<DbscanClusters> {
    let weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0];
    let options = Dbscan::new(1.0).min_samples(3).sample_weight(weights);
    options.metric(metric).algorithm(algorithm).fit(Points::new(&ROWS, 2)?)
}

#[test]
fn dbscan_file_loads_only_as_its_own_type() -> Result<(), Box<dyn std::error::Error>> {
    let (directory, control) = (tempfile::tempdir()?, Control::new());
    let path = directory.path().join("dbscan.rhdb");
    fit_dbscan(Metric::Euclidean, Algorithm::KdTree)?.save(&path)?;
    let loaded = DbscanClusters::load(&path)?;
    assert_eq!(loaded.labels, [0, 0, 0, 0, 1, 1, 1, -1, -3, 1]);
    assert_eq!(loaded.predict(Points::new(&ROWS, 2)?, &control)?, loaded.labels);
    assert_eq!((loaded.sizes(), loaded.metric_name()), (vec![4, 4], "euclidean"));
    assert!(Clustering::load(&path).is_err_and(|error| error.to_string().contains("DbscanClusters::load")));
    let error = DbscanClusters::from_bytes(FIXTURE, &control).err();
    assert!(error.is_some_and(|error| error.to_string().contains("Clustering::load")));
    Ok(())
}

#[test]
fn errors_name_the_file() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("truncated.rhdb");
    assert!(matches!(Clustering::load(&path), Err(Error::Io { .. })));
    std::fs::write(&path, &FIXTURE[..FIXTURE.len() - 1])?;
    assert!(
        Clustering::load(&path).is_err_and(|error| error.to_string().contains("truncated.rhdb is truncated"))
    );
    Ok(())
}

#[test]
fn queries_and_loading_can_be_cancelled() -> rhdb::Result<()> {
    let (clustering, control) = (fit_model(Metric::Euclidean, Algorithm::Auto)?, Control::new());
    control.cancel();
    let query = clustering.query(Points::new(&ROWS, 2)?).control(control.clone());
    assert!(matches!(query.predict(), Err(Error::Cancelled)));
    assert!(matches!(query.membership(), Err(Error::Cancelled)));
    assert!(matches!(clustering.medoids(&control), Err(Error::Cancelled)));
    assert!(matches!(Clustering::from_bytes(FIXTURE, &control), Err(Error::Cancelled)));
    assert_eq!(clustering.query_fitted().top_membership(1)?.labels, [0, 0, 0, 0, 1, 1, 1, 1, -1, 1]);
    Ok(())
}

fn make_model_files() -> impl Strategy<Value = Vec<u8>> {
    let metrics = [
        Metric::Euclidean,
        Metric::Minkowski(1.5),
        Metric::Cosine,
        Metric::Mahalanobis(None),
        Metric::Geographic,
        // These rows are stored as bits under the first, and as sparse rows under the second.
        Metric::Jaccard,
        Metric::Hamming,
    ];
    let algorithms = [Algorithm::KdTree, Algorithm::BallTree, Algorithm::Brute];
    let (metrics, algorithms) =
        (proptest::sample::select(metrics.to_vec()), proptest::sample::select(algorithms.to_vec()));
    (metrics, algorithms, 0..3).prop_map(|(metric, algorithm, kind)| {
        let algorithm =
            if matches!(metric, Metric::Jaccard | Metric::Hamming) { Algorithm::Brute } else { algorithm };
        match kind {
            0 => fit_model(metric, algorithm).and_then(|model| model.to_bytes()),
            1 => fit_model(metric, algorithm).and_then(|model| model.cut_clusters(1.0, 2)?.to_bytes()),
            _ => fit_dbscan(metric, algorithm).and_then(|clusters| clusters.to_bytes()),
        }
        .expect("a valid fit")
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn mutated_array_values_do_not_panic(
        mut bytes in make_model_files(),
        mutations in prop::collection::vec((any::<Index>(), prop_oneof![any::<f64>(), prop::num::f64::ANY]), 1..3),
    ) {
        prop_assert!(exercise_model(&bytes));
        let data_offset = 8 + usize::from(u16::from_le_bytes([bytes[0], bytes[1]]));
        let (words, _) = bytes[data_offset..].as_chunks_mut();
        for (index, value) in mutations {
            *index.get_mut(words) = value.to_le_bytes();
        }
        exercise_model(&bytes);
    }
}
