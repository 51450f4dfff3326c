//! The validation pass over the input rows.

use std::f64::consts::{FRAC_PI_2, TAU};

use rayon::prelude::*;

use super::omitted::{Omission, Omitted};
use super::scaling::Magnitudes;
use super::transform::RowTransform;
use crate::input::{Points, with_values};
use crate::kernel::Float;
use crate::util::error::{Error, Result};

/// The minimum number of rows per parallel task, which amortizes the scheduling.
const MIN_TASK_ROWS: usize = 1024;
/// The relative tolerance of the coordinate ranges: pi / 2 in `f32` is slightly above pi / 2.
const COORDINATE_TOLERANCE: f64 = 1e-6;

/// Returns the rows that are excluded from a fit, and the magnitudes in the other rows.
pub(super) fn scan_points(
    transform: &RowTransform,
    points: Points,
    weights: Option<&[f64]>,
) -> Result<(Omitted, Magnitudes)> {
    let (omitted, magnitudes) =
        with_values!(points.values, values => scan_values(transform, values, points.columns(), weights));
    if let RowTransform::Sphere(radians) = transform {
        check_latitude_longitude(points, *radians, &omitted)?;
    }
    Ok((omitted, magnitudes))
}

fn scan_values<I: Float>(
    transform: &RowTransform,
    values: &[I],
    column_count: usize,
    weights: Option<&[f64]>,
) -> (Omitted, Magnitudes) {
    // If only a non-finite value can exclude a row and there is none, row boundaries do not matter.
    let needs_row_scan = matches!(transform, RowTransform::Unit { .. })
        || weights.is_some_and(|weights| weights.contains(&0.0));
    if !needs_row_scan && let Some(magnitudes) = Magnitudes::from_values(values) {
        return (Omitted::default(), magnitudes);
    }
    let create_state = || (Omitted::default(), Magnitudes::EMPTY);
    let scan_row = |(mut omitted, magnitudes): (Omitted, Magnitudes), (row_index, row): (usize, &[I])| {
        let reason = match Magnitudes::from_chunk(row) {
            None if row.iter().any(|value| value.to_f64().is_nan()) => Omission::Nan,
            None => Omission::Infinite,
            Some(_) if !transform.is_defined_for(row) => Omission::ZeroNorm,
            Some(_) if weights.is_some_and(|weights| weights[row_index] == 0.0) => Omission::ZeroWeight,
            Some(row_magnitudes) => return (omitted, magnitudes.merge(row_magnitudes)),
        };
        omitted.0.push((row_index as u32, reason));
        (omitted, magnitudes)
    };
    let rows = values.par_chunks(column_count).enumerate().with_min_len(MIN_TASK_ROWS);
    rows.fold(create_state, scan_row).reduce(create_state, |(mut omitted, magnitudes), right| {
        omitted.0.extend(right.0.0);
        (omitted, magnitudes.merge(right.1))
    })
}

/// Checks that each included row is a latitude and a longitude, in units of `radians`.
fn check_latitude_longitude(points: Points, radians: f64, omitted: &Omitted) -> Result<()> {
    let (metric, unit, remedy) = if radians == 1.0 {
        ("haversine", "radians", "Pass np.radians(X), or use metric=\"geographic\"")
    } else {
        ("geographic", "degrees", "Put latitude first, or name the columns latitude and longitude")
    };
    if points.columns() != 2 {
        return Err(Error::Data(format!(
            "metric=\"{metric}\" requires 2 columns, latitude and longitude, but the data has {}",
            points.columns()
        )));
    }
    for row in omitted.list_included_rows(points.rows()) {
        for (value, (axis, max_angle)) in
            points.iter_row(row as usize).zip([("latitude", FRAC_PI_2), ("longitude", TAU)])
        {
            if (value * radians).abs() > max_angle * (1.0 + COORDINATE_TOLERANCE) {
                return Err(Error::Data(format!(
                    "metric=\"{metric}\" requires {unit}, but row {row} has {axis} {value}. {remedy}"
                )));
            }
        }
    }
    Ok(())
}
