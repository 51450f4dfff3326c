//! An inverted index, for sparse rows and packed bits.
//!
//! A search sums a query's overlap with every row, one tile of slots at a time, from the rows that each of its
//! columns lists. `bits` stores those lists as bitmaps, and `postings` as slots with values. Both report lower
//! bounds through a trait object, so their loops are compiled once for all result handlers.

mod accumulator;
mod bits;
mod csr;
mod order;
mod postings;
mod search;
mod storage;

pub(crate) use search::InvertedIndex;
pub(crate) use storage::{BoundHandler, LeafBounds, SparseQuery};
