//! OPTICS, DBSCAN, recuts, sweeps and DBCV from Rust: a result or an error for any input, and cancellation.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rhdb::{Control, Dbscan, Error, Hdbscan, Metric, Optics, Points, SelectionMethod, Sweep, Validity, Xi};

/// Mostly small integers, which tie, and occasionally a non-finite or extreme value.
fn generate_edge_case_value() -> impl Strategy<Value = f64> {
    let extreme_values = vec![f64::NAN, f64::INFINITY, -0.0, 1e-310, 1e30, -1e-30];
    prop_oneof![12 => (0..6_u8).prop_map(f64::from), 4 => -9.0..9.0, 1 => prop::sample::select(extreme_values)]
}

fn generate_metric() -> impl Strategy<Value = Metric> {
    use Metric::*;
    prop::sample::select(vec![Euclidean, Chebyshev, Minkowski(0.5), Cosine, SEuclidean(None), Geographic])
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn edge_case_input_returns_a_result_or_an_error(
        values in prop::collection::vec(generate_edge_case_value(), 2..160),
        metric in generate_metric(),
        min_samples in 2..9_usize,
        eps in generate_edge_case_value(),
        persistence_step in 0..5_u8,
    ) {
        let points = Points::new(&values[..values.len() / 2 * 2], 2).unwrap();
        let Ok(ordering) = Optics::new().min_samples(min_samples).metric(metric.clone()).fit(points) else {
            prop_assert!(Hdbscan::new().metric(metric).fit(points).is_err());
            return Ok(());
        };
        let mut rows = ordering.ordering().to_vec();
        rows.sort_unstable();
        prop_assert!(rows.into_iter().eq(0..points.rows()));
        let labels = ordering.xi(&Xi::default()).unwrap().labels;
        if let Ok(validity) = Validity::new().metric(metric.clone()).evaluate(points, &labels) {
            prop_assert!((-1.0..=1.0).contains(&validity.score));
        }

        let clusters = Dbscan::new(eps).min_samples(min_samples).metric(metric.clone()).fit(points);
        prop_assert_eq!(clusters.is_ok(), eps > 0.0);
        if let Ok(clusters) = clusters {
            let max_label = ordering.cut(eps).unwrap().into_iter().fold(-1, i64::max);
            prop_assert_eq!(max_label + 1, clusters.n_clusters as i64);
        }

        let base = Hdbscan::new().metric(metric).cluster_selection_persistence(0.2 * f64::from(persistence_step));
        let grid = Sweep::new(base).min_samples([1, min_samples]).min_cluster_size([2, 4]).fit(points).unwrap();
        prop_assert!(grid.cells().iter().all(|cell| (0.0..=1.0).contains(&cell.score)));
        prop_assert!(grid.agreement(&Control::new()).unwrap().iter().all(|index| index.is_finite()));

        // Both selection methods show a feasible cluster count, and no selection has more than the leaves.
        let clustering = grid.clustering(min_samples, 2).unwrap();
        let leaf_count = clustering.recut().cluster_selection_method(SelectionMethod::Leaf).run().unwrap().n_clusters();
        for cluster_count in [clustering.n_clusters(), leaf_count].into_iter().filter(|&count| count > 0) {
            prop_assert_eq!(clustering.recut().n_clusters(cluster_count).run().unwrap().n_clusters(), cluster_count);
        }
        prop_assert!(clustering.recut().n_clusters(leaf_count + 2).run().is_err());
    }
}

#[test]
fn recut_returns_the_requested_cluster_count() -> rhdb::Result<()> {
    let values = [0.0, 1.0, 10.0, 11.0, 100.0, 101.0, 120.0, 121.0];
    let clustering = Hdbscan::new().min_cluster_size(2).fit(Points::new(&values, 1)?)?;
    assert_eq!(clustering.recut().n_clusters(2).run()?.labels(), [0, 0, 0, 0, 1, 1, 1, 1]);
    assert_eq!(clustering.recut().n_clusters(4).run()?.labels(), [0, 0, 1, 1, 2, 2, 3, 3]);
    Ok(())
}

#[test]
fn haversine_eps_above_pi_is_an_error() -> rhdb::Result<()> {
    let points = Points::new(&[0.0, 0.0, 0.0, 0.1, 1.0, 2.0], 2)?;
    let optics = Optics::new().min_samples(2).metric(Metric::Haversine);
    let ordering = optics.fit(points)?;
    let dbscan = Dbscan::new(3.2).metric(Metric::Haversine);
    assert!(matches!(dbscan.fit(points), Err(Error::Parameter { name: "eps", .. })));
    assert!(matches!(optics.max_eps(3.2).fit(points), Err(Error::Parameter { name: "max_eps", .. })));
    assert!(matches!(ordering.cut(3.2), Err(Error::Parameter { name: "eps", .. })));
    assert_eq!(ordering.cut(std::f64::consts::PI)?, [0, 0, 0]);
    Ok(())
}

/// Runs `work` once for each progress report that it makes, and cancels it at that report.
fn assert_cancels_at_every_report(work: impl Fn(Control) -> rhdb::Result<()>) {
    for cancel_index in 0.. {
        let (control_cell, report_count) =
            (Arc::new(OnceLock::<Control>::new()), Arc::new(AtomicUsize::new(0)));
        let (weak_cell, counter) = (Arc::downgrade(&control_cell), Arc::clone(&report_count));
        let control = control_cell.get_or_init(|| {
            Control::with_progress(move |_| {
                if counter.fetch_add(1, Relaxed) == cancel_index {
                    weak_cell.upgrade().unwrap().wait().cancel();
                }
            })
        });
        let result = work(control.clone());
        if report_count.load(Relaxed) <= cancel_index {
            return assert!(result.is_ok() && cancel_index > 3);
        }
        assert!(
            matches!(result, Err(Error::Cancelled)),
            "cancelling at report {cancel_index} returned {result:?}"
        );
    }
}

#[test]
fn every_stage_can_be_cancelled() {
    let values: Vec<f64> = (0..600).map(|index| f64::from(index * index % 211)).collect();
    let (points, labels) = (Points::new(&values, 2).unwrap(), [0, 1, 2].repeat(100));
    assert_cancels_at_every_report(|control| Optics::new().control(control).fit(points).map(drop));
    assert_cancels_at_every_report(|control| Dbscan::new(12.0).control(control).fit(points).map(drop));
    assert_cancels_at_every_report(|control| {
        Validity::new().control(control).evaluate(points, &labels).map(drop)
    });
    assert_cancels_at_every_report(|control| {
        Sweep::new(Hdbscan::new().control(control)).min_samples([2, 4]).fit(points).map(drop)
    });
}
