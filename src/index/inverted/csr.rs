//! Sparse rows, and their exact rdists. A *term* is the rank of a column among those that any row uses.

use std::cmp::Ordering;
use std::ops::Range;

use rayon::prelude::*;

use super::storage::SparseQuery;
use crate::input::{Entries, RowFormat};
use crate::kernel::{Block, prefetch};
use crate::metric::{OverlapFormula, SparseMetric};
use crate::util::control::Control;
use crate::util::error::{Result, check_parameter};

/// An rdist below this fraction of the sum of the norms has lost four bits to cancellation, and is computed
/// again from the differences of the values.
const MIN_UNCANCELLED_FRACTION: f64 = 1.0 / 16.0;
/// The number of columns that are collected before their duplicates are first removed.
const MIN_VOCABULARY_BATCH: usize = 1 << 16;

/// The untransformed rows, in input order.
pub(super) struct CsrRows {
    pub metric: SparseMetric,
    /// The column of each term, in ascending order.
    pub vocabulary: Vec<u64>,
    offsets: Vec<usize>,
    terms: Vec<u32>,
    /// Only the array of the metric's format is used. Neither is under a boolean metric, where every value is 1.
    f32_values: Vec<f32>,
    f64_values: Vec<f64>,
    /// The factors of each row's transform.
    factors: Vec<[f64; 2]>,
}

impl CsrRows {
    /// Stores the rows that `read_entries` writes for `0..row_count`, and returns them with their norms.
    pub fn new(
        metric: &SparseMetric,
        row_count: usize,
        read_entries: &(dyn Fn(usize, &mut Entries) + Sync),
        control: &Control,
    ) -> Result<(Self, Vec<f64>)> {
        let (vocabulary, offsets) = collect_vocabulary(row_count, read_entries, control)?;
        let rule = format!("at most {}", u32::MAX);
        check_parameter(
            u32::try_from(vocabulary.len()).is_ok(),
            "the nonzero columns",
            rule,
            vocabulary.len(),
        )?;
        let mut terms = vec![0; offsets[row_count]];
        let value_count = if metric.formula.is_boolean() { 0 } else { terms.len() };
        let f64_count = if metric.format == RowFormat::F64 { value_count } else { 0 };
        let (mut f32_values, mut f64_values) = (vec![0.0; value_count - f64_count], vec![0.0; f64_count]);
        let mut remaining = (&mut terms[..], &mut f32_values[..], &mut f64_values[..]);
        let split_row = |range: &[usize]| {
            let row = ..range[1] - range[0];
            (
                remaining.0.split_off_mut(row).unwrap_or_default(),
                remaining.1.split_off_mut(row).unwrap_or_default(),
                remaining.2.split_off_mut(row).unwrap_or_default(),
            )
        };
        let outputs: Vec<_> = offsets.windows(2).map(split_row).collect();
        let (factors, norms) = (outputs.into_par_iter().enumerate())
            .map_init(Entries::new, |entries, (position, (terms, f32_values, f64_values))| {
                control.check_cancelled()?;
                read_entries(position, entries);
                f32_values.iter_mut().zip(&*entries).for_each(|(value, entry)| *value = entry.1 as f32);
                f64_values.iter_mut().zip(&*entries).for_each(|(value, entry)| *value = entry.1);
                for (term, entry) in terms.iter_mut().zip(&*entries) {
                    *term = vocabulary.partition_point(|&column| column < entry.0) as u32;
                }
                Ok(metric.compute_row_scale(entries))
            })
            .collect::<Result<_>>()?;
        Ok((Self { metric: *metric, vocabulary, offsets, terms, f32_values, f64_values, factors }, norms))
    }

    pub fn entry_count(&self) -> usize {
        self.terms.len()
    }

    /// Yields the `(term, value)` entries of the row at `position`.
    #[inline(always)]
    pub fn iter_entries(&self, position: usize) -> impl Iterator<Item = (u32, f64)> {
        let entries = self.offsets[position]..self.offsets[position + 1];
        entries.map(|entry| (self.terms[entry], self.get_value(entry)))
    }

    /// [`iter_entries`](Self::iter_entries) with transformed values.
    #[inline(always)]
    pub fn iter_transformed(&self, position: usize) -> impl Iterator<Item = (u32, f64)> {
        let [first, second] = self.factors[position];
        self.iter_entries(position).map(move |(term, value)| (term, value * first * second))
    }

    #[inline(always)]
    fn get_value(&self, entry: usize) -> f64 {
        let get_f64_value = || self.f64_values.get(entry).copied().unwrap_or(1.0);
        self.f32_values.get(entry).map_or_else(get_f64_value, |&value| value.into())
    }

    /// Compares two rows lexicographically, as if they were dense.
    pub fn compare_rows(&self, position: usize, other_position: usize) -> Ordering {
        let (mut entries, mut other_entries) =
            (self.iter_entries(position), self.iter_entries(other_position));
        loop {
            match (entries.next(), other_entries.next()) {
                (None, None) => return Ordering::Equal,
                (Some(a), Some(b)) if a == b => {}
                (a, b) => {
                    let first_term = a.into_iter().chain(b).map(|entry| entry.0).min();
                    let get_value = |entry: Option<(u32, f64)>| {
                        entry.filter(|entry| Some(entry.0) == first_term).map_or(0.0, |entry| entry.1)
                    };
                    return get_value(a).total_cmp(&get_value(b));
                }
            }
        }
    }

    /// Transforms the entries of `query`, and converts their columns to terms.
    pub fn prepare_query(&self, query: &mut SparseQuery) {
        let ([first, second], norm) = self.metric.compute_row_scale(&query.entries);
        (query.norm, query.unknown_norm) = (norm, 0.0);
        query.terms.clear();
        query.values.clear();
        for &(column, value) in &query.entries {
            let value = value * first * second;
            match self.vocabulary.binary_search(&column) {
                Ok(term) => {
                    query.terms.push(term as u32);
                    query.values.push(value);
                }
                Err(_) => query.unknown_norm += self.metric.formula.compute_norm_term(value),
            }
        }
    }

    /// Returns the rdist from `query` to the row at `position`, whose norm is `norm`. Every sum is in ascending
    /// order of column, so the result is symmetric.
    pub fn compute_rdist(&self, query: &SparseQuery, position: usize, norm: f64) -> f64 {
        let (formula, [first, second]) = (self.metric.formula, self.factors[position]);
        let (mut query_entry, mut entry, mut overlap) = (0, self.offsets[position], 0.0);
        let terms = &self.terms[..self.offsets[position + 1]];
        // The merge has unpredictable branches, so its cache misses would otherwise not overlap.
        prefetch_range(&self.terms, entry..terms.len());
        prefetch_range(&self.f32_values, entry..terms.len());
        prefetch_range(&self.f64_values, entry..terms.len());
        while let (Some(&query_term), Some(&term)) = (query.terms.get(query_entry), terms.get(entry)) {
            if query_term == term {
                let value = self.get_value(entry) * first * second;
                overlap += formula.compute_overlap_term(query.values[query_entry], value);
            }
            query_entry += usize::from(query_term <= term);
            entry += usize::from(term <= query_term);
        }
        let rdist = formula.compute_rdist(query.norm, norm, overlap, self.metric.column_count as f64);
        if formula.is_count() || rdist >= MIN_UNCANCELLED_FRACTION * (query.norm + norm) {
            return rdist;
        }
        sum_differences(formula, query, self.iter_transformed(position))
    }
}

/// Prefetches each cache line of `values[range]`, unless that is out of bounds.
fn prefetch_range<V>(values: &[V], range: Range<usize>) {
    values
        .get(range)
        .unwrap_or_default()
        .iter()
        .step_by(align_of::<Block<V>>() / size_of::<V>())
        .for_each(prefetch);
}

/// Returns the L1 or squared L2 distance between `query` and the transformed `entries`.
fn sum_differences(
    formula: OverlapFormula,
    query: &SparseQuery,
    entries: impl Iterator<Item = (u32, f64)>,
) -> f64 {
    let (mut entries, mut sum) = (entries.peekable(), query.unknown_norm);
    for (&term, &query_value) in query.terms.iter().zip(&query.values) {
        while let Some((_, value)) = entries.next_if(|entry| entry.0 < term) {
            sum += formula.compute_norm_term(value);
        }
        let value = entries.next_if(|entry| entry.0 == term).map_or(0.0, |entry| entry.1);
        sum += formula.compute_norm_term(query_value - value);
    }
    entries.fold(sum, |sum, (_, value)| sum + formula.compute_norm_term(value))
}

/// Returns the distinct columns of the rows in ascending order, and the offset of each row's entries. Memory is
/// proportional to the distinct columns, whatever the column count.
fn collect_vocabulary(
    row_count: usize,
    read_entries: &dyn Fn(usize, &mut Entries),
    control: &Control,
) -> Result<(Vec<u64>, Vec<usize>)> {
    let (mut columns, mut offsets, mut entries) = (Vec::new(), vec![0; row_count + 1], Entries::new());
    let mut max_length = MIN_VOCABULARY_BATCH;
    for position in 0..row_count {
        read_entries(position, &mut entries);
        offsets[position + 1] = offsets[position] + entries.len();
        columns.extend(entries.iter().map(|entry| entry.0));
        if columns.len() > max_length || position + 1 == row_count {
            control.check_cancelled()?;
            columns.par_sort_unstable();
            columns.dedup();
            max_length = max_length.max(2 * columns.len());
        }
    }
    columns.shrink_to_fit();
    Ok((columns, offsets))
}
