//! The model of a fit on a model's rows and new rows.

use std::sync::Arc;

use super::extend_index::{IndexExtension, scan_stored_rows};
use crate::engine::{Algorithm, PreparedIndex, SearchOptions};
use crate::hdbscan::fit_record::{FitRecord, sum_omitted_weights};
use crate::hdbscan::model::Model;
use crate::input::{Points, Values, check_fit_row_count, quantize_weights};
use crate::metric::{FittedMetric, Omission, Omitted, RowTransform, Rows};
use crate::mst::{SpanningTree, build_mst, update_mst};
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

pub(super) const PRECOMPUTED_REMEDY: &str =
    "It does not store the distances between its rows, so fit the extended matrix";

impl Model {
    /// Returns the options of a fit on the rows of this model and `new_count` more, which have `new_weights`.
    pub(super) fn build_search_options(
        &self,
        new_count: usize,
        new_weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<SearchOptions> {
        check_fit_row_count(self.spanning_tree.rows() + new_count)?;
        // A larger total has a coarser grid, so rounding twice equals rounding once.
        let new_weights = new_weights.map(|weights| quantize_weights(weights, new_count)).transpose()?;
        let weights = (self.weights.is_some() || new_weights.is_some()).then(|| {
            let mut weights = self.compute_input_weights();
            weights.extend(new_weights.unwrap_or_else(|| vec![1.0; new_count]));
            weights
        });
        let FitRecord { algorithm, descent, .. } = self.record;
        Ok(SearchOptions {
            algorithm,
            descent,
            weights,
            control: control.clone(),
            ..SearchOptions::default()
        })
    }

    /// Returns a weight for each input row that is equivalent to the original in any fit on more rows. Only
    /// the total of the invalid rows matters, so the first of them gets it.
    fn compute_input_weights(&self) -> Vec<f64> {
        let tree = &self.spanning_tree;
        let mut weights = vec![0.0; tree.rows()];
        for (slot, &row) in tree.permutation.iter().enumerate() {
            weights[row as usize] = self.weights.as_ref().map_or(1.0, |weights| weights[slot]);
        }
        if let Some(&(row, _)) = tree.omitted.0.iter().find(|entry| entry.1 != Omission::ZeroWeight) {
            weights[row as usize] = self.record.omitted_weight;
        }
        weights
    }

    /// Returns the model of a fit on these rows and `points`, with the `options` of all rows. If this model
    /// has a layout, `points` are placed in it, and their coordinates are inserted.
    pub(super) fn extend_rows(&self, points: Points, options: &SearchOptions) -> Result<Self> {
        let Some(layout) = &self.layout else { return self.extend_features(points, options) };
        let (coordinates, new_omitted) = layout.place_rows(&points.into(), &options.control)?;
        let mut model = self.extend_features(Points::new(&coordinates, layout.n_components())?, options)?;
        // The coordinates of an invalid row are NaN whatever the reason was.
        let new_entries = model.spanning_tree.omitted.0[self.spanning_tree.omitted.0.len()..].iter_mut();
        for (entry, &(_, reason)) in new_entries.filter(|entry| entry.1 == Omission::Nan).zip(&new_omitted.0)
        {
            entry.1 = reason;
        }
        model.layout = Some(Arc::new(layout.append_rows(&points.into(), &coordinates)?));
        Ok(model)
    }

    fn extend_features(&self, points: Points, options: &SearchOptions) -> Result<Self> {
        let (old_metric, old_index) = self.get_features("insert_rows", PRECOMPUTED_REMEDY)?;
        let (old_count, control) = (self.spanning_tree.rows(), &options.control);
        let rounded_values = round_to_stored_type(old_metric, points)?;
        let points =
            rounded_values.as_ref().map_or(points, |values| Points::from_floats(values, points.columns()));
        let weights =
            options.weights.as_deref().map(|weights| quantize_weights(weights, weights.len())).transpose()?;
        let is_f32 = self.record.is_f32 && matches!(points.values, Values::F32(_));
        let (metric, new_omitted) = old_metric.extend_to_rows(
            points,
            weights.as_ref().map(|weights| &weights[old_count..]),
            [self.record.is_f32, is_f32],
            || scan_stored_rows(old_index),
        )?;
        let extension = IndexExtension {
            old_metric,
            old_index,
            old_engine: self.engine,
            new_rows: Rows { points, metric: &metric },
            included_rows: &new_omitted.list_included_rows(points.rows()),
            first_row_id: old_count as u32,
            options,
        };
        let ((index, algorithm), preserves_rows) = (extension.build_index()?, extension.preserves_rows());
        let shifted_rows = new_omitted.0.iter().map(|&(row, reason)| (old_count as u32 + row, reason));
        let omitted = Omitted(self.spanning_tree.omitted.0.iter().copied().chain(shifted_rows).collect());
        let omitted_weight = sum_omitted_weights(&omitted, weights.as_deref());
        let is_updatable =
            preserves_rows && weights.as_deref().is_none_or(|weights| self.has_weights(weights));
        let prepared = PreparedIndex { index, algorithm, metric: Some(metric), omitted, weights }
            .finish_preparation()?;

        let tree = self.build_extended_tree(&prepared, is_updatable, options)?;
        let PreparedIndex { index, metric, weights, .. } = prepared;
        let features = metric.zip(index.into_owned()).map(Arc::new);
        let mut model = Self::new(tree, weights, algorithm, features, self.min_samples, self.alpha);
        model.record = FitRecord { is_f32, omitted_weight, ..self.record };
        let mut zero_weight_values = self.zero_weight_rows.values.clone();
        for row in new_omitted.select_rows(Omission::ZeroWeight) {
            zero_weight_values.extend(points.iter_row(row as usize));
        }
        model.attach_zero_weight_values(zero_weight_values, points.columns(), control)
    }

    /// Whether each fitted row's weight equals its element of `row_weights`. A larger total may round it up.
    fn has_weights(&self, row_weights: &[f64]) -> bool {
        let Some(weights) = &self.weights else { return true };
        weights
            .iter()
            .zip(&self.spanning_tree.permutation)
            .all(|(&weight, &row)| weight == row_weights[row as usize])
    }

    /// Updates this model's tree if it `is_updatable` and that is cheaper, and builds a new one otherwise.
    fn build_extended_tree(
        &self,
        prepared: &PreparedIndex,
        is_updatable: bool,
        options: &SearchOptions,
    ) -> Result<SpanningTree> {
        let Self { ref spanning_tree, min_samples, alpha, engine, .. } = *self;
        if is_updatable
            && engine != Algorithm::NnDescent
            && let Some(tree) = update_mst(spanning_tree, prepared, min_samples, alpha, &options.control)?
        {
            return Ok(tree);
        }
        build_mst(prepared, min_samples, alpha, options)
    }
}

/// Returns `points` rounded to `f32`, if they are `f64` and the stored rows cannot be promoted to it, because
/// they were rounded after normalization.
fn round_to_stored_type(metric: &FittedMetric, points: Points) -> Result<Option<Vec<f32>>> {
    let (RowTransform::Unit { .. }, false, Values::F64(values)) =
        (&metric.transform, metric.is_f64, points.values)
    else {
        return Ok(None);
    };
    check_allocation(values.len() * size_of::<f32>(), || "converting the new rows to float32".into())?;
    Ok(Some(values.iter().map(|&value| value as f32).collect()))
}
