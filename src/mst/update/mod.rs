//! The exact update of a minimum spanning tree after rows are added to a brute-force index.
//!
//! A core distance can only decrease, and only if a new row lies strictly within it. If `alpha` is at most 1,
//! the weight of an old edge decreases only if it lies strictly within such a core distance too. Every other
//! old edge outside the old tree is still the maximum of its cycle. So the new tree is contained in the old
//! tree, the edges within those core distances (`neighborhoods`), a tree of the new rows (`new_pairs`), and
//! the edges from new rows to old ones that improve on all these (`improving_edges`).

mod improving_edges;
mod neighborhoods;
mod new_pairs;
mod rows;
#[cfg(test)]
mod tests;
mod update_mst;

pub(crate) use update_mst::update_mst;
