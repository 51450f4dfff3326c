//! Cancellation and progress reporting for long calls.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::util::error::{Error, Result};
use crate::util::lazy::lock;

/// The progress of a call within its current stage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    /// The name of the stage, such as `"core distances"`.
    pub stage: &'static str,
    /// The number of completed steps of this stage.
    pub done: usize,
    /// The total number of steps of this stage.
    pub total: usize,
}

type ProgressCallback = Box<dyn Fn(Progress) + Send + Sync>;
type CancellationHook = Box<dyn Fn() -> bool + Send + Sync>;

/// The cancellation hook reads a clock, so only one check in this many calls it.
const CHECKS_PER_HOOK_CALL: u32 = 32;

#[derive(Default)]
struct ControlState {
    is_cancelled: AtomicBool,
    /// Set when the work runs on the caller's thread, where no other thread can cancel it.
    cancellation_hook: OnceLock<CancellationHook>,
    check_count: AtomicU32,
    /// The callback and its most recent argument.
    reporter: Option<(ProgressCallback, Mutex<Progress>)>,
}

/// A handle to cancel a call from another thread and to observe its progress. Clones share one state.
///
/// ```
/// use rhdb::{Control, Error, Hdbscan, Points, Progress};
///
/// let control = Control::with_progress(|Progress { stage, done, total }| println!("{stage}: {done}/{total}"));
/// control.cancel();
/// let points = Points::new(&[0.0, 1.0, 2.0], 1)?;
/// assert!(matches!(Hdbscan::new().control(control).fit(points), Err(Error::Cancelled)));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Control(Arc<ControlState>);

impl Control {
    /// Creates a handle that reports no progress.
    pub fn new() -> Self {
        Self::default()
    }

    /// Creates a handle that reports progress to `callback`, frequently and from any worker thread.
    pub fn with_progress(callback: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        let progress = Mutex::new(Progress { stage: "", done: 0, total: 0 });
        Self(Arc::new(ControlState { reporter: Some((Box::new(callback), progress)), ..Default::default() }))
    }

    /// Makes every call that uses this handle return [`Error::Cancelled`] at its next check.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Relaxed);
    }

    /// Makes the cancellation checks call `hook` periodically, and cancel the work if it returns true.
    #[cfg(feature = "python")]
    pub(crate) fn set_cancellation_hook(&self, hook: impl Fn() -> bool + Send + Sync + 'static) {
        self.0.cancellation_hook.get_or_init(|| Box::new(hook));
    }

    #[inline]
    pub(crate) fn is_cancelled(&self) -> bool {
        if let Some(hook) = self.0.cancellation_hook.get() {
            // Work with a hook runs on one thread, so the increment need not be atomic.
            let check_count = self.0.check_count.load(Relaxed).wrapping_add(1);
            self.0.check_count.store(check_count, Relaxed);
            if check_count.is_multiple_of(CHECKS_PER_HOOK_CALL) && hook() {
                self.cancel();
            }
        }
        self.0.is_cancelled.load(Relaxed)
    }

    #[inline]
    pub(crate) fn check_cancelled(&self) -> Result<()> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }

    /// Starts a stage of `step_count` steps, and checks for cancellation.
    pub(crate) fn begin_stage(&self, stage: &'static str, step_count: usize) -> Result<()> {
        if let Some((_, progress)) = &self.0.reporter {
            *lock(progress) = Progress { stage, done: 0, total: step_count };
        }
        self.advance(0)
    }

    /// Reports `step_count` more completed steps of the current stage, and checks for cancellation.
    pub(crate) fn advance(&self, step_count: usize) -> Result<()> {
        if let Some((callback, progress)) = &self.0.reporter {
            // Holding the lock during the callback keeps the reports in order.
            let mut progress = lock(progress);
            progress.done = progress.total.min(progress.done + step_count);
            callback(*progress);
        }
        // Loops advance once per row, which is too often to call the hook.
        if self.0.is_cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").field("cancelled", &self.0.is_cancelled).finish_non_exhaustive()
    }
}
