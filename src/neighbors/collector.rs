//! Searches whose results are consumed through dynamic dispatch.
//!
//! A [`ResultHandler`] is compiled into every traversal, for every float type, instruction set and kernel. All
//! collectors share one handler, at the cost of an indirect call per node and per leaf with results.

use crate::index::{Node, ResultHandler, Searcher};
use crate::kernel::{Block, Float, Mask, Simd, Vector16};

/// The object-safe counterpart of [`ResultHandler`].
pub(crate) trait ResultCollector<T> {
    /// See [`ResultHandler::filter_queries`].
    fn filter_queries(&self, _node: Node) -> Mask {
        !0
    }

    /// See [`ResultHandler::add_results`]. Returns the new threshold of the query in `lane`.
    fn add_results(&mut self, lane: usize, leaf: usize, hit_mask: Mask, rdists: &Block<T>) -> T;
}

/// Searches for the queries of `searcher` from the initial `thresholds`, and returns the final ones.
#[inline(never)]
pub(crate) fn collect_results<T: Float>(
    searcher: &mut Searcher<T>,
    thresholds: Block<T>,
    collector: &mut dyn ResultCollector<T>,
) -> Block<T> {
    let mut handler = CollectorHandler { thresholds, collector };
    searcher.search(&mut handler);
    handler.thresholds
}

struct CollectorHandler<'a, T> {
    thresholds: Block<T>,
    collector: &'a mut dyn ResultCollector<T>,
}

impl<T: Float> ResultHandler<T> for CollectorHandler<'_, T> {
    #[inline(always)]
    fn thresholds(&self) -> &Block<T> {
        &self.thresholds
    }

    #[inline(always)]
    fn filter_queries<S: Simd>(&self, _: S, node: Node) -> Mask {
        self.collector.filter_queries(node)
    }

    #[inline(always)]
    fn add_results<S: Simd>(&mut self, _: S, lane: usize, leaf: usize, hits: Mask, rdists: Vector16<T, S>) {
        self.thresholds[lane] = self.collector.add_results(lane, leaf, hits, &rdists.to_block());
    }
}
