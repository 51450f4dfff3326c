//! The input rows under their metric, and their canonical order.

use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::sketch::{SKETCH_DIM, hash_entries, write_sketch};
use crate::input::{Embeddings, Entries, OwnedRows, Points};
use crate::kernel::Float;
use crate::metric::{FittedMetric, Metric, Omitted, Rows, SparseMetric};
use crate::util::control::Control;
use crate::util::error::Result;

/// The rows that are converted at once. They stay in the L2 cache.
pub(super) const BATCH_ROWS: usize = 64;

/// Rows and the metric that transforms them.
#[derive(Clone, Copy)]
pub(crate) struct LayoutRows<'a> {
    pub embeddings: &'a Embeddings<'a>,
    pub metric: &'a FittedMetric,
}

/// The distinct rows in ascending order of their hashes. With 128 bits, equal hashes mean equal rows.
pub(super) struct DistinctRows {
    pub hashes: Vec<u128>,
    /// The first input row with each hash.
    pub rows: Vec<u32>,
    /// Each other input row, and the first row that equals it.
    pub duplicates: Vec<(u32, u32)>,
}

/// Fits `metric` to `embeddings`, and returns it with the rows for which it is undefined.
pub(super) fn fit_metric(
    metric: &Metric,
    embeddings: &Embeddings,
    control: &Control,
) -> Result<(FittedMetric, Omitted)> {
    let is_blockwise = !matches!(
        metric,
        Metric::SEuclidean(_) | Metric::Mahalanobis(_) | Metric::Haversine | Metric::Geographic
    );
    if embeddings.as_points().is_some() || !is_blockwise || SparseMetric::is_count_metric(metric) {
        return embeddings
            .with_range(0..embeddings.rows(), |points| FittedMetric::fit(metric, points, None, control));
    }
    // Fitting one row checks the column count and the metric's parameters.
    embeddings.with_range(0..1, |points| FittedMetric::fit(metric, points, None, control))?;
    let scan_batch = |start: usize| {
        embeddings.with_range(start..embeddings.rows().min(start + BATCH_ROWS), |points| {
            FittedMetric::scan_rows(metric, points)
        })
    };
    let scans: Vec<_> =
        (0..embeddings.rows()).into_par_iter().step_by(BATCH_ROWS).map(scan_batch).collect::<Result<_>>()?;
    let (mut omitted, mut range) = (Omitted::default(), [f64::INFINITY, 0.0]);
    for ((batch_omitted, [min, max]), first_row) in scans.into_iter().zip((0..).step_by(BATCH_ROWS)) {
        omitted.0.extend(batch_omitted.0.into_iter().map(|(row, reason)| (first_row + row, reason)));
        range = [min.min(range[0]), max.max(range[1])];
    }
    Ok((FittedMetric::from_magnitudes(metric, range, true, embeddings.columns())?, omitted))
}

impl LayoutRows<'_> {
    /// The number of values in a transformed row. The transform of a sparse row is its sketch.
    pub fn dim(&self) -> usize {
        self.metric.sparse.map_or(self.metric.kernel.dim, |_| SKETCH_DIM)
    }

    /// The number of values that are stored per row, on average.
    pub(super) fn count_stored_values(&self) -> usize {
        self.metric
            .sparse
            .map_or(self.embeddings.columns(), |sparse| sparse.estimate_row_bytes() / size_of::<f32>())
    }

    /// Writes `row` as an inverted index reads it.
    pub fn read_entries(&self, row: u32, entries: &mut Entries) {
        self.embeddings.with_points(&[row], |points, rows| {
            Rows { points, metric: self.metric }.read_entries(rows[0], entries)
        })
    }

    /// Copies the rows, without their zeros if an inverted index searches them.
    pub(super) fn copy_embeddings(&self) -> Embeddings<'static> {
        match self.metric.sparse {
            Some(_) => Embeddings::from_sparse_rows(
                self.embeddings.with_range(0..self.embeddings.rows(), OwnedRows::from_points),
            ),
            None => self.embeddings.to_owned_rows(),
        }
    }

    /// Writes the transforms of `rows` to `output`, `stride` values apart.
    pub(super) fn write_rows<T: Float>(&self, rows: &[u32], output: &mut [T], stride: usize) {
        if let Some(sparse) = &self.metric.sparse {
            let mut entries = Entries::new();
            for (&row, output) in rows.iter().zip(output.chunks_mut(stride)) {
                self.read_entries(row, &mut entries);
                write_sketch(sparse, &entries, &mut output[..SKETCH_DIM]);
            }
            return;
        }
        let write_points = |points: Points, rows: &[u32]| {
            Rows { points, metric: self.metric }.write_rows(rows, output, stride)
        };
        self.embeddings.with_points(rows, write_points)
    }

    /// Returns the transforms of `rows` in row-major order.
    pub fn gather_rows<T: Float>(&self, rows: &[u32]) -> Vec<T> {
        let mut values = vec![T::ZERO; rows.len() * self.dim()];
        let tasks = values.par_chunks_mut(BATCH_ROWS * self.dim()).zip(rows.par_chunks(BATCH_ROWS));
        tasks.for_each(|(output, rows)| self.write_rows(rows, output, self.dim()));
        values
    }

    /// Hashes the transform of each of `rows`.
    pub(super) fn hash_rows(&self, rows: &[u32], control: &Control) -> Result<Vec<u128>> {
        let mut hashes = vec![0; rows.len()];
        let hash_batch = if self.metric.is_f64 { Self::hash_batch::<f64> } else { Self::hash_batch::<f32> };
        hashes.par_chunks_mut(BATCH_ROWS).zip(rows.par_chunks(BATCH_ROWS)).try_for_each(
            |(hashes, rows)| {
                hash_batch(self, rows, hashes);
                control.advance(rows.len())
            },
        )?;
        Ok(hashes)
    }

    fn hash_batch<T: Float>(&self, rows: &[u32], hashes: &mut [u128]) {
        let (mut values, mut entries) = (vec![T::ZERO; self.dim()], Entries::new());
        for (&row, hash) in rows.iter().zip(hashes) {
            if let Some(sparse) = &self.metric.sparse {
                self.read_entries(row, &mut entries);
                *hash = hash_entries(sparse, &mut entries);
                continue;
            }
            self.write_rows(&[row], &mut values, self.dim());
            // Adding 0 turns -0 into 0.
            values.iter_mut().for_each(|value| *value += T::ZERO);
            *hash = xxh3_128(bytemuck::cast_slice(&values));
        }
    }

    /// Sorts `rows` by their hashes, and merges duplicates.
    pub(super) fn find_distinct_rows(&self, rows: Vec<u32>, control: &Control) -> Result<DistinctRows> {
        control.begin_stage("hashing rows", rows.len())?;
        let mut entries: Vec<_> = self.hash_rows(&rows, control)?.into_iter().zip(rows).collect();
        entries.par_sort_unstable();
        let mut duplicates = Vec::new();
        entries.dedup_by(|next, first| {
            (next.0 == first.0).then(|| duplicates.push((next.1, first.1))).is_some()
        });
        let (hashes, rows) = entries.into_iter().unzip();
        Ok(DistinctRows { hashes, rows, duplicates })
    }
}
