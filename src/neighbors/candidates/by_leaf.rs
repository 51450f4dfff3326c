//! Candidate lists of a tree index: one list for each leaf.

use std::ops::Range;

use crate::kernel::Mask;
use crate::util::csr::Csr;

/// For each leaf of a range, the rows that entered the top k of one of its rows during the search.
pub(crate) struct LeafCandidates {
    pub leaves: Range<usize>,
    pub lists: Csr<(u32, Mask)>,
}

impl LeafCandidates {
    /// Returns `(reference leaf, mask of candidate lanes)` pairs, in the order of the search.
    pub fn get_list(&self, leaf: usize) -> &[(u32, Mask)] {
        &self.lists[leaf - self.leaves.start]
    }
}
