//! Access to state that threads share: lazily computed values and mutexes.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use crate::util::error::Result;

/// Returns the value in `cell`, computing it on first use.
///
/// Unlike `OnceLock::get_or_init`, this computes outside the lock. A rayon thread that blocks inside
/// `compute` may steal a task that needs the same value, which would deadlock under the lock.
pub(crate) fn get_or_compute<V>(cell: &OnceLock<V>, compute: impl FnOnce() -> V) -> &V {
    cell.get().unwrap_or_else(|| {
        let value = compute();
        cell.get_or_init(|| value)
    })
}

/// The fallible form of `get_or_compute`. `cell` stays empty if `compute` fails.
pub(crate) fn try_get_or_compute<V>(cell: &OnceLock<V>, compute: impl FnOnce() -> Result<V>) -> Result<&V> {
    cell.get().map_or_else(|| compute().map(|value| cell.get_or_init(|| value)), Ok)
}

/// Locks `mutex`, ignoring poisoning: rayon already propagates the panic that caused it.
#[inline]
pub(crate) fn lock<V>(mutex: &Mutex<V>) -> MutexGuard<'_, V> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
