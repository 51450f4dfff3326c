//! Edges that need no search, because the core distance pass already listed them as candidates.

mod by_leaf;
mod by_row;
mod exact;
mod interface;

pub(super) use by_leaf::LeafCandidateEdges;
pub(super) use by_row::RowCandidateEdges;
pub(super) use exact::ExactCandidateEdges;
pub(super) use interface::CandidateEdges;
