//! A metric over rows that an inverted index stores: sparse rows, packed bits, and any rows under a metric
//! of counts.

use rayon::prelude::*;

use super::kind::Metric;
use super::omitted::{Omission, Omitted};
use super::overlap::OverlapFormula;
use super::scaling::{Magnitudes, compute_unit_factor};
use crate::input::{Entries, Points, RowFormat};
use crate::kernel::popcount::BITMAP_ROWS;
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_allocation};

/// The minimum number of rows per parallel task, which amortizes the scheduling.
const MIN_TASK_ROWS: usize = 256;
/// The most nonzero values of a row. Up to twice this, `f32` represents every count.
const MAX_ROW_ENTRIES: usize = 1 << 23;
/// Rows are packed into bits if they have at most this many columns per nonzero value, plus
/// [`MAX_SHORT_ROW_BITS`]. Packed rows then need no more memory than lists, and are faster to search.
const MAX_BITS_PER_ENTRY: usize = 80;
const MAX_SHORT_ROW_BITS: usize = 1024;

/// The supported metrics, with their names in a model file.
static SPARSE_METRICS: [(Metric, &str, OverlapFormula); 12] = [
    (Metric::Euclidean, "euclidean", OverlapFormula::SquaredL2),
    (Metric::SqEuclidean, "sqeuclidean", OverlapFormula::SquaredL2),
    (Metric::Manhattan, "manhattan", OverlapFormula::L1),
    (Metric::Cosine, "cosine", OverlapFormula::SquaredL2),
    (Metric::Arccos, "arccos", OverlapFormula::SquaredL2),
    (Metric::Hamming, "hamming", OverlapFormula::Hamming),
    (Metric::Jaccard, "jaccard", OverlapFormula::Jaccard),
    (Metric::Dice, "dice", OverlapFormula::Dice),
    (Metric::RogersTanimoto, "rogerstanimoto", OverlapFormula::RogersTanimoto),
    (Metric::RussellRao, "russellrao", OverlapFormula::RussellRao),
    (Metric::SokalSneath, "sokalsneath", OverlapFormula::SokalSneath),
    (Metric::Yule, "yule", OverlapFormula::Yule),
];

#[derive(Clone, Copy, Debug)]
pub(crate) struct SparseMetric {
    metric: &'static Metric,
    pub name: &'static str,
    pub formula: OverlapFormula,
    pub column_count: usize,
    /// The format in which the index stores the rows.
    pub format: RowFormat,
    /// The mean number of nonzero values in a row, rounded up.
    pub mean_entry_count: usize,
    /// The power of two by which rows are multiplied. `None` normalizes each row to length 1.
    pub(super) scale: Option<f64>,
}

/// What a validation pass finds out about the rows.
pub(super) struct RowScan {
    pub omitted: Omitted,
    /// The other fields describe the included rows.
    pub magnitudes: Magnitudes,
    entry_count: usize,
    is_binary: bool,
}

impl SparseMetric {
    /// Returns `None` if `metric` and `points` belong in a dense index. The format and the scale are not fitted.
    pub(super) fn select(metric: &Metric, points: Points) -> Result<Option<Self>> {
        let equivalent_metric = match metric {
            Metric::Minkowski(1.0) => &Metric::Manhattan,
            Metric::Minkowski(2.0) => &Metric::Euclidean,
            metric => metric,
        };
        match SPARSE_METRICS.iter().find(|entry| entry.0 == *equivalent_metric) {
            Some(&(ref metric, name, formula)) if formula.is_count() || !points.is_dense() => {
                Ok(Some(Self {
                    metric,
                    name,
                    formula,
                    column_count: points.columns(),
                    format: points.get_format().max(RowFormat::F32),
                    mean_entry_count: 0,
                    scale: (!matches!(metric, Metric::Cosine | Metric::Arccos)).then_some(1.0),
                }))
            }
            _ if points.is_dense() => Ok(None),
            _ => {
                let names: Vec<_> = SPARSE_METRICS.iter().map(|entry| entry.1).collect();
                let rule = format!("one of {} for sparse rows or packed bits", names.join(", "));
                let name: &str = metric.into();
                Err(Error::parameter("metric", rule, format!("{name:?}. Convert the rows to a dense matrix")))
            }
        }
    }

    /// Whether `metric` needs an inverted index even for dense rows.
    pub fn is_count_metric(metric: &Metric) -> bool {
        SPARSE_METRICS.iter().any(|entry| entry.0 == *metric && entry.2.is_count())
    }

    /// Selects the format for the rows that `scan` describes.
    pub(super) fn fit_format(&mut self, scan: &RowScan, row_count: usize) {
        let row_count = (row_count - scan.omitted.0.len()).max(1);
        self.mean_entry_count = scan.entry_count.div_ceil(row_count);
        // The transposed bits are padded to whole tiles.
        let padded_count = row_count.midpoint(row_count.next_multiple_of(BITMAP_ROWS));
        let max_bits = MAX_SHORT_ROW_BITS + MAX_BITS_PER_ENTRY * scan.entry_count / padded_count;
        if self.formula.is_count() && scan.is_binary && self.column_count <= max_bits {
            self.format = RowFormat::Bits;
        }
    }

    /// Returns this metric with a format that can store any of `points`, which need not have been fitted.
    pub fn widen_format(self, points: Points) -> Self {
        if self.formula.is_boolean() {
            self
        } else {
            Self { format: self.format.max(points.get_format()), ..self }
        }
    }

    /// The metric with which a fit on the same rows computes the same distances.
    pub fn to_metric(self) -> Metric {
        self.metric.clone()
    }

    /// Whether rows are normalized to length 1.
    pub fn is_angular(&self) -> bool {
        self.scale.is_none()
    }

    /// An upper bound on the bytes of one row in an index or in a copy, on average.
    pub fn estimate_row_bytes(&self) -> usize {
        match self.format {
            RowFormat::Bits => 2 * self.column_count.div_ceil(8),
            _ => 24 * (self.mean_entry_count + 1),
        }
    }

    /// Reads a valid row as the index stores it. Under a boolean metric, every nonzero value is 1.
    pub fn read_entries(&self, points: Points, row: usize, entries: &mut Entries) {
        points.read_entries(row, entries);
        if self.formula.is_boolean() {
            entries.iter_mut().for_each(|entry| entry.1 = 1.0);
        }
    }

    /// Returns the two factors that transform a row's values, and the norm of the transformed row. The first
    /// is a power of two, which prevents overflow and underflow.
    pub fn compute_row_scale(&self, entries: &[(u64, f64)]) -> ([f64; 2], f64) {
        let compute_norm = |factor: f64| {
            entries.iter().fold(0.0, |sum, entry| sum + self.formula.compute_norm_term(entry.1 * factor))
        };
        if let Some(scale) = self.scale {
            return ([scale, 1.0], compute_norm(scale));
        }
        let factor = compute_unit_factor(entries.iter().fold(0.0, |max, entry| entry.1.abs().max(max)));
        ([factor, 1.0 / compute_norm(factor).sqrt()], 1.0)
    }

    /// Scales `entries` to length 1 if the metric is angular.
    pub fn normalize_entries(&self, entries: &mut Entries) {
        if self.is_angular() {
            let ([first, second], _) = self.compute_row_scale(entries);
            entries.iter_mut().for_each(|entry| entry.1 = entry.1 * first * second);
        }
    }

    /// Returns the row `entries` with all its columns, normalized if the metric is angular.
    pub fn expand_entries(&self, mut entries: Entries) -> Vec<f64> {
        let mut row = vec![0.0; self.column_count];
        self.normalize_entries(&mut entries);
        entries.into_iter().for_each(|(column, value)| row[column as usize] = value);
        row
    }

    /// Checks that two dense copies of `row_count` rows fit in memory.
    pub fn check_dense_memory(&self, row_count: usize) -> Result<()> {
        let bytes = self.column_count.saturating_mul(row_count).saturating_mul(2 * size_of::<f64>());
        check_allocation(bytes, || format!("a dense matrix of {row_count} by {} values", self.column_count))
    }

    /// Finds the rows that are excluded, and describes the others.
    pub(super) fn scan_rows(
        &self,
        points: Points,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<RowScan> {
        let create_scan = || RowScan {
            omitted: Omitted::default(),
            magnitudes: Magnitudes::EMPTY,
            entry_count: 0,
            is_binary: true,
        };
        let scan_row = |(mut scan, mut entries): (RowScan, Entries), row: usize| {
            control.check_cancelled()?;
            points.read_entries(row, &mut entries);
            if self.formula.is_count() && entries.len() > MAX_ROW_ENTRIES {
                return Err(Error::Data(format!(
                    "metric={:?} allows {MAX_ROW_ENTRIES} nonzero values in a row, but row {row} has {}",
                    self.name,
                    entries.len()
                )));
            }
            match self.find_omission(&entries, weights.map_or(1.0, |weights| weights[row])) {
                Some(reason) => scan.omitted.0.push((row as u32, reason)),
                None => entries.iter().for_each(|&(_, value)| {
                    scan.magnitudes =
                        scan.magnitudes.merge(Magnitudes { min: value.abs(), max: value.abs() });
                    scan.is_binary &= value == 1.0 || self.formula.is_boolean();
                    scan.entry_count += 1;
                }),
            }
            Ok((scan, entries))
        };
        let rows = (0..points.rows()).into_par_iter().with_min_len(MIN_TASK_ROWS);
        let scans = rows.try_fold(|| (create_scan(), Entries::new()), scan_row);
        scans.map(|result| result.map(|state| state.0)).try_reduce(create_scan, |mut left, right| {
            left.omitted.0.extend(right.omitted.0);
            left.magnitudes = left.magnitudes.merge(right.magnitudes);
            left.entry_count += right.entry_count;
            left.is_binary &= right.is_binary;
            Ok(left)
        })
    }

    fn find_omission(&self, entries: &Entries, weight: f64) -> Option<Omission> {
        if entries.iter().any(|entry| !entry.1.is_finite()) {
            let has_nan = entries.iter().any(|entry| entry.1.is_nan());
            Some(if has_nan { Omission::Nan } else { Omission::Infinite })
        } else if self.is_angular() && entries.is_empty() {
            Some(Omission::ZeroNorm)
        } else {
            (weight == 0.0).then_some(Omission::ZeroWeight)
        }
    }
}
