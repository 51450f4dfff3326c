//! The error margins that keep the filters exact, each with its derivation.
//!
//! A filter may pass too many pairs, but its lower bound must never exceed the true distance. Below,
//! `u = 2⁻²⁴ = f32::EPSILON / 2` is the relative error of one float32 operation, and a row has at most
//! `2¹⁶` columns. A centered row `v` is quantized to `p = scale * codes`, with residual `v - p`.

// Integer ranges of the int8 kernels.

/// The largest code magnitude for kernels that accumulate in 32 bits. One operand is offset to
/// `0..=254`, and `254 * 127 * 2¹⁶ < 2³¹`.
pub(crate) const MAX_CODE: u8 = 127;

/// The largest code magnitude for AVX2, whose `vpmaddubsw` adds two products with 16-bit saturation.
/// One operand is offset to `0..=180`, and `2 * 180 * 90 = 32400 < 2¹⁵`, whereas 91 would saturate.
pub(crate) const MAX_CODE_AVX2: u8 = 90;

/// The largest Euclidean norm of the 32 codes that share a 16-bit accumulator. By Cauchy-Schwarz, the
/// dot product of two such groups is at most `181² = 32761 < 2¹⁵` in magnitude.
pub(crate) const MAX_GROUP_NORM: f32 = 181.0;

/// Rounding moves each of a group's 32 codes by at most 1/2, and so its norm by `√32 / 2 < 2.83`.
pub(crate) const GROUP_ROUNDING_MARGIN: f32 = 3.0;

// Float32 range of the bounds.

/// Centered values are scaled to below 2 to this power. A difference is then below `2⁵³`, and a squared
/// distance below `2¹⁰⁶ * 2¹⁶ = 2¹²²`, which is finite in float32.
pub(crate) const MAX_VALUE_EXPONENT: i32 = 52;

/// A row with a larger squared norm is not filtered. Below it, `|p|² + |q|² - 2 p·q` and its partial sums
/// are at most `4e37 < f32::MAX`.
pub(crate) const MAX_SQUARED_NORM: f32 = 1e37;

/// The minimum quantization scale, which is also added to every row's error.
///
/// As a scale, it keeps the product of two scales (`>= 1e-34`) normal, so that the relative errors below
/// hold. As an error, it covers underflow in the residual norm: each of `2¹⁶` squares loses at most `2⁻¹⁵⁰`,
/// so the norm loses at most `2⁻⁶⁷ < 1e-20`.
pub(crate) const UNDERFLOW_MARGIN: f32 = 1e-17;

// The int8 bound, `|p - q| - error(p) - error(q)`.

/// `32 u`: the fraction that is subtracted from each squared norm `|p|²`, and the fraction of `|p|` that is
/// added to the row's error.
///
/// Let `N = |p|² + |q|²`, so that `2 |p·q| <= N` and `|p - q|² <= 2 N`. The squared norms take four roundings
/// (`4 u N`), the cross term three (`3 u N`), and the two additions `u N + 2 u N`. The square root and the
/// subtraction of the errors each change the distance by a factor `1 + u`, or its square by `4 u N`. The
/// total is `18 u N`.
///
/// In the error, centering is off by `u |v|` and the product `scale * code` by `u |p|`. As
/// `|v| <= |p| + |v - p|`, that is `2 u |p|` and a part that [`RESIDUAL_NORM_FACTOR`] covers.
pub(crate) const NORM_ROUNDING_MARGIN: f32 = 16.0 * f32::EPSILON;

/// Turns the computed norm of a residual into an upper bound. Each lane adds at most 4096 squares, and
/// forming them and adding the lanes takes 18 more roundings. So the sum is low by at most
/// `4114 u < 2.5e-4`, and its root by `1.3e-4`. The rest covers the few roundings that add up the errors.
pub(crate) const RESIDUAL_NORM_FACTOR: f32 = 1.002;

// The relaxed bound, which needs no square root.

/// `1 + t` in the following inequality. For a true distance `d` and row errors `a` and `b`,
///
/// `|p - q|² <= (d + a + b)² <= (1 + t) d² + (1 + 1/t) (a + b)² <= (1 + t) d² + 2 (1 + 1/t) (a² + b²)`
///
/// by the triangle inequality and twice Young's. So if each row subtracts `2 (1 + 1/t) error²` from its
/// squared norm in advance, the quantized squared distance is at most `(1 + t) d²`. Any `t > 0` is correct.
/// The bound is tightest where `a + b = t d`, and 1/64 is typical of int8 codes.
pub(crate) const RELAXATION_FACTOR: f32 = 1.0 + 1.0 / 64.0;

/// `2 (1 + 1/t)` of [`RELAXATION_FACTOR`], increased by 0.1%. The term takes five roundings to compute and
/// passes through three additions, and `8 u < 0.001`.
pub(crate) const SQUARED_ERROR_WEIGHT: f32 = 2.002 * RELAXATION_FACTOR / (RELAXATION_FACTOR - 1.0);

/// [`RELAXATION_FACTOR`] increased by `16 u`, for conversions between distances and relaxed bounds.
/// `threshold² * factor` takes three roundings, including this constant's. `sqrt(bound * (1 / factor))`
/// takes three under the root and one outside it, which is `5 u` of the square.
pub(crate) const RELAXATION_FACTOR_UPPER: f32 = RELAXATION_FACTOR * (1.0 + 8.0 * f32::EPSILON);

// The scores of residual codes, `offset - 2 p·q - 2 (error(p) |q| + |p| error(q))`.

/// `16 u`: the fraction of the magnitudes of its terms that is subtracted from an offset.
///
/// The offset is summed in float64 and rounded once. It then passes through three additions, and the threshold
/// that the score is compared with is rounded too, which is `5 u` in all. The cross term takes at most `7 u`
/// of `2 |p| |q|`, and each row's error has `30 u` of its norm to spare: see [`NORM_ROUNDING_MARGIN`]. The
/// norms in the error terms are enlarged by [`RESIDUAL_NORM_FACTOR`], which covers the rounding of those terms.
pub(crate) const OFFSET_ROUNDING_MARGIN: f64 = 8.0 * f32::EPSILON as f64;

// The PCA bound. `W` projects `dim <= 8192` columns to `32 <= k <= min(256, dim / 2)` components.

/// A bound `σ` on `|computed W v - W v| / |v|`.
///
/// Each component is a dot product with a vector of norm at most 1, so its error is at most
/// `dim u / (1 - dim u) * |v|`, and `k` components multiply that by `√k`. The 4 covers the rounding of `v`
/// in centering. `0.51 EPSILON = 1.02 u` covers the denominator (0.05%) and the error of the computed `|v|`
/// (0.002%).
pub(crate) fn bound_projection_error(dim: usize, component_count: usize) -> f32 {
    (dim + 4) as f32 * (component_count as f32).sqrt() * 0.51 * f32::EPSILON
}

/// The error of the squared PCA residual `|v|² - |W v|²`, in units of `σ |v|²`.
///
/// The error of `W v` changes `|W v|²` by at most `(2 + σ) σ |v|²`, where `σ < 0.01`. Centering, the two sums
/// of squares and their difference add `(dim / 16 + k / 16 + 15) u |v|²`, which is below `0.04 σ |v|²`
/// because `σ > 5.6 dim u` and `dim >= 128`. The total is below 2.05.
pub(crate) const PCA_RESIDUAL_ERROR_FACTOR: f32 = 2.2;

/// Turns the computed largest absolute row sum of `W Wᵀ`, taken as at least 1, into an upper bound on the
/// squared operator norm of `W` (Gershgorin).
///
/// Each of a row's `k` entries is off by at most `dim u` of that sum, and adding them by `k u`. Rescaling `W`
/// adds `(2 √k + 6) u`. The margin of `2 k (dim + 4) u` exceeds the total.
pub(crate) fn bound_gram_error(dim: usize, component_count: usize) -> f32 {
    1.0 + (component_count * (dim + 4)) as f32 * f32::EPSILON
}

// Conversions between bounds and exact reduced distances of type `T`, whose relative error is at most
// `s >= 8 T::EPSILON`.

/// A reduced distance below this multiple of `T::MIN_POSITIVE` gets the lower bound 0. Each of its `2¹⁶` terms
/// can lose `MIN_POSITIVE * EPSILON / 2` to underflow. Above the cutoff that is at most `3.3 EPSILON` of the
/// sum, which `s` includes.
pub(crate) const MIN_BOUNDED_RDIST: f64 = 1e4;

/// A positive threshold is raised to this multiple of `T::MIN_POSITIVE`, so that it stays above
/// [`MIN_BOUNDED_RDIST`] after a round trip through both conversions.
pub(crate) const MIN_THRESHOLD_RDIST: f64 = 2.0 * MIN_BOUNDED_RDIST;

/// The multiple of `T::EPSILON` that is subtracted when a bound becomes a reduced distance. In float64 that
/// takes four roundings of `EPSILON / 2`; in float32 only the last one counts.
pub(crate) const CONVERSION_EPSILONS: f64 = 2.0;

/// The multiple of `s` that is added when a reduced distance becomes a threshold. The way back multiplies by
/// `(1 - s) (1 - 2 EPSILON)`, and `(1 + 2 s) (1 - s) (1 - 2 EPSILON) > 1` for `8 EPSILON <= s <= 1/4`.
pub(crate) const THRESHOLD_ERROR_FACTOR: f64 = 2.0;

/// Enlarges an upper bound on a neighbor's distance into a threshold that certifies that neighbor. The exact
/// reduced distance can be `1 + s` times the true one, and the threshold loses `1 - s` in conversion. In
/// distances that is `1 + s` together, and `s < 5e-4` at `2¹⁶` columns. A smaller factor would only cause
/// more rows to be searched again.
pub(crate) const INITIAL_THRESHOLD_FACTOR: f32 = 1.001;

// The medoid search.

/// The pruning test compares two costs and one distance, each within the kernel's relative rounding error,
/// and a cost is at most `c + d`. That is 3 errors relative to `c + d`; 8 also covers the conversion from
/// reduced distances.
pub(crate) const MEDOID_ROUNDING_FACTOR: f64 = 8.0;

/// An arc near pi has a relative error of about `sqrt(f64::EPSILON)` = 1.5e-8, since `asin` is singular at 1.
/// This covers three such errors and the rounding of the f64 sums.
pub(crate) const MEDOID_ARC_ERROR: f64 = 1e-7;

// Precomputed distances.

/// The rounding error tolerated in a precomputed distance or its square, relative to the largest one. Most
/// matrices come from `|x|² - 2x·y + |y|²`, often in float32, so this is about 32 float32 epsilons of the
/// square.
pub(crate) const MATRIX_TOLERANCE: f64 = 4e-6;

// Ball tree radii.

/// The relative error of converting an rdist to a distance and back, in epsilons. Each of the two powers
/// has about 128, and rounding the exponent `1 / p` adds up to `ln(distance) < 710`.
pub(crate) const CONVERSION_ERROR_EPSILONS: f64 = 1024.0;

// The exact rdist.

/// The relative error of one L1, L2 or L-infinity term, in epsilons: half for the subtraction, which
/// squaring doubles, and half for the product. The remainder covers the four pairwise reduction steps.
pub(crate) const TERM_ERROR_EPSILONS: f64 = 8.0;

/// The relative error of the fractional part of an Lp term, in epsilons: at most 62 exponent bits, each
/// with a square root and a product, plus the reduction steps. The integer part adds `2 * p`.
pub(crate) const LP_TERM_ERROR_EPSILONS: f64 = 128.0;

// Approximate Lp powers.

/// The relative error of `approximate_power` per unit of `p`, and of its `exp2` polynomial. The `log2`
/// polynomial is within 1.2e-4, which is multiplied by `p * ln(2)` in the result.
pub(crate) const POLYNOMIAL_ERROR: f64 = 1e-4;

// Linear dependence under the Mahalanobis metric.

/// A residual counts as rounding error up to this many epsilons of the terms that produce it. Each
/// stored value has half an epsilon, a column computed from others a few more, and least squares
/// spreads the errors of all rows over each residual.
pub(crate) const DEPENDENCE_EPSILONS: f64 = 4.0;

// Ties between neighbors.

/// Two reduced distances whose ratio is larger convert to different nonzero distances. A conversion rounds by
/// a few `f64` epsilons, which a root of degree up to 32 amplifies to about 1e-14 of its argument. The
/// conversion to an arc is also constant above 4, which a squared chord exceeds only by its rounding error.
pub(crate) const MAX_TIED_RDIST_RATIO: f64 = 1.0 + 1e-9;

// Row transforms.

/// The rounding error of a point on the unit sphere, in units of `f64::EPSILON`. The conversion to
/// radians has a relative error of 1, on a longitude of up to 2 pi and a latitude of up to pi / 2.
/// Two trigonometric functions and a product add at most 2.5.
pub(crate) const SPHERE_ERROR_EPSILONS: f64 = std::f64::consts::TAU + std::f64::consts::FRAC_PI_2 + 2.5;

// Prim's norm filter.

/// The error of `|a|² + |b|² - 2 a·b` against the exact rdist, in units of `(dim + 8) * EPSILON * (|a|² + |b|²)`.
/// The norms, the dot product and the exact rdist each contribute at most `dim` roundings of the sum of
/// the norms. The 8 covers the operations that combine them.
pub(crate) const NORM_EXPANSION_ERROR: f64 = 3.0;

// Overlaps of sparse rows.

/// Smaller magnitudes in a posting list are raised to this, so that no product underflows. That only raises
/// an upper bound.
pub(crate) const MIN_POSTING_VALUE: f32 = 1e-18;
/// The relative margin of the `f32` limit on a sum. It covers one rounding to `f32` and four in `f64`.
pub(crate) const OVERLAP_LIMIT_MARGIN: f64 = 2.0 * f32::EPSILON as f64;

/// Returns the factor that makes an `f32` sum of `term_count` non-negative terms an upper bound on the overlap.
/// A term has three roundings of half an epsilon, and passes through at most `term_count` additions. Counting
/// whole epsilons leaves as much again for the `f64` roundings of the norms and of the exact rdist.
pub(crate) fn bound_overlap_error(term_count: usize) -> f64 {
    (1.0 + f64::from(f32::EPSILON)).powi(term_count.min(1 << 30) as i32 + 4)
}

// Known labels.

/// The relative difference below which two total F-measures tie, so that rounding does not decide between equal
/// sums of different fractions. A sum over c classes has a relative error of at most `(c + 2) * EPSILON / 2`,
/// which is below this up to 8,000 classes, and typically the square root of that.
pub(crate) const F_MEASURE_TOLERANCE: f64 = 1e-12;
