//! Lists of nearby rows, which the core distance pass leaves for the spanning tree.

mod by_leaf;
mod by_row;
mod chunk;
mod exact;
mod handler;

pub(crate) use by_leaf::LeafCandidates;
pub(crate) use by_row::RowCandidates;
pub(crate) use exact::ExactCandidates;

/// The candidate lists of an index, in the form that its search produces.
#[derive(Default)]
pub(crate) enum CandidateLists {
    #[default]
    None,
    /// From a tree, in slot order.
    ByLeaf(Vec<LeafCandidates>),
    /// From a pass over all pairs.
    ByRow(RowCandidates),
    /// From an inverted index, by leaf.
    Exact(Vec<ExactCandidates>),
}
