//! A parallel map whose memory use is bounded by the thread count.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;

use crate::util::error::Result;

/// Maps `0..item_count` in parallel, with at most one item in progress per thread. With a plain parallel
/// iterator, a thread that blocks inside one item would steal another, and memory would grow with `item_count`.
pub(super) fn par_map_bounded<R: Send>(
    item_count: usize,
    map_item: impl Fn(usize) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let next_item = AtomicUsize::new(0);
    let run_worker = |_| {
        let items =
            std::iter::repeat_with(|| next_item.fetch_add(1, Relaxed)).take_while(|&item| item < item_count);
        items.map(|item| Ok((item, map_item(item)?))).collect::<Result<Vec<_>>>()
    };
    let by_worker: Vec<_> =
        (0..rayon::current_num_threads()).into_par_iter().map(run_worker).collect::<Result<_>>()?;
    let mut results: Vec<_> = by_worker.into_iter().flatten().collect();
    results.sort_unstable_by_key(|&(item, _)| item);
    Ok(results.into_iter().map(|(_, result)| result).collect())
}
