//! The interfaces between a traversal and the algorithm that consumes its results.

use super::node::Node;
use crate::kernel::distance::DistanceKernel;
use crate::kernel::{Block, Float, Mask, Simd, Vector16, iter_lanes, pop_two_lanes};

/// Collects the results of 16 queries and supplies their pruning thresholds, like faiss's class of this name.
/// Mark every method `#[inline(always)]`, so that it is compiled for the traversal's instruction set.
pub(crate) trait ResultHandler<T: Float> {
    /// A query accepts only rdists strictly below its threshold. Thresholds may decrease during a search.
    /// A lane without a query has the threshold 0.
    fn thresholds(&self) -> &Block<T>;

    /// Whether no query needs further results, so that the search can stop.
    #[inline(always)]
    fn is_done(&self) -> bool {
        false
    }

    /// Whether the finite thresholds are close to their final values. Until they are, a traversal visits
    /// the nearest nodes first; afterwards it tests nodes in batches.
    #[inline(always)]
    fn has_converged(&self) -> bool {
        true
    }

    /// Returns the queries that could accept some row under `node`, regardless of distance.
    #[inline(always)]
    fn filter_queries<S: Simd>(&self, _: S, _node: Node) -> Mask {
        !0
    }

    /// Returns the rows of `leaf` that the query in `lane` could accept, regardless of distance.
    #[inline(always)]
    fn filter_references<S: Simd>(&self, _: S, _lane: usize, _leaf: usize) -> Mask {
        !0
    }

    /// Receives the rows of `leaf` in `hit_mask`, which pass `filter_references` and the threshold of the
    /// query in `lane`. The other lanes of `rdists` are unspecified. Each pair is reported at most once.
    fn add_results<S: Simd>(
        &mut self,
        simd: S,
        lane: usize,
        leaf: usize,
        hit_mask: Mask,
        rdists: Vector16<T, S>,
    );

    /// Applies the threshold and `filter_references` to `rdists`, and adds the rows that pass.
    #[inline(always)]
    fn filter_and_add<S: Simd>(&mut self, simd: S, lane: usize, leaf: usize, rdists: Vector16<T, S>) {
        let hit_mask = rdists.lt(Vector16::splat(simd, self.thresholds()[lane]))
            & self.filter_references(simd, lane, leaf);
        if hit_mask != 0 {
            self.add_results(simd, lane, leaf, hit_mask, rdists);
        }
    }

    /// The base case of a tree traversal, for a leaf that the queries in `active_mask` could not prune.
    #[inline(always)]
    fn visit_leaf<S: Simd>(&mut self, simd: S, pair: LeafPair<T, impl DistanceKernel>, active_mask: Mask) {
        // Most queries have no hit in a leaf, so a branch-free pass first finds the few that do.
        let (mut pending_mask, mut candidate_mask) = (active_mask, 0);
        while pending_mask != 0 {
            for (lane, hit_mask) in pair.test_next_queries(simd, &mut pending_mask, self.thresholds()) {
                candidate_mask |=
                    Mask::from(hit_mask & self.filter_references(simd, lane, pair.leaf) != 0) << lane;
            }
        }
        for lane in iter_lanes(candidate_mask) {
            self.filter_and_add(simd, lane, pair.leaf, pair.compute_query_rdists(simd, lane));
        }
    }
}

/// 16 queries and the reference rows of one leaf, both stored as one block per column.
#[derive(Clone, Copy)]
pub(crate) struct LeafPair<'a, T, K> {
    pub kernel: K,
    pub queries: &'a [Block<T>],
    pub references: &'a [Block<T>],
    pub leaf: usize,
}

impl<T: Float, K: DistanceKernel> LeafPair<'_, T, K> {
    /// Computes the rdists from the query in `lane` to every reference. An empty slot is at infinity.
    #[inline(always)]
    pub fn compute_query_rdists<S: Simd>(&self, simd: S, lane: usize) -> Vector16<T, S> {
        self.kernel.compute_to_row(simd, self.references, self.queries, lane)
    }

    /// Computes the rdists from every query to the reference in `lane`.
    #[inline(always)]
    pub fn compute_reference_rdists<S: Simd>(&self, simd: S, lane: usize) -> Vector16<T, S> {
        self.kernel.compute_to_row(simd, self.queries, self.references, lane)
    }

    /// Pops two queries from `pending_mask`, or the last one twice. Returns each lane with the mask of the
    /// references that are below its threshold.
    #[inline(always)]
    pub fn test_next_queries<S: Simd>(
        &self,
        simd: S,
        pending_mask: &mut Mask,
        thresholds: &Block<T>,
    ) -> [(usize, Mask); 2] {
        let lanes = pop_two_lanes(pending_mask);
        let thresholds =
            [Vector16::splat(simd, thresholds[lanes[0]]), Vector16::splat(simd, thresholds[lanes[1]])];
        let rdists = self.kernel.compute_or_bound(
            simd,
            thresholds,
            #[inline(always)]
            |kernel| kernel.compute_to_rows(simd, self.references, self.queries, lanes),
        );
        [(lanes[0], rdists[0].lt(thresholds[0])), (lanes[1], rdists[1].lt(thresholds[1]))]
    }

    /// Pops two references from `pending_mask`, or the last one twice. Returns their lanes and their rdists
    /// to every query.
    #[inline(always)]
    pub fn compute_next_references<S: Simd>(
        &self,
        simd: S,
        pending_mask: &mut Mask,
    ) -> ([usize; 2], [Vector16<T, S>; 2]) {
        let lanes = pop_two_lanes(pending_mask);
        (lanes, self.kernel.compute_to_rows(simd, self.queries, self.references, lanes))
    }
}

/// The pruning rules of a dual-tree traversal, as in mlpack. They apply to all queries under a node at once.
pub(crate) trait DualTreeRules<T>: Sync {
    /// Whether no row under `query` needs a search.
    fn has_no_queries(&self, query: Node) -> bool;

    /// Whether no row under `query` can accept a row under `reference`, given that every rdist between them
    /// is at least `min_rdist`.
    fn can_prune(&self, query: Node, reference: Node, min_rdist: T) -> bool;
}
