//! Recuts, sweeps and DBCV beside the fit that they are measured against.

use std::hint::black_box;

use criterion::Criterion;
use rand::prelude::*;
use rand_distr::StandardNormal;
use rhdb::{Hdbscan, Points, Sweep, Validity};

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut rng = StdRng::seed_from_u64(0);
    let centers: Vec<[f32; 5]> =
        (0..200).map(|_| rng.random::<[f32; 5]>().map(|value| 30.0 * value)).collect();
    let values: Vec<f32> = (0..50_000)
        .flat_map(|row| centers[row % 200].map(|value| value + rng.sample::<f32, _>(StandardNormal)))
        .collect();
    let (points, options) = (Points::new(&values, 5)?, Hdbscan::new().min_cluster_size(15).min_samples(10));
    let clustering = options.fit(points)?;
    criterion.bench_function("fit", |bench| bench.iter(|| options.fit(black_box(points))));
    criterion
        .bench_function("recut/size", |bench| bench.iter(|| clustering.recut().min_cluster_size(50).run()));
    criterion
        .bench_function("recut/n_clusters", |bench| bench.iter(|| clustering.recut().n_clusters(100).run()));
    let classes: Vec<i64> = (0..50_000).map(|row| if row < 5_000 { row % 200 } else { -1 }).collect();
    criterion.bench_function("recut/known_labels", |bench| {
        bench.iter(|| clustering.recut().known_labels(classes.clone()).run())
    });
    let pairs = || (0..5_000).map(|row| [row, row + 1]);
    criterion.bench_function("recut/cannot_link", |bench| {
        bench.iter(|| clustering.recut().cannot_link(pairs()).run())
    });
    criterion.bench_function("find_layers", |bench| bench.iter(|| clustering.find_layers().run()));
    criterion.bench_function("sweep/best", |bench| {
        bench.iter(|| Sweep::default().consider_leaves(true).fit(points).map(|grid| grid.best()))
    });
    criterion.bench_function("score", |bench| bench.iter(|| clustering.score()));
    criterion.bench_function("sweep", |bench| bench.iter(|| Sweep::default().fit(black_box(points))));
    criterion.bench_function("validity", |bench| {
        bench.iter(|| Validity::new().evaluate(points, clustering.labels()))
    });
    criterion.final_summary();
    Ok(())
}
