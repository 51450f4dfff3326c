//! An update runs where it should, and its tree has the weights of a new one.

use proptest::prelude::*;

use super::update_mst::update_mst;
use crate::engine::{Algorithm, PreparedIndex, SearchOptions};
use crate::input::Points;
use crate::mst::build_mst::build_mst;
use crate::util::error::Result;

const COLUMN_COUNT: usize = 3;
const ROW_COUNT: usize = 300;

/// Returns the weights and core distances of the updated tree, if there is one, and of a new tree.
fn update_and_rebuild(
    values: &[f64],
    new_count: usize,
    min_samples: usize,
    alpha: f64,
) -> Result<[Option<[Vec<f64>; 2]>; 2]> {
    let options = SearchOptions { algorithm: Algorithm::Brute, ..SearchOptions::default() };
    let old_values = &values[..(ROW_COUNT - new_count) * COLUMN_COUNT];
    let old_rows = PreparedIndex::new(Points::new(old_values, COLUMN_COUNT)?.into(), &options)?;
    let all_rows = PreparedIndex::new(Points::new(values, COLUMN_COUNT)?.into(), &options)?;
    let old_tree = build_mst(&old_rows, min_samples, alpha, &options)?;
    let updated_tree = update_mst(&old_tree, &all_rows, min_samples, alpha, &options.control)?;
    let trees = [updated_tree, Some(build_mst(&all_rows, min_samples, alpha, &options)?)];
    Ok(trees.map(|tree| tree.map(|tree| [tree.weights(), tree.core_distances()])))
}

fn make_integer_grid() -> impl Strategy<Value = Vec<f64>> {
    prop::collection::vec((0..9_u8).prop_map(f64::from), ROW_COUNT * COLUMN_COUNT)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn small_batch_updates_the_tree(
        values in make_integer_grid(),
        new_count in 0..5_usize,
        min_samples in 1..6_usize,
        alpha in prop::sample::select(vec![0.7, 1.0]),
    ) {
        let [updated, rebuilt] = update_and_rebuild(&values, new_count, min_samples, alpha).unwrap();
        prop_assert_eq!(updated, rebuilt);
    }

    #[test]
    fn large_batch_or_alpha_is_left_to_a_fit(values in make_integer_grid()) {
        for (new_count, alpha) in [(ROW_COUNT / 2, 1.0), (1, 1.5)] {
            prop_assert!(update_and_rebuild(&values, new_count, 3, alpha).unwrap()[0].is_none());
        }
    }
}
