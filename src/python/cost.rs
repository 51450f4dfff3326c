//! Estimates of the work and the peak memory of a call, which the executor requires before it starts.
//!
//! The byte counts are upper bounds that include the returned arrays. `test_memory_limits.py` runs every
//! call under a range of address space limits, and fails if an estimate is too low.

use crate::engine::SearchOptions;
use crate::hdbscan::Model;
use crate::input::{Data, with_values};
use crate::metric::Metric;
use crate::util::error::{Result, check_allocation};

/// Peak bytes per row of a fit, excluding the copy of the rows.
const FIT_BYTES_PER_ROW: usize = 140;
/// Additional bytes per row of a weighted fit: copies of the weights, and attaching zero-weight rows.
const WEIGHT_BYTES_PER_ROW: usize = 110;
/// Peak bytes per row of condensing a spanning tree and labeling the rows.
const HIERARCHY_BYTES_PER_ROW: usize = 72;
/// The work for a sparse or bit-packed row, as the length of a dense row.
const SPARSE_ROW_VALUES: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// The name of the operation, for `MemoryError`.
    operation: &'static str,
    row_count: usize,
    /// Approximately the number of values that the call reads. It decides whether a pool is used.
    pub value_count: usize,
    bytes: usize,
    /// The number of hierarchies that the call may build at once, given enough threads.
    hierarchy_count: usize,
}

impl Cost {
    /// The cost of one pass over `row_count` rows that allocates `bytes_per_row` for each.
    pub fn per_row(operation: &'static str, row_count: usize, bytes_per_row: usize) -> Self {
        let bytes = row_count.saturating_mul(bytes_per_row);
        Self { operation, row_count, value_count: row_count, bytes, hierarchy_count: 0 }
    }

    /// The cost of building an index of `data` and clustering it.
    pub fn for_fit(operation: &'static str, data: Data, search_options: &SearchOptions) -> Self {
        let index_bytes = match data {
            Data::Points(_) if search_options.metric == Metric::Precomputed => 0,
            Data::Points(points) if !points.is_dense() => 0,
            Data::Points(points) => with_values!(points.values, values => size_of_val(values)) / 2 * 3,
            Data::Graph(graph) => 4 * with_values!(graph.distances, values => size_of_val(values)),
        };
        let weight_bytes = search_options.weights.as_ref().map_or(0, |_| WEIGHT_BYTES_PER_ROW);
        Self::per_row(operation, data.rows(), FIT_BYTES_PER_ROW + weight_bytes)
            .add_bytes(index_bytes)
            .with_values(count_values(data))
    }

    /// The cost of reading all rows of `model`, and allocating `bytes_per_row` for each.
    pub fn for_model(operation: &'static str, model: &Model, bytes_per_row: usize) -> Self {
        Self::per_row(operation, model.spanning_tree.rows(), bytes_per_row).with_passes(model.dim().max(1))
    }

    /// The cost of an insertion that results in `row_count` stored rows of `row_bytes`. It may copy them, and
    /// then build an index of the copy.
    pub fn for_insertion(row_count: usize, row_bytes: usize) -> Self {
        Self::per_row("insert_rows", row_count, FIT_BYTES_PER_ROW + WEIGHT_BYTES_PER_ROW + row_bytes / 2 * 5)
    }

    /// The cost of extracting a clustering from a spanning tree of `row_count` rows.
    pub fn for_hierarchy(row_count: usize) -> Self {
        Self::per_row("cluster extraction", row_count, HIERARCHY_BYTES_PER_ROW)
    }

    pub fn add_bytes(self, bytes: usize) -> Self {
        Self { bytes: self.bytes.saturating_add(bytes), ..self }
    }

    pub fn with_values(self, value_count: usize) -> Self {
        Self { value_count, ..self }
    }

    /// Multiplies the work, for a call that makes about `pass_count` passes over its values.
    pub fn with_passes(self, pass_count: usize) -> Self {
        self.with_values(self.value_count.saturating_mul(pass_count))
    }

    /// Adds the memory of extracting `hierarchy_count` clusterings, one per thread at a time.
    pub fn add_concurrent_hierarchies(self, hierarchy_count: usize) -> Self {
        Self { hierarchy_count, ..self }
    }

    /// Checks that the memory is available. For concurrent hierarchies, call this inside the pool.
    pub fn check_memory(self) -> Result<()> {
        let concurrent_count = match self.hierarchy_count {
            0 => 0,
            hierarchy_count => hierarchy_count.min(rayon::current_num_threads()),
        };
        let bytes = self.bytes.saturating_add(concurrent_count * self.row_count * HIERARCHY_BYTES_PER_ROW);
        // An eighth is added for fragmentation and per-thread scratch.
        check_allocation(bytes.saturating_add(bytes / 8), || {
            format!("{} on {} rows", self.operation, self.row_count)
        })
    }
}

/// Returns the number of stored values in `data`.
pub(super) fn count_values(data: Data) -> usize {
    match data {
        // Each row of an inverted index is compared with all others, whatever its length.
        Data::Points(points) if !points.is_dense() => points.rows() * SPARSE_ROW_VALUES + points.values.len(),
        Data::Points(points) => points.rows() * points.columns(),
        Data::Graph(graph) => graph.rows() + graph.neighbors.len(),
    }
}
