//! Sparse rows by column: `f32` posting lists, from which a scan bounds every overlap from above.
//!
//! Frequent terms would dominate the scattered additions, so they are stored as dense columns and added in
//! vectors.

use super::csr::CsrRows;
use super::order::SlotOrder;
use crate::input::Entries;
use crate::kernel::margins::MIN_POSTING_VALUE;
use crate::kernel::{Block, Float, LANES, as_flat_mut};
use crate::metric::{OverlapFormula, SparseMetric, compute_unit_factor};
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;

/// The leaves whose sums over the dense columns stay in registers.
pub(super) const GROUP_LEAVES: usize = 4;
pub(super) const GROUP_ROWS: usize = GROUP_LEAVES * LANES;
/// A term is dense if one in this many rows has it. A scattered addition costs about as much as this many lanes.
const MAX_ROWS_PER_DENSE_POSTING: usize = 16;
/// The memory that dense columns may use beyond the postings that they replace.
const DENSE_BYTES_PER_ROW: usize = 192;
const DENSE_BYTES_PER_ENTRY: usize = 3;

/// A slot, and its value of a term.
pub(super) type Posting = (u32, f32);
/// The values of one dense term, or the overlap sums, for the rows of a group.
pub(super) type Group = [Block<f32>; GROUP_LEAVES];

pub(super) struct PostingStorage {
    pub rows: CsrRows,
    pub order: SlotOrder,
    /// In ascending order of slot for each term, and empty for the dense terms.
    pub postings: Csr<Posting>,
    /// In ascending order.
    pub dense_terms: Vec<u32>,
    /// For each group, the values of each dense term.
    pub dense_values: Vec<Group>,
    /// The power of two that scales every stored magnitude below 2.
    pub value_scale: f64,
}

impl PostingStorage {
    /// Stores the rows that `read_entries` writes for `0..row_count`. Returns the storage, and the position and
    /// the coordinate rank of each slot.
    pub fn new(
        metric: &SparseMetric,
        row_count: usize,
        read_entries: &(dyn Fn(usize, &mut Entries) + Sync),
        control: &Control,
    ) -> Result<(Self, Vec<u32>, Vec<u32>)> {
        let (rows, norms) = CsrRows::new(metric, row_count, read_entries, control)?;
        let (order, ranks) = SlotOrder::new(&norms, &|a, b| rows.compare_rows(a, b));
        let iter_entries = || {
            (order.positions.iter().enumerate()).flat_map(|(slot, &position)| {
                rows.iter_transformed(position as usize).map(move |(term, value)| (slot, term, value))
            })
        };
        let (mut frequencies, mut max_magnitude) = (vec![0; rows.vocabulary.len()], 0.0);
        iter_entries().for_each(|(_, term, value)| {
            frequencies[term as usize] += 1;
            max_magnitude = value.abs().max_of(max_magnitude);
        });
        let value_scale = compute_unit_factor(max_magnitude);
        let dense_terms = select_dense_terms(&frequencies, row_count, rows.entry_count());
        let mut dense_indices = vec![None; frequencies.len()];
        (0_u32..).zip(&dense_terms).for_each(|(index, &term)| dense_indices[term as usize] = Some(index));
        control.check_cancelled()?;

        let encode = |value| encode_value(metric.formula, value, value_scale);
        let mut dense_values = vec![Group::default(); row_count.div_ceil(GROUP_ROWS) * dense_terms.len()];
        iter_entries().for_each(|(slot, term, value)| {
            if let Some(index) = dense_indices[term as usize] {
                let group = &mut dense_values[slot / GROUP_ROWS * dense_terms.len() + index as usize];
                as_flat_mut(group)[slot % GROUP_ROWS] = encode(value);
            }
        });
        let postings = Csr::group_by_index(frequencies.len(), || {
            let sparse_entries = iter_entries().filter(|entry| dense_indices[entry.1 as usize].is_none());
            sparse_entries.map(|(slot, term, value)| (term as usize, (slot as u32, encode(value))))
        });
        let positions = order.positions.clone();
        Ok((Self { rows, order, postings, dense_terms, dense_values, value_scale }, positions, ranks))
    }
}

/// Converts a transformed value to a nonzero `f32` whose term in an overlap is at least the exact one, up to
/// rounding. Values that are equal under hamming remain equal.
pub(super) fn encode_value(formula: OverlapFormula, value: f64, scale: f64) -> f32 {
    match formula {
        OverlapFormula::Hamming if value as f32 == 0.0 => MIN_POSTING_VALUE,
        OverlapFormula::Hamming => value as f32,
        // Only an L1 query exceeds 2, and its minimum with a stored value is unchanged by the clamp.
        _ => ((value.abs() * scale) as f32).clamp(MIN_POSTING_VALUE, 2.0),
    }
}

/// Returns the most frequent terms, as far as they are faster as dense columns and fit in the memory budget.
fn select_dense_terms(frequencies: &[u32], row_count: usize, entry_count: usize) -> Vec<u32> {
    let get_frequency = |term: &u32| frequencies[*term as usize] as usize;
    let mut terms: Vec<u32> = (0..frequencies.len() as u32)
        .filter(|term| get_frequency(term) * MAX_ROWS_PER_DENSE_POSTING >= row_count.max(GROUP_ROWS))
        .collect();
    terms.sort_by_key(|term| std::cmp::Reverse(get_frequency(term)));
    let (mut budget, mut used_bytes) =
        (DENSE_BYTES_PER_ROW * row_count + DENSE_BYTES_PER_ENTRY * entry_count, 0);
    terms.retain(|term| {
        budget += get_frequency(term) * size_of::<Posting>();
        used_bytes += row_count.next_multiple_of(GROUP_ROWS) * size_of::<f32>();
        used_bytes <= budget
    });
    terms.sort_unstable();
    terms
}
