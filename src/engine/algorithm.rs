//! The public choice of search algorithm, and its names.

use strum::{Display, EnumString, VariantNames};

use crate::util::error::Error;

/// The search algorithm. All exact algorithms return the same result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case", parse_err_ty = Error, parse_err_fn = make_unknown_name_error)]
#[non_exhaustive]
pub enum Algorithm {
    /// The exact algorithm with the lowest estimated cost for the data.
    #[default]
    Auto,
    /// Prim's algorithm, in quadratic time and linear memory. For small inputs and dense distance matrices.
    Prim,
    /// Dual-tree Borůvka over a KD-tree.
    KdTree,
    /// Dual-tree Borůvka over a ball tree.
    BallTree,
    /// Borůvka over all pairs, in tiles. For high-dimensional rows such as embeddings, and for sparse graphs.
    Brute,
    /// **Approximate**: Borůvka on a neighbor graph from NN-descent. For several hundred thousand
    /// high-dimensional rows or more. `Auto` never selects it.
    NnDescent,
}

fn make_unknown_name_error(name: &str) -> Error {
    Error::parameter("algorithm", format!("one of {}", Algorithm::VARIANTS.join(", ")), format!("{name:?}"))
}
