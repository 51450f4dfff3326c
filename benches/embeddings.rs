//! The graph layout, the whole clustering of embeddings, and prediction through the layout.

mod common;

use criterion::Criterion;
use rhdb::{ClusterEmbeddings, GraphLayout, Points};

const COLUMN_COUNT: usize = 384;

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    for row_count in [2_000, 20_000] {
        let values = common::make_blobs(row_count + 1_000, COLUMN_COUNT, 100);
        let (fitted, new) = values.split_at(row_count * COLUMN_COUNT);
        let (fitted, new) = (Points::new(fitted, COLUMN_COUNT)?, Points::new(new, COLUMN_COUNT)?);
        criterion.bench_function(&format!("graph_layout/{row_count}"), |bench| {
            bench.iter(|| GraphLayout::new().fit(fitted))
        });
        criterion.bench_function(&format!("cluster_embeddings/{row_count}"), |bench| {
            bench.iter(|| ClusterEmbeddings::new().fit(fitted))
        });
        let clustering = ClusterEmbeddings::new().fit(fitted)?;
        criterion.bench_function(&format!("predict_embeddings/{row_count}"), |bench| {
            bench.iter(|| clustering.predict(new))
        });
    }
    criterion.final_summary();
    Ok(())
}
