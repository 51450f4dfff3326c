//! Floating-point sums that do not depend on the order of their terms.

/// Sorts the non-negative `terms` in descending order and returns their compensated (Kahan-Babuska) sum.
pub(crate) fn sum_unordered(terms: &mut [f64]) -> f64 {
    terms.sort_unstable_by(|a, b| b.total_cmp(a));
    // After the first term the running sum is at least each term, so this recovers the exact rounding error.
    let add_term =
        |(sum, error): (f64, f64), &term: &f64| (sum + term, error + (term - ((sum + term) - sum)));
    let (sum, error) = terms.iter().fold((0.0, 0.0), add_term);
    sum + error
}
