//! Granularity of parallel loops, and entry into the thread pool.

/// The minimum number of rows per task in a loop that does constant work per row. Smaller tasks cost
/// more to schedule than they gain.
pub(crate) const TASK_ROWS: usize = 1 << 13;

/// Up to this many rows, handing a job to the pool takes longer than the job.
const MAX_INLINE_ROWS: usize = 128;

/// Runs `job` on a thread of the caller's rayon pool, so that each parallel step inside it does not
/// have to wake a thread.
pub(crate) fn run_in_pool<R: Send>(row_count: usize, job: impl FnOnce() -> R + Send) -> R {
    if row_count > MAX_INLINE_ROWS { rayon::scope(|_| job()) } else { job() }
}
