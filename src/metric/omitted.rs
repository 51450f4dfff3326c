//! The rows that are excluded from a fit, and their values in its results.

/// The reason why a row is excluded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Omission {
    Nan,
    Infinite,
    /// All zeros under cosine, or constant under correlation.
    ZeroNorm,
    ZeroWeight,
}

/// The excluded rows, in ascending order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Omitted(pub Vec<(u32, Omission)>);

impl Omitted {
    /// Adds the rows of weight 0. A row that is already excluded keeps its reason, as the sort is stable.
    pub fn with_zero_weight_rows(mut self, weights: Option<&[f64]>) -> Self {
        let rows = (0..).zip(weights.unwrap_or_default()).filter(|(_, weight)| **weight == 0.0);
        self.0.extend(rows.map(|(row, _)| (row, Omission::ZeroWeight)));
        self.0.sort_by_key(|entry| entry.0);
        self.0.dedup_by_key(|entry| entry.0);
        self
    }

    /// Returns the rows that are excluded for the reason `omission`.
    pub fn select_rows(&self, omission: Omission) -> Vec<u32> {
        self.0.iter().filter(|entry| entry.1 == omission).map(|entry| entry.0).collect()
    }

    /// Returns the rows in `0..row_count` that are not excluded.
    pub fn list_included_rows(&self, row_count: usize) -> Vec<u32> {
        let mut included_rows = Vec::with_capacity(row_count - self.0.len());
        let mut start = 0;
        for row in self.0.iter().map(|entry| entry.0).chain([row_count as u32]) {
            included_rows.extend(start..row);
            start = row + 1;
        }
        included_rows
    }

    /// Reorders `slot_values` by input row. An excluded row gets `fill`, or NaN if it contains a NaN.
    pub fn scatter_to_rows(&self, permutation: &[u32], slot_values: &[f64], fill: f64) -> Vec<f64> {
        let mut values = vec![fill; permutation.len() + self.0.len()];
        permutation.iter().zip(slot_values).for_each(|(&row, &value)| values[row as usize] = value);
        self.mark_nan(&mut values);
        values
    }

    /// Sets the value of each row that contains a NaN to NaN.
    pub fn mark_nan(&self, values: &mut [f64]) {
        for (row, _) in self.0.iter().filter(|entry| entry.1 == Omission::Nan) {
            values[*row as usize] = f64::NAN;
        }
    }

    /// Sets scikit-learn's labels for non-finite rows: -2 for an infinity and -3 for a NaN.
    pub fn mark_labels(&self, labels: &mut [i64]) {
        for &(row, omission) in &self.0 {
            match omission {
                Omission::Infinite => labels[row as usize] = -2,
                Omission::Nan => labels[row as usize] = -3,
                Omission::ZeroNorm | Omission::ZeroWeight => {}
            }
        }
    }
}
