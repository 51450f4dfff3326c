//! Thread counts and rayon pools. The bindings never use rayon's global pool, which does not survive a fork.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::util::error::check_allocation;
use crate::util::lazy::lock;

/// `n_jobs` is capped at this many threads per core.
const MAX_THREADS_PER_CORE: i64 = 4;
/// Each of these caps the default thread count. joblib and Dask set the first in their worker processes.
const THREAD_COUNT_VARIABLES: [&str; 2] = ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"];
/// Rust's default stack of 2 MiB, plus guard pages and thread-local storage.
const THREAD_BYTES: usize = 9 << 18;

thread_local! {
    /// The thread count that threadpoolctl has set. As in OpenMP, it applies to the calling thread.
    static THREAD_COUNT_OVERRIDE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Converts `n_jobs` to a thread count. As in joblib, -1 means all cores and -2 all but one.
pub(super) fn resolve_thread_count(n_jobs: Option<i64>, should_recount_cores: bool) -> usize {
    let core_count = count_cores(should_recount_cores) as i64;
    let thread_count = match n_jobs {
        None => core_count.min(THREAD_COUNT_OVERRIDE.get().unwrap_or_else(read_environment_cap) as i64),
        Some(n_jobs @ ..0) => core_count + 1 + n_jobs,
        Some(n_jobs) => n_jobs,
    };
    thread_count.clamp(1, MAX_THREADS_PER_CORE * core_count) as usize
}

/// Returns the minimum valid value of [`THREAD_COUNT_VARIABLES`].
fn read_environment_cap() -> usize {
    // OpenMP accepts a list, whose first entry is for the outermost parallel region.
    let read_variable = |name| std::env::var(name).ok()?.split(',').next()?.trim().parse::<u32>().ok();
    let caps = THREAD_COUNT_VARIABLES.into_iter().filter_map(read_variable);
    caps.filter(|&cap| cap > 0).min().unwrap_or(u32::MAX) as usize
}

/// Returns the number of cores that CPU affinity and quota allow. It is cached per process, because
/// reading the quota takes about 0.1 ms.
fn count_cores(should_recount: bool) -> usize {
    static PROCESS_ID_AND_CORE_COUNT: Mutex<(u32, usize)> = Mutex::new((0, 1));
    let (mut cache, process_id) = (lock(&PROCESS_ID_AND_CORE_COUNT), std::process::id());
    if should_recount || cache.0 != process_id {
        *cache = (process_id, std::thread::available_parallelism().map_or(1, usize::from));
    }
    cache.1
}

/// Returns the thread count for `n_jobs=None`. threadpoolctl identifies the library by this symbol.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn rhdb_get_num_threads() -> c_int {
    Python::attach(|_| resolve_thread_count(None, true) as c_int)
}

/// Sets the thread count for `n_jobs=None`.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
extern "C" fn rhdb_set_num_threads(thread_count: c_int) {
    // threadpoolctl ends a limit by setting the original count, which must not remain as an override.
    THREAD_COUNT_OVERRIDE.set(None);
    if thread_count > 0 && thread_count != rhdb_get_num_threads() {
        THREAD_COUNT_OVERRIDE.set(Some(thread_count as usize));
    }
}

/// Returns this process's pool of `thread_count` threads, starting it on first use.
///
/// A forked child inherits its parent's pools without their threads, so the process id is part of the
/// lookup. The caller holds the GIL, so no other Python thread can fork while the registry is locked.
pub(super) fn get_pool(_: Python, thread_count: usize) -> PyResult<Arc<ThreadPool>> {
    static POOLS: Mutex<BTreeMap<(u32, usize), Arc<ThreadPool>>> = Mutex::new(BTreeMap::new());
    let (mut pools, pool_id) = (lock(&POOLS), (std::process::id(), thread_count));
    if let Some(pool) = pools.get(&pool_id) {
        return Ok(Arc::clone(pool));
    }
    check_allocation(thread_count * THREAD_BYTES, || format!("starting {thread_count} threads"))?;
    let builder = ThreadPoolBuilder::new().num_threads(thread_count).thread_name(|id| format!("rhdb-{id}"));
    let pool = builder.build().map_err(|error| {
        PyRuntimeError::new_err(format!("cannot start {thread_count} threads: {error}. Reduce n_jobs"))
    })?;
    // A starting thread reserves an allocator arena. Waiting for that keeps later memory checks valid.
    pool.broadcast(|_| ());
    Ok(Arc::clone(pools.entry(pool_id).or_insert(Arc::new(pool))))
}

/// Makes the importing thread a permanent one-thread pool, so that its small calls need no setup. rayon
/// never frees such a pool, so this is done only once per process.
pub(super) fn adopt_importing_thread() {
    std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
}

/// Runs `job` on the calling thread, such that its parallel iterators stay on that thread.
///
/// A thread outside any pool becomes the only worker of a temporary pool, which it leaves after `job`.
#[allow(unsafe_code)]
pub(super) fn run_on_current_thread(job: &mut (dyn FnMut() + Send)) {
    if rayon::current_thread_index().is_some() {
        return job();
    }
    let (mut worker, mut outcome) = (None, Ok(()));
    let builder = ThreadPoolBuilder::new().num_threads(1).spawn_handler(|thread| {
        worker = Some(thread);
        Ok(())
    });
    let pool = builder.build().expect("the spawn handler does not fail");
    let task: Box<dyn FnOnce() + Send + '_> = Box::new(|| outcome = catch_unwind(AssertUnwindSafe(job)));
    // SAFETY: only the lifetime changes. The task can run only inside `worker.run()`, which returns after
    // the task has finished: a dropped pool terminates once all its spawned tasks are complete.
    pool.spawn(unsafe {
        std::mem::transmute::<Box<dyn FnOnce() + Send + '_>, Box<dyn FnOnce() + Send>>(task)
    });
    drop(pool);
    worker.expect("the pool has one worker").run();
    outcome.unwrap_or_else(|panic| resume_unwind(panic));
}
