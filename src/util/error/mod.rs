//! The crate's error type, and the checks of parameters and memory that produce it.

pub(crate) mod cgroup;

use std::fmt::Display;

/// The reason that a call failed. Each message names the offending value and the rule that it violates.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A parameter is out of range, or is incompatible with another parameter.
    #[error("{name} must be {rule}, but is {value}")]
    Parameter {
        /// The parameter's name.
        name: &'static str,
        /// The requirement on its value.
        rule: String,
        /// The value that was passed.
        value: String,
    },
    /// The data has an invalid shape, or values outside the metric's domain.
    #[error("{0}")]
    Data(String),
    /// The operation requires more memory than the process can allocate.
    #[error(
        "{job} requires about {:.3} GB, which exceeds the memory available to this process",
        *bytes as f64 / 1e9
    )]
    Memory {
        /// A description of the operation.
        job: String,
        /// Its estimated peak allocation.
        bytes: usize,
    },
    /// A model file is truncated, corrupt, of a newer format version, or of another format.
    #[error("the model file {0}")]
    Model(String),
    /// A file could not be read or written.
    #[error("{}: {source}", path.display())]
    Io {
        /// The file's path.
        path: std::path::PathBuf,
        /// The operating system's error.
        source: std::io::Error,
    },
    /// The caller cancelled the call through its [`Control`](crate::Control).
    #[error("the call was cancelled")]
    Cancelled,
}

/// A result with this crate's [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn parameter(name: &'static str, rule: impl Display, value: impl Display) -> Self {
        Self::Parameter { name, rule: rule.to_string(), value: value.to_string() }
    }
}

/// Returns the error "`name` must be `rule`, but is `value`" unless `is_valid`.
pub(crate) fn check_parameter(
    is_valid: bool,
    name: &'static str,
    rule: impl Display,
    value: impl Display,
) -> Result<()> {
    if is_valid { Ok(()) } else { Err(Error::parameter(name, rule, value)) }
}

/// Smaller requests skip the trial allocation, which would be a measurable part of their run time.
const MIN_TRIAL_BYTES: usize = 1 << 18;
/// Smaller requests skip reading the control group's files, which takes about 0.1 ms.
const MIN_CGROUP_CHECK_BYTES: usize = 1 << 24;

/// Checks that `bytes` can be allocated, before the operation that `describe_job` names starts.
///
/// A failed allocation inside the operation would abort the process. A trial allocation detects limits on
/// address space and commit charge. A container's limit applies only when pages are touched, so it is read.
pub(crate) fn check_allocation(bytes: usize, describe_job: impl FnOnce() -> String) -> Result<()> {
    let mut trial = Vec::<u8>::new();
    let is_denied = bytes >= MIN_TRIAL_BYTES && trial.try_reserve_exact(bytes).is_err();
    drop(std::hint::black_box(trial));
    if is_denied || bytes >= MIN_CGROUP_CHECK_BYTES && bytes as u64 > cgroup::read_available_bytes() {
        return Err(Error::Memory { job: describe_job(), bytes });
    }
    Ok(())
}

/// Allocates a matrix of zeros, and returns an error instead of aborting if that fails.
pub(crate) fn allocate_matrix<V: bytemuck::Zeroable>(
    row_count: usize,
    column_count: usize,
    describe_job: impl FnOnce() -> String,
) -> Result<Vec<V>> {
    let length = row_count.saturating_mul(column_count);
    bytemuck::try_zeroed_vec(length)
        .map_err(|()| Error::Memory { job: describe_job(), bytes: length.saturating_mul(size_of::<V>()) })
}
