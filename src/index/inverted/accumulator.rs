//! The scan of posting lists, which accumulates an upper bound on every overlap in `f32`.
//!
//! The sums are of absolute values, so their error is relative, and a sum of 0 proves that two rows share no
//! term. All such rows tie, and one vector comparison rejects a whole group of them.

use super::postings::{GROUP_LEAVES, GROUP_ROWS, Group, Posting, PostingStorage, encode_value};
use super::storage::{BoundHandler, LeafBounds, RowStorage, SparseQuery};
use crate::input::Entries;
use crate::kernel::margins::{OVERLAP_LIMIT_MARGIN, bound_overlap_error};
use crate::kernel::{Block, Float, LANES, Simd, Vector16, as_flat_mut, prefetch, with_simd};
use crate::metric::{OverlapFormula, compute_unit_factor};
use crate::util::control::Control;

/// The slots of one accumulator. More amortize the end of each posting list; fewer keep the accumulators of
/// sixteen queries in the L2 cache.
const TILE_ROWS: usize = 2048;
/// From this many dense terms on, sharing them among more queries gains more than the larger accumulators cost.
const MIN_DOUBLE_BATCH_TERMS: usize = 64;
/// The postings in a cache line.
const LINE_POSTINGS: usize = 64 / size_of::<Posting>();

/// One query's state during a scan.
struct QueryCursor<'a> {
    lane: usize,
    norm: f64,
    /// The index of each dense term, with the query's value.
    dense_entries: Vec<(usize, f32)>,
    /// The postings of each other term from the current tile on, with the query's value.
    sparse_entries: Vec<(&'a [Posting], f32)>,
    /// The accumulator of the current tile.
    sums: &'a mut [Group],
    /// The factor from a sum to an upper bound on the overlap.
    overlap_scale: f64,
    /// A row's sum must exceed `limit` for its rdist to be below `threshold`.
    threshold: f64,
    limit: f32,
    /// The previous result of [`OverlapFormula::find_min_overlap`].
    min_overlap: u32,
}

impl QueryCursor<'_> {
    /// Prefetches about `fraction` of each remaining posting list. The end of a tile's part is unpredictable, so
    /// the cache misses of the lists would otherwise not overlap.
    #[inline(always)]
    fn prefetch_postings(&self, fraction: f32) {
        for (postings, _) in &self.sparse_entries {
            let line_count = (postings.len() as f32 * fraction) as usize / LINE_POSTINGS + 2;
            postings.iter().step_by(LINE_POSTINGS).take(line_count).for_each(prefetch);
        }
    }
}

impl PostingStorage {
    fn create_cursor<'a>(
        &'a self,
        lane: usize,
        query: &SparseQuery,
        sums: &'a mut [Group],
    ) -> QueryCursor<'a> {
        let (formula, error_factor) = (self.rows.metric.formula, bound_overlap_error(query.terms.len()));
        // A query has its own scale for products, because a new row can have any magnitude.
        let own_scale =
            compute_unit_factor(query.values.iter().fold(0.0, |max, value| value.abs().max_of(max)));
        let (query_scale, overlap_scale) = match formula {
            OverlapFormula::SquaredL2 => (own_scale, error_factor / self.value_scale / own_scale),
            OverlapFormula::L1 => (self.value_scale, error_factor / self.value_scale),
            _ => (1.0, 1.0),
        };
        let (mut dense_entries, mut sparse_entries) = (Vec::new(), Vec::new());
        for (&term, &value) in query.terms.iter().zip(&query.values) {
            let value = encode_value(formula, value, query_scale);
            match self.dense_terms.binary_search(&term) {
                Ok(index) => dense_entries.push((index, value)),
                Err(_) => sparse_entries.push((&self.postings[term as usize], value)),
            }
        }
        let overlap_scale = overlap_scale.max(f64::MIN_POSITIVE);
        let (norm, threshold, limit, min_overlap) = (query.norm, f64::INFINITY, -1.0, 0);
        QueryCursor {
            lane,
            norm,
            dense_entries,
            sparse_entries,
            sums,
            overlap_scale,
            threshold,
            limit,
            min_overlap,
        }
    }

    /// Sets the limit of `cursor` for the rows from `first_slot` on. Returns false if none can be a result.
    fn update_limit(&self, cursor: &mut QueryCursor, first_slot: usize, handler: &dyn BoundHandler) -> bool {
        let (metric, min_norm) = (&self.rows.metric, self.order.get_norm(first_slot));
        let (norms, threshold) = ([cursor.norm, min_norm], handler.get_threshold(cursor.lane));
        cursor.threshold = threshold;
        if metric.formula.is_count() {
            let min_overlap = metric.formula.find_min_overlap(
                norms,
                threshold,
                metric.column_count as f64,
                cursor.min_overlap,
            );
            cursor.min_overlap = min_overlap.unwrap_or_default();
            cursor.limit = cursor.min_overlap as f32 - 1.0;
            return min_overlap.is_some();
        }
        let excess = cursor.norm + min_norm - threshold;
        let limit = (excess / 2.0 / cursor.overlap_scale * (1.0 - OVERLAP_LIMIT_MARGIN)) as f32;
        cursor.limit = if excess < 0.0 { -1.0 } else { limit };
        threshold > 0.0 && cursor.norm.is_finite()
    }

    /// Searches the tile that starts at `first_slot`.
    fn search_tile(&self, cursors: &mut [QueryCursor], first_slot: usize, handler: &mut dyn BoundHandler) {
        with_simd!(simd => {
            let (zero, one) = (Vector16::splat(simd, 0.0), Vector16::splat(simd, 1.0));
            match self.rows.metric.formula {
                OverlapFormula::L1 => self.accumulate_tile(
                    simd, cursors, first_slot,
                    #[inline(always)] |a, b| a.min_of(b),
                    #[inline(always)] |a, b| a.min(b),
                ),
                OverlapFormula::Hamming => self.accumulate_tile(
                    simd, cursors, first_slot,
                    #[inline(always)] |a, b| 1.0 + f32::from(a == b),
                    #[inline(always)] |a, b| zero.select_lt(b.abs(), one, zero) + one.blend(a.eq(b), zero),
                ),
                _ => self.accumulate_tile(
                    simd, cursors, first_slot,
                    #[inline(always)] |a, b| a * b,
                    #[inline(always)] |a, b| a * b,
                ),
            }
            for cursor in cursors {
                self.report_tile(simd, cursor, first_slot, handler);
            }
        })
    }

    /// Writes the sums of the tile that starts at `first_slot`. `compute_terms(a, b)` is `compute_term` for
    /// dense columns, and must be 0 where `b` is.
    #[inline(always)]
    fn accumulate_tile<S: Simd>(
        &self,
        simd: S,
        cursors: &mut [QueryCursor],
        first_slot: usize,
        compute_term: impl Fn(f32, f32) -> f32,
        compute_terms: impl Fn(Vector16<f32, S>, Vector16<f32, S>) -> Vector16<f32, S>,
    ) {
        let (dense_count, row_count) = (self.dense_terms.len(), TILE_ROWS.min(self.order.len() - first_slot));
        // All queries use a group's dense columns while those are in the L1 cache. They read them in no
        // predictable order, so if they need most of them, each prefetches a part of the next group.
        let read_count: usize = cursors.iter().map(|cursor| cursor.dense_entries.len()).sum();
        let prefetch_count = if read_count < dense_count { 0 } else { dense_count.div_ceil(cursors.len()) };
        for group in 0..row_count.div_ceil(GROUP_ROWS) {
            let (columns, later_columns) =
                self.dense_values[(first_slot / GROUP_ROWS + group) * dense_count..].split_at(dense_count);
            let mut later_columns = later_columns.iter();
            for cursor in &mut *cursors {
                for column in later_columns.by_ref().take(prefetch_count) {
                    column.iter().for_each(prefetch);
                }
                let mut sums = [Vector16::splat(simd, 0.0); GROUP_LEAVES];
                for &(index, query_value) in &cursor.dense_entries {
                    let (column, query_values) = (&columns[index], Vector16::splat(simd, query_value));
                    for leaf in 0..GROUP_LEAVES {
                        sums[leaf] =
                            sums[leaf] + compute_terms(query_values, Vector16::load(simd, &column[leaf]));
                    }
                }
                for (output, sums) in cursor.sums[group].iter_mut().zip(sums) {
                    *output = sums.to_block();
                }
            }
        }
        let tile_fraction = row_count as f32 / (self.order.len() - first_slot) as f32;
        cursors[0].prefetch_postings(tile_fraction);
        for lane in 0..cursors.len() {
            cursors.get(lane + 1).inspect(|next| next.prefetch_postings(tile_fraction));
            let cursor = &mut cursors[lane];
            let sums = as_flat_mut(cursor.sums.as_flattened_mut());
            for (postings, query_value) in &mut cursor.sparse_entries {
                let (query_value, mut consumed_count) = (*query_value, 0);
                for &(slot, value) in *postings {
                    let Some(sum) = sums.get_mut((slot as usize).wrapping_sub(first_slot)) else { break };
                    *sum += compute_term(query_value, value);
                    consumed_count += 1;
                }
                *postings = &postings[consumed_count..];
            }
        }
    }

    /// Reports the rows of the tile that starts at `first_slot` whose sums exceed the limit of `cursor`.
    #[inline(always)]
    fn report_tile<S: Simd>(
        &self,
        simd: S,
        cursor: &mut QueryCursor,
        first_slot: usize,
        handler: &mut dyn BoundHandler,
    ) {
        let first_leaves = (first_slot / LANES..self.order.norms.len()).step_by(GROUP_LEAVES);
        for (first_leaf, group) in first_leaves.zip(0..cursor.sums.len()) {
            let (group, limit) = (&cursor.sums[group], Vector16::splat(simd, cursor.limit));
            let mut max_sums = Vector16::load(simd, &group[0]);
            for block in &group[1..] {
                max_sums = max_sums.max(Vector16::load(simd, block));
            }
            if limit.lt(max_sums) == 0 {
                continue;
            }
            for (leaf, block) in (first_leaf..self.order.norms.len()).zip(group) {
                if limit.lt(Vector16::load(simd, block)) != 0 {
                    self.report_leaf(simd, cursor, (leaf, block), handler);
                }
            }
            if handler.get_threshold(cursor.lane) < cursor.threshold
                && !self.update_limit(cursor, first_leaf * LANES, handler)
            {
                return;
            }
        }
    }

    /// Converts the `sums` of `leaf` to lower bounds, and reports those that are below the query's threshold.
    #[inline(always)]
    fn report_leaf<S: Simd>(
        &self,
        simd: S,
        &QueryCursor { lane, norm, overlap_scale, .. }: &QueryCursor,
        (leaf, sums): (usize, &Block<f32>),
        handler: &mut dyn BoundHandler,
    ) {
        let (metric, mut overlaps) = (&self.rows.metric, Block::default());
        for offset in 0..LANES {
            overlaps[offset] = f64::from(sums[offset]) * overlap_scale;
        }
        let bounds = metric.formula.compute_rdists(
            norm,
            &self.order.norms[leaf],
            &overlaps,
            metric.column_count as f64,
        );
        let bounds = Vector16::load(simd, &bounds).max(Vector16::splat(simd, 0.0));
        let hit_mask =
            bounds.lt(Vector16::splat(simd, handler.get_threshold(lane))) & self.order.get_valid_mask(leaf);
        let hit_mask = if hit_mask == 0 { 0 } else { hit_mask & handler.filter_references(lane, leaf) };
        if hit_mask != 0 {
            let disjoint_mask = Vector16::load(simd, sums).eq(Vector16::splat(simd, 0.0));
            let exact_mask = if metric.formula.is_boolean() { !0 } else { disjoint_mask };
            handler.add_bounds(lane, &LeafBounds { leaf, hit_mask, exact_mask, bounds: bounds.to_block() });
        }
    }
}

impl RowStorage for PostingStorage {
    fn read_entries(&self, slot: usize, entries: &mut Entries) {
        let stored_entries = self.rows.iter_entries(self.order.positions[slot] as usize);
        entries.clear();
        entries.extend(stored_entries.map(|(term, value)| (self.rows.vocabulary[term as usize], value)));
    }

    fn prepare_query(&self, query: &mut SparseQuery) {
        self.rows.prepare_query(query);
    }

    fn prepare_stored_query(&self, slot: usize, query: &mut SparseQuery) {
        (query.norm, query.unknown_norm) = (self.order.get_norm(slot), 0.0);
        (query.terms, query.values) = self.rows.iter_transformed(self.order.positions[slot] as usize).unzip();
    }

    fn scan(&self, queries: &[SparseQuery], handler: &mut dyn BoundHandler, control: &Control) {
        let tile_groups = TILE_ROWS.min(self.order.len()).div_ceil(GROUP_ROWS);
        let batch_size = if self.dense_terms.len() < MIN_DOUBLE_BATCH_TERMS { LANES } else { 2 * LANES };
        let create_sums = |_| vec![Group::default(); tile_groups];
        let mut sums: Vec<_> = (0..queries.len().min(batch_size)).map(create_sums).collect();
        for (first_lane, queries) in (0..).step_by(batch_size).zip(queries.chunks(batch_size)) {
            let mut cursors: Vec<_> = (first_lane..)
                .zip(queries)
                .zip(&mut sums)
                .map(|((lane, query), sums)| self.create_cursor(lane, query, sums))
                .collect();
            for first_slot in (0..self.order.len()).step_by(TILE_ROWS) {
                // Norms only increase, so a query that has no result in a tile has none after it.
                cursors.retain_mut(|cursor| self.update_limit(cursor, first_slot, handler));
                if cursors.is_empty() || control.is_cancelled() {
                    break;
                }
                self.search_tile(&mut cursors, first_slot, handler);
            }
        }
    }

    fn compute_rdist(&self, query: &SparseQuery, slot: usize) -> f64 {
        self.rows.compute_rdist(query, self.order.positions[slot] as usize, self.order.get_norm(slot))
    }
}
