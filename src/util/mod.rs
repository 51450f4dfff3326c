//! General-purpose building blocks that do not depend on any other module.

pub(crate) mod control;
pub(crate) mod csr;
pub(crate) mod error;
pub(crate) mod lazy;
pub(crate) mod parallel;
pub(crate) mod random;
pub(crate) mod sum;
pub(crate) mod union_find;
