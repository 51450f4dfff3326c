//! Nearest neighbors from Rust, against a full sort, on data with many ties.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rhdb::{Algorithm, Control, Error, Metric, NeighborSearch, Points};

/// Returns each row's `k` nearest other rows under the Manhattan metric, padded with -1.
fn sort_neighbors(rows: &[[u8; 2]], k: usize) -> Vec<i64> {
    let sort_row = |query: usize| {
        let compute_distance =
            |row: usize| rows[row][0].abs_diff(rows[query][0]) + rows[row][1].abs_diff(rows[query][1]);
        let mut others: Vec<usize> = (0..rows.len()).filter(|&row| row != query).collect();
        others.sort_by_key(|&row| (compute_distance(row), rows[row], row));
        others.into_iter().map(|row| row as i64).chain(std::iter::repeat(-1)).take(k)
    };
    (0..rows.len()).flat_map(sort_row).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 60, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn exact_engines_match_a_full_sort(rows in prop::collection::vec([0..5_u8, 0..5_u8], 1..200), k in 1..30_usize) {
        let values: Vec<f32> = rows.iter().flatten().map(|&value| value.into()).collect();
        for algorithm in [Algorithm::KdTree, Algorithm::BallTree, Algorithm::Brute] {
            let search = NeighborSearch::new(k).metric(Metric::Manhattan).algorithm(algorithm);
            prop_assert_eq!(search.find(Points::new(&values, 2)?)?.indices, sort_neighbors(&rows, k));
        }
    }
}

#[test]
fn cancelled_search_returns_an_error() -> rhdb::Result<()> {
    let (control, points) = (Control::new(), Points::new(&[0.0, 1.0, 2.0], 1)?);
    control.cancel();
    let search = NeighborSearch::new(1).control(control);
    assert!(matches!(search.find(points), Err(Error::Cancelled)));
    assert!(matches!(search.find_for_queries(points, points), Err(Error::Cancelled)));
    Ok(())
}
