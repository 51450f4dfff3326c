//! Adds rows to a copy of an index, where that is cheaper than a new build.

use super::dispatch::{Index, IndexKind};
use crate::kernel::Float;
use crate::util::control::Control;
use crate::util::error::Result;

impl<T: Float> Index<'_, T> {
    /// Returns an index of these rows and of the input rows `row_ids`, whose transformed, row-major values
    /// are `values`. Returns `None` if the index has to be built again.
    pub fn extend_rows(
        &self,
        values: &[T],
        row_ids: &[u32],
        control: &Control,
    ) -> Result<Option<Index<'static, T>>> {
        let IndexKind::BruteForce(index) = &self.kind else { return Ok(None) };
        let source_rows = [&self.permutation, row_ids].concat();
        Ok(index.extend_rows(values, control)?.map(|(index, sources)| Index {
            permutation: sources.into_iter().map(|source| source_rows[source as usize]).collect(),
            kind: IndexKind::BruteForce(index),
        }))
    }
}
