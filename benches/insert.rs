//! Insertion of 1% more rows, by an update of the spanning tree and by a refit, and matching the clusters.

mod common;

use criterion::Criterion;
use rhdb::{Hdbscan, LabelMatch, Points};

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for column_count in [3, 128] {
        let values = common::make_blobs(20_200, column_count, 100);
        let (fitted, new) = values.split_at(20_000 * column_count);
        let (fitted, new) = (Points::new(fitted, column_count)?, Points::new(new, column_count)?);
        let first = Hdbscan::new().min_cluster_size(15).min_samples(10).fit(fitted)?;
        criterion.bench_function(&format!("insert_rows/{column_count}"), |bench| {
            bench.iter(|| first.insert_rows(new))
        });
        let (previous, second) = (LabelMatch::new(&first, None)?, first.insert_rows(new)?);
        criterion.bench_function(&format!("match_labels/{column_count}"), |bench| {
            bench.iter(|| second.match_labels(&previous, None))
        });
    }
    criterion.final_summary();
    Ok(())
}
