//! The distance from each query to the nearest row in each of many groups of indexed rows, such as clusters.
//!
//! Most groups are far from a query, so all their rows are at similar distances, and the index's own codes are
//! too coarse to rank them. Here a row `r` is quantized relative to the mean `c` of its *part* of the group, as
//! in an inverted file with residual codes. With `g` the center of the index,
//!
//! `|q - r|² = |q - c|² + (|r - c|² + 2 (c - g)·(r - c)) - 2 (q - g)·(r - c)`.
//!
//! The first term is computed once per part, and the second, the row's *offset*, in advance. Only the third is
//! quantized, so the error is proportional to the part's radius. A *score* bounds the last two terms from below.

mod search;
mod storage;

pub(crate) use storage::RowGroups;
