//! Neighbor searches, and queries and persistence of a fitted model, on overlapping Gaussians.

mod common;

use criterion::Criterion;
use rhdb::{BranchGraph, Clustering, Control, Hdbscan, NeighborSearch, Points};

const COLUMNS: usize = 5;

fn main() -> rhdb::Result<()> {
    let mut criterion = Criterion::default().sample_size(10).configure_from_args();
    let (values, control) = (common::make_blobs(110_000, COLUMNS, 500), Control::new());
    let (queries, fitted) = values.split_at(10_000 * COLUMNS);
    let clustering =
        Hdbscan::new().min_cluster_size(15).min_samples(10).fit(Points::new(fitted, COLUMNS)?)?;
    for row_count in [1, 100, 10_000] {
        let query = clustering.query(Points::new(&queries[..row_count * COLUMNS], COLUMNS)?);
        criterion.bench_function(&format!("predict/{row_count}"), |bench| bench.iter(|| query.predict()));
        criterion
            .bench_function(&format!("membership/{row_count}"), |bench| bench.iter(|| query.membership()));
    }
    let (search, rows, queries) =
        (NeighborSearch::new(15), Points::new(fitted, COLUMNS)?, Points::new(queries, COLUMNS)?);
    criterion.bench_function("neighbors/self", |bench| bench.iter(|| search.find(rows)));
    criterion
        .bench_function("neighbors/queries", |bench| bench.iter(|| search.find_for_queries(rows, queries)));
    criterion.bench_function("medoids", |bench| bench.iter(|| clustering.medoids(&control)));
    for (name, graph) in [("full", BranchGraph::Full), ("core", BranchGraph::Core)] {
        let detector = clustering.detect_branches().branch_detection_method(graph);
        criterion.bench_function(&format!("detect_branches/{name}"), |bench| bench.iter(|| detector.run()));
    }
    criterion.bench_function("condensed_tree", |bench| bench.iter(|| clustering.condensed_tree()));
    let bytes = clustering.to_bytes()?;
    criterion.bench_function("to_bytes", |bench| bench.iter(|| clustering.to_bytes()));
    criterion.bench_function("from_bytes", |bench| bench.iter(|| Clustering::from_bytes(&bytes, &control)));
    criterion.final_summary();
    Ok(())
}
