//! The fitted metric in a model file: its row transform, norm and distance conversion.

use super::container::{ModelReader, ModelWriter, check_field, create_corrupt_error};
use crate::input::MAX_COLUMNS;
use crate::kernel::Norm;
use crate::kernel::distance::GenericKernel;
use crate::metric::{FittedMetric, OutputFunction, RowTransform, Whitening};
use crate::util::error::Result;

/// The Minkowski powers that a fit can store.
const POWER_RANGE: std::ops::RangeInclusive<f64> = 0.05..=32.0;

/// Serializes `metric` alone, for a fit whose rows stay on a cluster.
#[cfg(feature = "python")]
pub(crate) fn encode_metric(metric: &FittedMetric) -> Result<Vec<u8>> {
    let mut writer = ModelWriter::default();
    writer.write_number("is_f64", metric.is_f64);
    write_metric(metric, &mut writer);
    writer.serialize()
}

/// Reads the output of [`encode_metric`].
#[cfg(feature = "python")]
pub(crate) fn decode_metric(bytes: &[u8]) -> Result<FittedMetric> {
    let reader = ModelReader::new(bytes)?;
    read_metric(&reader, reader.read_setting("is_f64")?)
}

pub(super) fn write_metric<'a>(metric: &'a FittedMetric, writer: &mut ModelWriter<'a>) {
    writer.write_number("width", metric.kernel.dim);
    let (transform_name, factor) = match &metric.transform {
        RowTransform::Scale(factor) => ("scale", Some(factor)),
        RowTransform::Unit { is_centered: false } => ("unit", None),
        RowTransform::Unit { is_centered: true } => ("centred_unit", None),
        RowTransform::Sphere(radians_per_unit) => ("sphere", Some(radians_per_unit)),
        RowTransform::Whiten(whitening) => {
            writer.write_array("map_factors", &whitening.factors);
            writer.write_array("map_centre", &whitening.center);
            writer.write_array("map_matrix", &whitening.matrix);
            ("linear", None)
        }
    };
    writer.write_string("map", transform_name);
    factor.inspect(|factor| writer.write_number("map_factor", factor));
    let norm_name = match metric.kernel.norm {
        Norm::SquaredL2 => "squares",
        Norm::L1 => "sum",
        Norm::LInf => "max",
        Norm::Lp(p) | Norm::ApproxLp(p) => {
            writer.write_number("p", p);
            "power"
        }
    };
    writer.write_string("norm", norm_name);
    let function_name = match metric.conversion.function {
        OutputFunction::Identity => "line",
        OutputFunction::SquareRoot => "square_root",
        OutputFunction::Root(_) => "root",
        OutputFunction::Arc => "arc",
    };
    writer.write_string("curve", function_name);
    writer.write_number("scale", metric.conversion.scale);
}

pub(super) fn read_metric(reader: &ModelReader, is_f64: bool) -> Result<FittedMetric> {
    let dim: usize = reader.read_setting("width")?;
    check_field((1..=MAX_COLUMNS).contains(&dim), "width")?;
    let transform = read_transform(reader, dim)?;
    let (norm, function) =
        match (&*reader.read_setting::<String>("norm")?, &*reader.read_setting::<String>("curve")?) {
            ("squares", "line") => (Norm::SquaredL2, OutputFunction::Identity),
            ("squares", "square_root") => (Norm::SquaredL2, OutputFunction::SquareRoot),
            ("squares", "arc") => (Norm::SquaredL2, OutputFunction::Arc),
            ("sum", "line") => (Norm::L1, OutputFunction::Identity),
            ("max", "line") => (Norm::LInf, OutputFunction::Identity),
            ("power", "root") => {
                let p = reader.read_setting("p")?;
                check_field(POWER_RANGE.contains(&p), "p")?;
                (Norm::Lp(p), OutputFunction::Root(p))
            }
            (norm, curve) => {
                return Err(create_corrupt_error(format!("norm is {norm:?} and curve is {curve:?}")));
            }
        };
    Ok(FittedMetric::new(
        transform,
        GenericKernel { norm, dim },
        function,
        read_positive(reader, "scale")?,
        is_f64,
    ))
}

/// Reads the row transform, whose output has `dim` values.
fn read_transform(reader: &ModelReader, dim: usize) -> Result<RowTransform> {
    let read_finite = |name, length| reader.read_array(name, length, f64::is_finite).map(Vec::from);
    Ok(match &*reader.read_setting::<String>("map")? {
        "scale" => RowTransform::Scale(read_positive(reader, "map_factor")?),
        "unit" => RowTransform::Unit { is_centered: false },
        "centred_unit" => RowTransform::Unit { is_centered: true },
        "sphere" if dim == 3 => RowTransform::Sphere(read_positive(reader, "map_factor")?),
        "linear" => {
            let matrix = read_finite("map_matrix", None)?;
            check_field([dim, dim * dim].contains(&matrix.len()), "map_matrix")?;
            let (factors, center) =
                (read_finite("map_factors", Some(dim))?, read_finite("map_centre", Some(dim))?);
            RowTransform::Whiten(Whitening { factors, center, matrix })
        }
        name => return Err(create_corrupt_error(format!("map is {name:?}"))),
    })
}

/// Reads a setting that must be finite and greater than 0.
pub(super) fn read_positive(reader: &ModelReader, name: &str) -> Result<f64> {
    let value: f64 = reader.read_setting(name)?;
    check_field(value > 0.0 && value.is_finite(), name).map(|()| value)
}
