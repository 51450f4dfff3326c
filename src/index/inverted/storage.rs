//! The interfaces between the inverted index, its row storage, and the consumer of a scan.

use crate::input::Entries;
use crate::kernel::popcount::ADDER_INPUTS;
use crate::kernel::{Block, Mask};
use crate::util::control::Control;

/// A query row, in the form that the storage of one index searches for. Its buffers are reused.
#[derive(Clone, Default)]
pub(crate) struct SparseQuery {
    /// The row as it was read.
    pub(super) entries: Entries,
    /// The norm of the transformed row. If it overflowed, the query has no results.
    pub(super) norm: f64,
    /// For packed bits: the columns whose bitmaps are summed, padded with the index of an empty bitmap.
    pub(super) column_groups: Vec<[u32; ADDER_INPUTS]>,
    /// For packed bits: the overlap that one counted bit contributes.
    pub(super) overlap_per_bit: u32,
    /// For sparse rows: the ids of the columns that a stored row has too, and their transformed values.
    pub(super) terms: Vec<u32>,
    pub(super) values: Vec<f64>,
    /// For sparse rows: the part of the norm from the other columns.
    pub(super) unknown_norm: f64,
}

/// Lower bounds on the rdists from one query to the rows of a leaf.
pub(crate) struct LeafBounds {
    pub leaf: usize,
    /// The rows whose bound is below the query's threshold. The other bounds are unspecified.
    pub hit_mask: Mask,
    /// The rows whose bound is their rdist.
    pub exact_mask: Mask,
    pub bounds: Block<f64>,
}

/// Receives the results of a scan. `lane` is the position of a query, and a scan can have more than 16.
pub(crate) trait BoundHandler {
    /// A query accepts only bounds strictly below its threshold, which may decrease during a scan.
    fn get_threshold(&self, lane: usize) -> f64;

    /// Returns the rows of `leaf` that the query could accept, regardless of distance.
    fn filter_references(&self, _lane: usize, _leaf: usize) -> Mask {
        !0
    }

    /// Receives a leaf that has at least one hit. Each pair of query and leaf is reported at most once.
    fn add_bounds(&mut self, lane: usize, bounds: &LeafBounds);
}

/// The rows of an inverted index, and the lists by column that a search reads.
pub(super) trait RowStorage: Send + Sync {
    /// Writes the untransformed row in `slot`.
    fn read_entries(&self, slot: usize, entries: &mut Entries);

    /// Derives the other fields of `query` from its entries.
    fn prepare_query(&self, query: &mut SparseQuery);

    /// Makes `query` the row in `slot`. Its entries are then unspecified.
    fn prepare_stored_query(&self, slot: usize, query: &mut SparseQuery) {
        self.read_entries(slot, &mut query.entries);
        self.prepare_query(query);
    }

    /// Reports every row whose rdist may be below the threshold of one of `queries`. After cancellation the
    /// results are incomplete.
    fn scan(&self, queries: &[SparseQuery], handler: &mut dyn BoundHandler, control: &Control);

    /// Returns the rdist from `query` to the row in `slot`.
    fn compute_rdist(&self, query: &SparseQuery, slot: usize) -> f64;
}
