//! From sorted spanning tree edges to flat clusters: condensing, selection and labeling.
//!
//! All edges of equal weight merge in one step, so every minimum spanning tree of the data yields the
//! same hierarchy. A hierarchy can be as deep as there are rows, so nothing here recurses.

mod condense;
mod cut;
mod dendrogram;
mod export;
mod input;
mod label;
mod layers;
mod linkage;
mod locate;
mod selection;
mod simplify;
mod tree;

pub(crate) use condense::condense_tree;
pub(crate) use cut::cut_at_distance;
pub use export::{CondensedEdge, CondensedTree};
pub(crate) use input::HierarchyInput;
pub(crate) use label::FlatClustering;
pub use layers::Scale;
pub(crate) use layers::select_layer_scales;
pub use linkage::Merge;
pub(crate) use locate::JumpPointers;
pub use selection::SelectionMethod;
pub(crate) use selection::{
    RowAttributes, SelectionOptions, Supervision, select_clusters, select_clusters_with_rows,
};
pub(crate) use tree::{ClusterTree, NONE, RowExit};
