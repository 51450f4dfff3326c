//! The inverted index over either storage, and its search for a [`ResultHandler`].

use super::bits::BitStorage;
use super::postings::PostingStorage;
use super::storage::{BoundHandler, LeafBounds, RowStorage, SparseQuery};
use crate::index::handler::ResultHandler;
use crate::index::node::Node;
use crate::input::{Entries, OwnedRows, Points, RowFormat};
use crate::kernel::{Block, Float, LANES, Mask, Vector16, iter_lanes, with_simd};
use crate::metric::SparseMetric;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

/// The memory per row of the slot order, of the dense terms and of the temporary arrays of a build.
const BUILD_BYTES_PER_ROW: usize = 320;

/// An index of sparse or binary rows. Its rdists are `f64`.
pub(crate) struct InvertedIndex {
    pub metric: SparseMetric,
    storage: Box<dyn RowStorage>,
    /// The rank of each slot in the lexicographic order of the distinct rows. Duplicates have consecutive slots.
    pub coordinate_ranks: Vec<u32>,
}

impl InvertedIndex {
    /// Indexes the rows `row_ids` of `points`, and reorders `row_ids` by slot.
    pub fn new(
        metric: &SparseMetric,
        points: Points,
        row_ids: &mut Vec<u32>,
        control: &Control,
    ) -> Result<Self> {
        let row_count = row_ids.len();
        check_allocation(row_count * (BUILD_BYTES_PER_ROW + metric.estimate_row_bytes()), || {
            format!("indexing {row_count} rows")
        })?;
        let read_entries = |position: usize, entries: &mut Entries| {
            metric.read_entries(points, row_ids[position] as usize, entries)
        };
        let (storage, positions, coordinate_ranks): (Box<dyn RowStorage>, _, _) = if metric.format
            == RowFormat::Bits
        {
            let (storage, positions, ranks) = BitStorage::new(metric, row_count, &read_entries);
            (Box::new(storage), positions, ranks)
        } else {
            let (storage, positions, ranks) = PostingStorage::new(metric, row_count, &read_entries, control)?;
            (Box::new(storage), positions, ranks)
        };
        *row_ids = positions.iter().map(|&position| row_ids[position as usize]).collect();
        control.check_cancelled().map(|()| Self { metric: *metric, storage, coordinate_ranks })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.coordinate_ranks.len()
    }

    /// Whether the row in `slot` equals the row in the previous slot.
    pub fn is_duplicate(&self, slot: usize) -> bool {
        slot > 0 && self.coordinate_ranks[slot] == self.coordinate_ranks[slot - 1]
    }

    /// Writes the untransformed row in `slot`.
    pub fn read_entries(&self, slot: usize, entries: &mut Entries) {
        self.storage.read_entries(slot, entries);
    }

    /// Copies the untransformed rows in `slots`.
    pub fn gather_rows(&self, slots: &[u32]) -> OwnedRows {
        let read_entries = |&slot: &u32, entries: &mut _| self.read_entries(slot as usize, entries);
        OwnedRows::collect_rows(self.metric.format, self.metric.column_count, slots, read_entries)
    }

    /// Replaces `queries` by `count` rows, which `read_entries` writes as [`SparseMetric::read_entries`] does.
    pub fn prepare_queries(
        &self,
        count: usize,
        read_entries: &dyn Fn(usize, &mut Entries),
        queries: &mut Vec<SparseQuery>,
    ) {
        queries.resize_with(count, SparseQuery::default);
        for (lane, query) in queries.iter_mut().enumerate() {
            read_entries(lane, &mut query.entries);
            self.storage.prepare_query(query);
        }
    }

    /// Replaces `queries` by the rows in `slots`.
    pub fn set_queries(&self, slots: &[u32], queries: &mut Vec<SparseQuery>) {
        queries.resize_with(slots.len(), SparseQuery::default);
        for (query, &slot) in queries.iter_mut().zip(slots) {
            self.storage.prepare_stored_query(slot as usize, query);
        }
    }

    /// Reports a lower bound for every row whose rdist may be below the threshold of one of `queries`.
    pub fn scan(&self, queries: &[SparseQuery], handler: &mut dyn BoundHandler, control: &Control) {
        self.storage.scan(queries, handler, control);
    }

    /// Returns the rdist from `query` to the row in `slot`.
    pub fn compute_rdist(&self, query: &SparseQuery, slot: usize) -> f64 {
        self.storage.compute_rdist(query, slot)
    }

    /// Returns the rdist from `query` to the row in lane `offset` of `bounds`.
    #[inline]
    pub fn refine_bound(&self, query: &SparseQuery, bounds: &LeafBounds, offset: usize) -> f64 {
        match bounds.exact_mask >> offset & 1 {
            1 => bounds.bounds[offset],
            _ => self.compute_rdist(query, bounds.leaf * LANES + offset),
        }
    }

    /// Reports to `handler` every row below a query's threshold.
    pub fn search<T: Float>(
        &self,
        queries: &[SparseQuery],
        handler: &mut impl ResultHandler<T>,
        control: &Control,
    ) {
        // The condition is constant, so the adapter is not compiled for `f32`.
        if T::IS_F64 {
            self.scan(
                queries,
                &mut RefiningHandler { index: self, queries, handler, rdists: Block::splat(T::ZERO) },
                control,
            );
        }
    }
}

/// Refines lower bounds to rdists, and passes them to a [`ResultHandler`].
struct RefiningHandler<'a, T, H> {
    index: &'a InvertedIndex,
    queries: &'a [SparseQuery],
    handler: &'a mut H,
    rdists: Block<T>,
}

impl<T: Float, H: ResultHandler<T>> BoundHandler for RefiningHandler<'_, T, H> {
    fn get_threshold(&self, lane: usize) -> f64 {
        self.handler.thresholds()[lane].to_f64()
    }

    fn filter_references(&self, lane: usize, leaf: usize) -> Mask {
        with_simd!(simd => match self.handler.filter_queries(simd, Node::from_leaf(leaf)) >> lane & 1 {
            1 => self.handler.filter_references(simd, lane, leaf),
            _ => 0,
        })
    }

    fn add_bounds(&mut self, lane: usize, bounds: &LeafBounds) {
        self.rdists = Block::splat(T::INFINITY);
        for offset in iter_lanes(bounds.hit_mask) {
            self.rdists[offset] = T::from_f64(self.index.refine_bound(&self.queries[lane], bounds, offset));
        }
        with_simd!(simd => self.handler.filter_and_add(simd, lane, bounds.leaf, Vector16::load(simd, &self.rdists)))
    }
}
