//! The identity of rows across clusterings.

use rayon::prelude::*;

use crate::util::error::{Error, Result, check_parameter};

/// Returns the keys of `row_count` rows with their row indices, in ascending order. Rejects a repeated key.
pub(super) fn sort_keys(keys: &[u128], row_count: usize) -> Result<Vec<(u128, u32)>> {
    let rule = format_args!("as long as the clustering, which has {row_count} rows");
    check_parameter(keys.len() == row_count, "keys", rule, format_args!("of length {}", keys.len()))?;
    let mut entries: Vec<_> = keys.iter().copied().zip(0..).collect();
    entries.par_sort_unstable();
    match entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        Some(pair) => {
            Err(Error::parameter("keys", "unique", format!("equal in rows {} and {}", pair[0].1, pair[1].1)))
        }
        None => Ok(entries),
    }
}

/// Iterates over the previous and the current row of each key that is in both results of [`sort_keys`].
pub(super) fn join_keys(
    previous: &[(u128, u32)],
    current: &[(u128, u32)],
) -> impl Iterator<Item = [usize; 2]> {
    let mut previous = previous.iter().peekable();
    current.iter().filter_map(move |&(key, row)| {
        while previous.next_if(|entry| entry.0 < key).is_some() {}
        previous.next_if(|entry| entry.0 == key).map(|entry| [entry.1 as usize, row as usize])
    })
}
