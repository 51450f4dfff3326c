//! Fits on sparse rows and packed bits, whose columns follow Zipf's law.

use criterion::Criterion;
use rand::prelude::*;
use rhdb::{Hdbscan, Metric, Points};

const ROW_COUNT: usize = 10_000;
const COLUMN_COUNT: usize = 2048;
const ROW_LENGTH: usize = 40;

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let mut rng = StdRng::seed_from_u64(0);
    let draw_column = |_| (COLUMN_COUNT as f64).powf(rng.random()) as u32 - 1;
    let columns: Vec<u32> = (0..ROW_COUNT * ROW_LENGTH).map(draw_column).collect();
    let values: Vec<f32> = columns.iter().map(|&column| (2.0 + column as f32).ln()).collect();
    let offsets: Vec<usize> = (0..=ROW_COUNT).map(|row| row * ROW_LENGTH).collect();
    let mut bytes = vec![0; ROW_COUNT * COLUMN_COUNT / 8];
    for (entry, &column) in columns.iter().enumerate() {
        bytes[(entry / ROW_LENGTH * COLUMN_COUNT + column as usize) / 8] |= 0x80 >> (column % 8);
    }
    let sparse_rows = Points::from_csr(&offsets, &columns, &values, COLUMN_COUNT)?;
    for (name, points, metric) in [
        ("sparse/cosine", sparse_rows, Metric::Cosine),
        ("sparse/manhattan", sparse_rows, Metric::Manhattan),
        ("bits/jaccard", Points::from_bits(&bytes, COLUMN_COUNT)?, Metric::Jaccard),
    ] {
        let hdbscan = Hdbscan::new().min_cluster_size(15).min_samples(10).metric(metric);
        criterion.bench_function(name, |bench| bench.iter(|| hdbscan.fit(points)));
    }
    criterion.final_summary();
    Ok(())
}
