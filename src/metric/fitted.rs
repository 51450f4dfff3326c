//! A metric with the transform, kernel and precision that were selected for the data.

use std::f64::consts::{FRAC_1_PI, PI};

use super::conversion::{DistanceConversion, OutputFunction};
use super::kind::Metric;
use super::moments::Moments;
use super::omitted::Omitted;
use super::scaling::Magnitudes;
use super::scan::scan_points;
use super::sorted_rows::{RowBatch, SortedRows, sort_distinct_rows};
use super::sparse::SparseMetric;
use super::transform::RowTransform;
use super::whiten::Whitening;
use crate::input::{MAX_COLUMNS, Points, RowFormat, Values};
use crate::kernel::Norm;
use crate::kernel::distance::GenericKernel;
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_parameter};

/// The IUGG mean radius, in meters.
const EARTH_RADIUS: f64 = 6_371_008.8;

#[derive(Clone, Debug)]
pub(crate) struct FittedMetric {
    pub transform: RowTransform,
    /// The norm, and the dimension of a transformed row.
    pub kernel: GenericKernel,
    pub conversion: DistanceConversion,
    /// Whether transformed rows and rdists are `f64`.
    pub is_f64: bool,
    /// Set for the rows of an inverted index. The kernel's dimension is then 0, and the transform is not used.
    pub sparse: Option<SparseMetric>,
}

impl FittedMetric {
    /// Assembles a metric from the values that a model file stores.
    pub fn new(
        transform: RowTransform,
        kernel: GenericKernel,
        function: OutputFunction,
        scale: f64,
        is_f64: bool,
    ) -> Self {
        // Two rows with the same exact transform can each be off by the bound. Every transform with a
        // nonzero bound uses the squared Euclidean norm.
        let min_nonzero_rdist = (2.0 * transform.bound_rounding_error(kernel.dim, is_f64)).powi(2);
        let conversion = DistanceConversion { function, scale, min_nonzero_rdist };
        Self { transform, kernel, conversion, is_f64, sparse: None }
    }

    /// Fits `metric` to `points`, and returns it with the rows for which it is undefined.
    pub fn fit(
        metric: &Metric,
        points: Points,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<(Self, Omitted)> {
        if let Some(sparse) = SparseMetric::select(metric, points)? {
            return Self::fit_sparse(sparse, points, weights, control);
        }
        let dim = points.columns();
        if dim > MAX_COLUMNS {
            return Err(Error::Data(format!("the data has {dim} columns, over the limit of {MAX_COLUMNS}")));
        }
        let (omitted, magnitudes) = Self::scan_for_metric(metric, points, weights)?;
        if !matches!(metric, Metric::SEuclidean(_) | Metric::Mahalanobis(_)) {
            let is_f32 = matches!(points.values, Values::F32(_));
            return Ok((Self::from_magnitudes(metric, magnitudes, is_f32, dim)?, omitted));
        }
        let rows = sort_distinct_rows(points, &omitted.list_included_rows(points.rows()), weights);
        Ok((Self::from_sorted_rows(metric, &RowBatch { points, rows: &rows }, control)?, omitted))
    }

    fn fit_sparse(
        mut sparse: SparseMetric,
        points: Points,
        weights: Option<&[f64]>,
        control: &Control,
    ) -> Result<(Self, Omitted)> {
        let scan = sparse.scan_rows(points, weights, control)?;
        sparse.fit_format(&scan, points.rows());
        let mut conversion = DistanceConversion::IDENTITY;
        if sparse.is_angular() {
            // Parallel rows differ by the rounding of the input. The error bound of the longest dense row applies.
            let is_f32 = sparse.format == RowFormat::F32;
            let unit = Self::from_magnitudes(&Metric::Cosine, [1.0; 2], is_f32, MAX_COLUMNS)?.conversion;
            conversion = Self::from_magnitudes(&sparse.to_metric(), [1.0; 2], is_f32, 1)?.conversion;
            conversion.min_nonzero_rdist = unit.min_nonzero_rdist;
        } else if !sparse.formula.is_count() {
            let dense = Self::from_norm(&sparse.to_metric(), scan.magnitudes, false, u32::MAX as usize)?;
            if let RowTransform::Scale(factor) = dense.transform {
                (conversion, sparse.scale) = (dense.conversion, Some(factor));
            }
        }
        let (transform, kernel) = (RowTransform::Scale(1.0), GenericKernel { norm: Norm::SquaredL2, dim: 0 });
        Ok((Self { transform, kernel, conversion, is_f64: true, sparse: Some(sparse) }, scan.omitted))
    }

    /// Fits a metric that depends on the moments of the data: seuclidean or mahalanobis.
    pub fn from_sorted_rows(metric: &Metric, rows: &dyn SortedRows, control: &Control) -> Result<Self> {
        let moments = Moments::new(rows)?;
        let kernel = GenericKernel { norm: Norm::SquaredL2, dim: moments.dim() };
        let whitening = match metric {
            Metric::SEuclidean(variances) => Whitening::standardize(moments, variances.as_deref())?,
            Metric::Mahalanobis(precision) => Whitening::decorrelate(moments, precision.as_deref(), control)?,
            _ => unreachable!("{metric:?} does not depend on moments"),
        };
        Ok(Self::new(RowTransform::Whiten(whitening), kernel, OutputFunction::SquareRoot, 1.0, true))
    }

    /// Returns the excluded rows of one block of the data, and the minimum nonzero and the maximum
    /// magnitude in its other rows.
    pub fn scan_rows(metric: &Metric, points: Points) -> Result<(Omitted, [f64; 2])> {
        Self::scan_for_metric(metric, points, None)
    }

    fn scan_for_metric(
        metric: &Metric,
        points: Points,
        weights: Option<&[f64]>,
    ) -> Result<(Omitted, [f64; 2])> {
        let fixed_metric = Self::from_fixed_transform(metric, false, points.columns());
        let transform = fixed_metric.map_or(RowTransform::Scale(1.0), |fitted| fitted.transform);
        scan_points(&transform, points, weights)
            .map(|(omitted, Magnitudes { min, max })| (omitted, [min, max]))
    }

    /// Fits a metric that depends only on the range of magnitudes: any but seuclidean and mahalanobis.
    pub fn from_magnitudes(metric: &Metric, [min, max]: [f64; 2], is_f32: bool, dim: usize) -> Result<Self> {
        Self::from_fixed_transform(metric, is_f32, dim)
            .map_or_else(|| Self::from_norm(metric, Magnitudes { min, max }, is_f32, dim), Ok)
    }

    /// Returns the metric if its transform does not depend on the data.
    fn from_fixed_transform(metric: &Metric, is_f32: bool, dim: usize) -> Option<Self> {
        let unit = RowTransform::Unit { is_centered: *metric == Metric::Correlation };
        let (transform, dim, function, scale) = match metric {
            // For unit vectors, |a - b|^2 = 2 (1 - cos).
            Metric::Cosine | Metric::Correlation => (unit, dim, OutputFunction::Identity, 0.5),
            Metric::Arccos => (unit, dim, OutputFunction::Arc, FRAC_1_PI),
            Metric::Haversine => (RowTransform::Sphere(1.0), 3, OutputFunction::Arc, 1.0),
            Metric::Geographic => (RowTransform::Sphere(PI / 180.0), 3, OutputFunction::Arc, EARTH_RADIUS),
            _ => return None,
        };
        // In `f32`, an arc near pi would keep only four digits, and a chord of the Earth only meters.
        let is_f64 = !is_f32 || function == OutputFunction::Arc;
        Some(Self::new(transform, GenericKernel { norm: Norm::SquaredL2, dim }, function, scale, is_f64))
    }

    /// Fits a metric of the Minkowski family, whose only transform is a power-of-two scale.
    fn from_norm(metric: &Metric, magnitudes: Magnitudes, is_f32: bool, dim: usize) -> Result<Self> {
        let name: &str = metric.into();
        check_parameter(
            !SparseMetric::is_count_metric(metric),
            "metric",
            "a metric of real vectors here",
            name,
        )?;
        let (norm, function) = match *metric {
            Metric::SqEuclidean => (Norm::SquaredL2, OutputFunction::Identity),
            Metric::Manhattan | Metric::Minkowski(1.0) => (Norm::L1, OutputFunction::Identity),
            Metric::Chebyshev | Metric::Minkowski(f64::INFINITY) => (Norm::LInf, OutputFunction::Identity),
            Metric::Minkowski(p) if p != 2.0 => {
                check_parameter((0.05..=32.0).contains(&p), "p", "from 0.05 to 32, or infinite", p)?;
                (Norm::Lp(p), OutputFunction::Root(p))
            }
            _ => (Norm::SquaredL2, OutputFunction::SquareRoot),
        };
        let (factor, is_f64) = magnitudes.select_scale(is_f32, norm.exponent(), dim)?;
        let scale = if *metric == Metric::SqEuclidean { 1.0 / factor / factor } else { 1.0 / factor };
        let fitted =
            Self::new(RowTransform::Scale(factor), GenericKernel { norm, dim }, function, scale, is_f64);
        let max_rdist = (2.0 * (magnitudes.max * factor)).powf(norm.exponent()) * dim as f64;
        if magnitudes.max > 0.0
            && !(fitted.conversion.rdist_to_dist(max_rdist).is_normal() && scale.is_normal())
        {
            return Err(Error::Data(format!(
                "the data has values of magnitude {:e}, whose distances under this metric are outside the \
                 range of float64. Rescale the data",
                magnitudes.max
            )));
        }
        Ok(fitted)
    }

    /// The number of columns of an input row.
    pub fn column_count(&self) -> usize {
        match (&self.sparse, &self.transform) {
            (Some(sparse), _) => sparse.column_count,
            (None, RowTransform::Sphere(_)) => 2,
            (None, _) => self.kernel.dim,
        }
    }

    /// The bytes of a stored row. For sparse rows, it is an upper bound on their mean.
    pub fn estimate_row_bytes(&self) -> usize {
        let value_bytes = if self.is_f64 { size_of::<f64>() } else { size_of::<f32>() };
        self.sparse.map_or(self.kernel.dim * value_bytes, |sparse| sparse.estimate_row_bytes())
    }

    /// Validates query rows, and returns those for which the metric is undefined.
    pub fn validate_queries(&self, queries: Points) -> Result<Omitted> {
        self.check_query_shape(queries)?;
        match &self.sparse {
            Some(sparse) => Ok(sparse.scan_rows(queries, None, &Control::new())?.omitted),
            None => Ok(scan_points(&self.transform, queries, None)?.0),
        }
    }

    /// Checks that `queries` have the columns of the fitted rows, and are dense if those are.
    pub fn check_query_shape(&self, queries: Points) -> Result<()> {
        let (expected_count, actual_count) = (self.column_count(), queries.columns());
        if expected_count != actual_count {
            return Err(Error::Data(format!(
                "new rows must have the {expected_count} columns of the fitted rows, but have {actual_count}"
            )));
        }
        if self.sparse.is_none() && !queries.is_dense() {
            let message = "new rows must be dense like the fitted rows, but are sparse rows or packed bits";
            return Err(Error::Data(message.into()));
        }
        Ok(())
    }
}
