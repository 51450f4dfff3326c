//! Distances that are a function of each row's *norm* and of the *overlap* of two rows, which is a sum over
//! the columns in which both are nonzero. An inverted index computes exactly such sums.

use crate::kernel::{Block, LANES};

/// The formula of an rdist. It never increases with the overlap, and never decreases with a norm.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OverlapFormula {
    /// `|a|² + |b|² - 2 a·b`.
    SquaredL2,
    /// `|a|₁ + |b|₁ - 2 Σ min(|aᵢ|, |bᵢ|)`, where the sum is over the columns of equal sign.
    L1,
    /// A norm counts nonzero values. A column adds 2 to the overlap if its values are equal, and otherwise 1.
    Hamming,
    // For the others, a norm counts set bits, and the overlap counts those of the intersection.
    Jaccard,
    Dice,
    RogersTanimoto,
    RussellRao,
    SokalSneath,
    Yule,
}

impl OverlapFormula {
    /// Whether norms and overlaps are integers, and therefore exact.
    pub fn is_count(self) -> bool {
        !matches!(self, Self::SquaredL2 | Self::L1)
    }

    /// Whether every nonzero value counts as 1.
    pub fn is_boolean(self) -> bool {
        self.is_count() && self != Self::Hamming
    }

    /// The contribution of one value to a norm, and of one difference to an L1 or squared L2 distance.
    #[inline(always)]
    pub fn compute_norm_term(self, value: f64) -> f64 {
        match self {
            Self::SquaredL2 => value * value,
            Self::L1 => value.abs(),
            _ => 1.0,
        }
    }

    /// The contribution to the overlap of a column that has the nonzero values `a` and `b`.
    #[inline(always)]
    pub fn compute_overlap_term(self, a: f64, b: f64) -> f64 {
        match self {
            Self::L1 if (a < 0.0) != (b < 0.0) => 0.0,
            Self::L1 => a.abs().min(b.abs()),
            Self::Hamming => 1.0 + f64::from(a == b),
            _ => a * b,
        }
    }

    /// Returns the rdist of rows with the norms `a` and `b`. For counts it is one correctly rounded division
    /// of integers, as in SciPy, except that identical rows are at distance 0 under every formula.
    #[inline(always)]
    pub fn compute_rdist(self, a: f64, b: f64, overlap: f64, column_count: f64) -> f64 {
        let difference = (a + b) - 2.0 * overlap;
        // A denominator below 1 has the numerator 0.
        let divide = |numerator: f64, denominator: f64| numerator / denominator.max(1.0);
        match self {
            Self::SquaredL2 | Self::L1 => difference,
            Self::Hamming => (a + b - overlap) / column_count,
            Self::Jaccard => divide(difference, difference + overlap),
            Self::Dice => divide(difference, a + b),
            Self::RogersTanimoto => 2.0 * difference / (column_count + difference),
            Self::RussellRao => f64::from(difference > 0.0) * (column_count - overlap) / column_count,
            Self::SokalSneath => divide(2.0 * difference, 2.0 * difference + overlap),
            Self::Yule => {
                let discordant = (a - overlap) * (b - overlap);
                let concordant = overlap * (column_count - difference - overlap).max(0.0);
                divide(2.0 * discordant, concordant + discordant)
            }
        }
    }

    /// [`compute_rdist`](Self::compute_rdist) from one row to the rows of a leaf.
    #[inline(always)]
    pub fn compute_rdists(self, a: f64, b: &Block<f64>, overlaps: &Block<f64>, columns: f64) -> Block<f64> {
        let mut rdists = Block::default();
        // A constant formula lets the compiler vectorize the loop.
        macro_rules! compute_lanes {
            ($($formula:ident),*) => {
                match self {
                    $(Self::$formula => for lane in 0..LANES {
                        rdists[lane] = Self::$formula.compute_rdist(a, b[lane], overlaps[lane], columns);
                    })*
                }
            };
        }
        compute_lanes!(SquaredL2, L1, Hamming, Jaccard, Dice, RogersTanimoto, RussellRao, SokalSneath, Yule);
        rdists
    }

    /// For a formula of counts, returns the smallest overlap at which a row of norm `norm` can have an rdist
    /// below `threshold` to a row of at least `min_norm`, or `None`. The search starts at `estimate`.
    pub fn find_min_overlap(
        self,
        [norm, min_norm]: [f64; 2],
        threshold: f64,
        column_count: f64,
        estimate: u32,
    ) -> Option<u32> {
        let (unit, max_overlap) = if self == Self::Hamming { (0.5, 2.0 * norm) } else { (1.0, norm) };
        // The other row's norm is also at least the number of shared columns.
        let is_accepted = |overlap: u32| {
            let other_norm = min_norm.max(unit * f64::from(overlap));
            self.compute_rdist(norm, other_norm, overlap.into(), column_count) < threshold
        };
        let mut overlap = estimate.min(max_overlap as u32);
        if !is_accepted(overlap) {
            return (overlap + 1..=max_overlap as u32).find(|&overlap| is_accepted(overlap));
        }
        while overlap > 0 && is_accepted(overlap - 1) {
            overlap -= 1;
        }
        Some(overlap)
    }
}
