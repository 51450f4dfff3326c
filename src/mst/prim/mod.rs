//! Prim's algorithm on the complete graph: quadratic time, linear memory, and no assumption about the distances.

mod frontier;
mod packed_rows;

pub(super) use frontier::find_prim_edges;
