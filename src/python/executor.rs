//! Runs the crate's work without the GIL, while handling signals and reporting progress.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::prelude::*;

use super::cost::Cost;
use super::threads::{get_pool, resolve_thread_count, run_on_current_thread};
use crate::util::control::{Control, Progress};
use crate::util::error::{Result, check_parameter};
use crate::util::lazy::lock;

/// A call on fewer values runs on the calling thread, because waking a pool would take longer.
const MIN_POOL_VALUES: usize = 10_000;
/// From this many values, recounting the available cores adds a negligible fraction to a call.
const MIN_RECOUNT_VALUES: usize = 100_000;
/// The time between checks for signals. Each check takes the GIL.
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// The connection from running work back to the interpreter.
struct Monitor {
    progress_callback: Option<Py<PyAny>>,
    latest_progress: Mutex<Option<Progress>>,
    last_poll_time: Mutex<Instant>,
    /// The exception that a signal handler or the progress callback raised.
    exception: Mutex<Option<PyErr>>,
}

impl Monitor {
    /// Runs signal handlers and the progress callback if [`POLL_INTERVAL`] has elapsed. Returns whether
    /// either has raised an exception.
    fn poll_interpreter(&self) -> bool {
        let has_raised = lock(&self.exception).is_some();
        if has_raised || lock(&self.last_poll_time).elapsed() < POLL_INTERVAL {
            return has_raised;
        }
        let progress = *lock(&self.latest_progress);
        let result = Python::attach(|py| {
            py.check_signals()?;
            if let Some((callback, Progress { stage, done, total })) =
                self.progress_callback.as_ref().zip(progress)
            {
                callback.call1(py, (stage, done, total))?;
            }
            Ok(())
        });
        *lock(&self.last_poll_time) = Instant::now();
        result.map_err(|exception| *lock(&self.exception) = Some(exception)).is_err()
    }
}

/// The execution settings of one call from Python. The work must use `control` to be interruptible.
pub(super) struct Executor<'py> {
    pub py: Python<'py>,
    pub n_jobs: Option<i64>,
    pub control: Control,
    monitor: Arc<Monitor>,
}

impl<'py> Executor<'py> {
    pub fn new(py: Python<'py>, n_jobs: Option<i64>, progress_callback: Option<Py<PyAny>>) -> PyResult<Self> {
        check_parameter(
            n_jobs != Some(0),
            "n_jobs",
            "positive, or negative to count back from all cores",
            0,
        )?;
        let monitor = Arc::new(Monitor {
            progress_callback,
            latest_progress: Mutex::new(None),
            last_poll_time: Mutex::new(Instant::now()),
            exception: Mutex::new(None),
        });
        let control = monitor.progress_callback.as_ref().map_or_else(Control::new, |_| {
            let monitor = Arc::clone(&monitor);
            Control::with_progress(move |progress| *lock(&monitor.latest_progress) = Some(progress))
        });
        Ok(Self { py, n_jobs, control, monitor })
    }

    /// Checks that the memory of `cost` is available, then runs `work` without the GIL. If a signal
    /// handler or the progress callback raises, `work` is cancelled and that exception is returned.
    pub fn run<R: Send>(&self, cost: Cost, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
        let result =
            call_through(|| cost.check_memory().and_then(|()| work()), |job| self.dispatch(cost, job))?;
        let exception = lock(&self.monitor.exception).take();
        exception.map_or_else(|| Ok(result?), Err)
    }

    /// Runs `job` to completion, on the calling thread if `cost` is small and otherwise on a pool.
    fn dispatch(&self, cost: Cost, job: Job) -> PyResult<()> {
        let (monitor, control) = (Arc::clone(&self.monitor), &self.control);
        if cost.value_count < MIN_POOL_VALUES {
            // A small input can still be slow, such as a query that a large index cannot prune.
            control.set_cancellation_hook(move || monitor.poll_interpreter());
            self.py.detach(|| run_on_current_thread(job));
            return Ok(());
        }
        let pool =
            get_pool(self.py, resolve_thread_count(self.n_jobs, cost.value_count >= MIN_RECOUNT_VALUES))?;
        self.py.detach(|| {
            pool.in_place_scope(|scope| {
                // The channel disconnects when `job` returns or panics. The scope rethrows a panic.
                let (sender, receiver) = channel::<()>();
                scope.spawn(move |_| {
                    job();
                    drop(sender);
                });
                while receiver.recv_timeout(POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    if monitor.poll_interpreter() {
                        control.cancel();
                    }
                }
            })
        });
        Ok(())
    }
}

/// Work with its result type erased, so that the scheduling code is compiled once.
type Job<'a> = &'a mut (dyn FnMut() + Send);

/// Passes `work` to `run_job` as a [`Job`], and returns its result.
fn call_through<R: Send>(
    work: impl FnOnce() -> R + Send,
    run_job: impl FnOnce(Job) -> PyResult<()>,
) -> PyResult<R> {
    let (mut work, mut result) = (Some(work), None);
    run_job(&mut || result = work.take().map(|work| work()))?;
    Ok(result.expect("the job has run"))
}

/// Runs `work` on the calling thread without the GIL, and without polling for signals.
pub(super) fn run_inline<R: Send>(py: Python, work: impl FnOnce() -> Result<R> + Send) -> PyResult<R> {
    Ok(call_through(work, |job| {
        py.detach(|| run_on_current_thread(job));
        Ok(())
    })??)
}
