//! What a layout reads from sparse or bit-packed rows, apart from their neighbors.

use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use crate::input::Entries;
use crate::kernel::Float;
use crate::metric::{OverlapFormula, SparseMetric};

/// The length of a sketch. It serves only to estimate a few principal components, so collisions matter little.
pub(super) const SKETCH_DIM: usize = 256;

/// Adds each value, with a pseudorandom sign, to a pseudorandom element of `sketch`. This is feature hashing,
/// which preserves dot products in expectation.
pub(super) fn write_sketch<T: Float>(metric: &SparseMetric, entries: &Entries, sketch: &mut [T]) {
    let ([first, second], norm) = metric.compute_row_scale(entries);
    sketch.fill(T::ZERO);
    for &(column, value) in entries {
        let (code, value) = match metric.formula {
            OverlapFormula::Hamming => (value.to_bits(), 1.0),
            formula if formula.is_boolean() => (0, 1.0 / norm.sqrt()),
            _ => (0, value * first * second),
        };
        let hash = xxh3_64(bytemuck::bytes_of(&[column.to_le(), code.to_le()])) as usize;
        sketch[hash / 2 % SKETCH_DIM] += T::from_f64(if hash.is_multiple_of(2) { value } else { -value });
    }
}

/// Hashes a row. Under an angular metric it is normalized first, as a dense row is.
pub(super) fn hash_entries(metric: &SparseMetric, entries: &mut Entries) -> u128 {
    let mut hasher = Xxh3::new();
    metric.normalize_entries(entries);
    for &(column, value) in &*entries {
        hasher.update(bytemuck::bytes_of(&[column.to_le(), value.to_bits().to_le()]));
    }
    hasher.digest128()
}
