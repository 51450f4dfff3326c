//! Sparse precomputed distances.

use super::size_limits::check_max_row_count;
use super::values::Values;
use crate::util::error::{Error, Result};

/// Distances between some pairs of rows, in compressed sparse row form. Edges are undirected, and a
/// pair that is stored in neither direction has no edge.
///
/// ```
/// // The path 0 - 1 - 2, with distances 1 and 3.
/// let graph = rhdb::Graph::new(&[0, 1, 2, 2], &[1, 2], &[1.0, 3.0])?;
/// let tree = rhdb::Hdbscan::new().min_samples(1).spanning_tree(graph)?;
/// assert_eq!(tree.weights(), [1.0, 3.0]);
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Graph<'a> {
    pub(crate) offsets: &'a [usize],
    pub(crate) neighbors: &'a [u32],
    pub(crate) distances: Values<'a>,
    /// The exclusive upper bound of `neighbors`.
    pub(crate) column_count: usize,
}

impl<'a> Graph<'a> {
    /// Creates a square graph. Row `i` has the entries `offsets[i]..offsets[i + 1]` of `neighbors` and
    /// `distances`.
    pub fn new(offsets: &'a [usize], neighbors: &'a [u32], distances: impl Into<Values<'a>>) -> Result<Self> {
        Self::to_fitted(offsets, neighbors, distances, offsets.len().saturating_sub(1))
    }

    /// Creates a graph of distances from new rows to some of the `fitted_count` fitted rows, for
    /// [`Clustering::query`](crate::Clustering::query).
    pub fn to_fitted(
        offsets: &'a [usize],
        neighbors: &'a [u32],
        distances: impl Into<Values<'a>>,
        fitted_count: usize,
    ) -> Result<Self> {
        let (distances, entry_count) = (distances.into(), neighbors.len());
        check_max_row_count(offsets.len().saturating_sub(1))?;
        if distances.len() != entry_count {
            return Err(Error::Data(format!(
                "the graph must have one distance per neighbor, \
                 but has {entry_count} neighbors and {} distances",
                distances.len()
            )));
        }
        if offsets.first() != Some(&0) || offsets.last() != Some(&entry_count) || !offsets.is_sorted() {
            return Err(Error::Data(format!(
                "the graph's offsets must be non-decreasing, start at 0 \
                 and end at its entry count, {entry_count}"
            )));
        }
        if let Some(row) = neighbors.iter().find(|&&row| row as usize >= fitted_count) {
            return Err(Error::Data(format!(
                "the graph's neighbors must be less than the row count, {fitted_count}, but include row {row}"
            )));
        }
        Ok(Self { offsets, neighbors, distances, column_count: fitted_count })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Iterates over the stored `(neighbor, distance)` entries of `row`.
    pub(crate) fn iter_entries(&self, row: usize) -> impl Iterator<Item = (u32, f64)> {
        (self.offsets[row]..self.offsets[row + 1])
            .map(|index| (self.neighbors[index], self.distances.get(index)))
    }
}
