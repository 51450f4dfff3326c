//! OPTICS and DBSCAN on overlapping Gaussians.

mod common;

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use rhdb::{Center, Control, Dbscan, Optics, Points, Xi};

const COLUMNS: usize = 3;

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let values = common::make_blobs(200_000, COLUMNS, 50);
    let points = Points::new(&values, COLUMNS)?;
    for min_samples in [2_usize, 10, 100] {
        let optics = Optics::new().min_samples(min_samples);
        criterion.bench_function(&format!("optics/{min_samples}"), |bench| {
            bench.iter(|| optics.fit(black_box(points)))
        });
    }
    let ordering = Optics::new().fit(points)?;
    criterion.bench_function("xi", |bench| bench.iter(|| ordering.xi(&Xi::default())));
    for eps in [0.1, 0.3, 1.0, 10.0] {
        let dbscan = Dbscan::new(eps).min_samples(10);
        criterion.bench_with_input(BenchmarkId::new("dbscan", eps), &points, |bench, &points| {
            bench.iter(|| dbscan.fit(points))
        });
    }
    let (clusters, control) = (Dbscan::new(0.3).min_samples(10).fit(points)?, Control::new());
    criterion.bench_function("dbscan/predict", |bench| bench.iter(|| clusters.predict(points, &control)));
    criterion.bench_function("dbscan/summarize", |bench| {
        bench.iter(|| clusters.summarize_clusters(Center::Centroid, &control))
    });
    criterion.final_summary();
    Ok(())
}
