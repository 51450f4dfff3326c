//! Whole fits on each engine, and each stage of a fit.

mod common;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use common::make_blobs;
use criterion::{BenchmarkId, Criterion};
use rhdb::{Algorithm, Control, Hdbscan, Points, Result};

fn make_options() -> Hdbscan {
    Hdbscan::new().min_cluster_size(15).min_samples(10)
}

fn benchmark_fits(criterion: &mut Criterion) -> Result<()> {
    use Algorithm::{Auto, BallTree, Brute, KdTree, NnDescent, Prim};
    let cases: [(usize, usize, &[Algorithm]); 6] = [
        (100, 2, &[Prim, KdTree]),
        (1_000, 2, &[Prim, KdTree]),
        (1_000_000, 2, &[KdTree, BallTree]),
        (200_000, 10, &[Auto, BallTree]),
        (50_000, 32, &[Auto, KdTree, Brute]),
        (20_000, 384, &[Auto, NnDescent]),
    ];
    for (row_count, column_count, engines) in cases {
        let values_f32 = make_blobs(row_count, column_count, 50);
        let values_f64: Vec<f64> = values_f32.iter().map(|&value| value.into()).collect();
        for (float, points) in [
            ("f32", Points::new(&values_f32, column_count)?),
            ("f64", Points::new(&values_f64, column_count)?),
        ] {
            for &engine in engines {
                let (id, options) = (
                    format!("fit/{row_count}x{column_count}/{float}/{engine}"),
                    make_options().algorithm(engine),
                );
                criterion.bench_function(&id, |bench| {
                    bench.iter(|| options.fit(points).map(|clustering| clustering.labels()[0]))
                });
            }
        }
    }
    Ok(())
}

/// The time that a fit spends in `stage`, by its progress reports.
fn measure_stage(stage: &'static str, points: Points) -> Duration {
    let reports = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&reports);
    let control =
        Control::with_progress(move |progress| log.lock().unwrap().push((progress.stage, Instant::now())));
    make_options().control(control).fit(points).unwrap();
    let reports = reports.lock().unwrap();
    reports.windows(2).filter(|pair| pair[0].0 == stage).map(|pair| pair[1].1 - pair[0].1).sum()
}

fn benchmark_stages(criterion: &mut Criterion) -> Result<()> {
    let values = make_blobs(500_000, 3, 50);
    let points = Points::new(&values, 3)?;
    for stage in ["index", "core distances", "spanning tree", "hierarchy"] {
        criterion.bench_function(&format!("stage/{stage}"), |bench| {
            bench.iter_custom(|count| (0..count).map(|_| measure_stage(stage, points)).sum())
        });
    }
    for min_samples in [2_usize, 10, 96, 97, 150, 1000] {
        let options = Hdbscan::new().min_samples(min_samples);
        criterion.bench_with_input(
            BenchmarkId::new("core_distances", min_samples),
            &points,
            |bench, &points| bench.iter(|| options.core_distances(points)),
        );
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    benchmark_fits(&mut criterion)?;
    benchmark_stages(&mut criterion)?;
    criterion.final_summary();
    Ok(())
}
