//! What a model records about its fit, so that an insertion can reproduce a fit on more rows.

use crate::engine::{Algorithm, SearchOptions};
use crate::input::{Data, Values};
use crate::metric::{Omission, Omitted};
use crate::neighbors::Descent;

#[derive(Clone, Copy, Debug)]
pub(crate) struct FitRecord {
    /// The algorithm that was requested, which may be `Auto`.
    pub algorithm: Algorithm,
    pub descent: Descent,
    /// Whether the input was `f32`. The stored rows may be `f64` nevertheless.
    pub is_f32: bool,
    /// The sum of the omitted rows' weights, each rounded up. It counts in the quantization of the others.
    pub omitted_weight: f64,
}

impl FitRecord {
    /// Records a fit of `data` that excluded the rows `omitted`.
    pub fn new(data: Data, options: &SearchOptions, omitted: &Omitted) -> Self {
        let is_f32 = matches!(data, Data::Points(points) if matches!(points.values, Values::F32(_)));
        let omitted_weight = sum_omitted_weights(omitted, options.weights.as_deref());
        Self { algorithm: options.algorithm, descent: options.descent, is_f32, omitted_weight }
    }

    /// Returns the most likely record of a fit that has none, from its engine and its stored float type.
    pub fn infer(engine: Algorithm, is_f32: bool, omitted: &Omitted) -> Self {
        let algorithm = if engine == Algorithm::NnDescent { engine } else { Algorithm::Auto };
        Self {
            algorithm,
            descent: Descent::default(),
            is_f32,
            omitted_weight: sum_omitted_weights(omitted, None),
        }
    }
}

/// Returns [`FitRecord::omitted_weight`] for `weights`, which are indexed by input row.
pub(super) fn sum_omitted_weights(omitted: &Omitted, weights: Option<&[f64]>) -> f64 {
    let invalid_rows = omitted.0.iter().filter(|entry| entry.1 != Omission::ZeroWeight);
    invalid_rows.fold(0.0, |sum, entry| sum + weights.map_or(1.0, |weights| weights[entry.0 as usize].ceil()))
}
