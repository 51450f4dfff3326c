//! The neighbor lists of all queries, as input rows and distances in the metric's units.

use crate::metric::{Omission, Omitted};
use crate::util::error::{Result, allocate_matrix};

/// The nearest rows of each query, as two row-major matrices of `rows` by `n_neighbors`.
///
/// Each list is in ascending order of distance. Rows at equal distances are in lexicographic order of their
/// coordinates, after the metric's row transform, and then in order of index. A list with too few rows at a
/// finite distance is padded with the index -1 and an infinite distance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Neighbors {
    /// The indices of the neighbors among the searched rows.
    pub indices: Vec<i64>,
    /// Their distances in the metric's units. They are NaN for a query that contains a NaN.
    pub distances: Vec<f64>,
    /// The number of queries.
    pub rows: usize,
    /// The length of each list.
    pub n_neighbors: usize,
}

/// The indices and distances of one query.
pub(super) struct NeighborList<'a>(&'a mut [i64], &'a mut [f64]);

impl NeighborList<'_> {
    /// Writes the `(index, distance)` pairs of `neighbors`, and pads the list.
    #[inline]
    pub fn write(&mut self, neighbors: impl Iterator<Item = (u32, f64)>) {
        let mut neighbors = neighbors.map(|(index, distance)| (index.into(), distance)).fuse();
        for (index, distance) in self.0.iter_mut().zip(&mut *self.1) {
            (*index, *distance) = neighbors.next().unwrap_or((-1, f64::INFINITY));
        }
    }
}

impl Neighbors {
    /// Allocates lists that the caller must write.
    pub(super) fn allocate(rows: usize, n_neighbors: usize) -> Result<Self> {
        let describe_job = || format!("finding n_neighbors={n_neighbors} for {rows} rows");
        let indices = allocate_matrix(rows, n_neighbors, describe_job)?;
        Ok(Self { indices, distances: allocate_matrix(rows, n_neighbors, describe_job)?, rows, n_neighbors })
    }

    /// Writes the empty lists of the `omitted` queries. Returns the list of each query, or `None` for those.
    pub(super) fn split_lists(&mut self, omitted: &Omitted) -> Vec<Option<NeighborList<'_>>> {
        let rows = self.indices.chunks_mut(self.n_neighbors).zip(self.distances.chunks_mut(self.n_neighbors));
        let mut lists: Vec<_> =
            rows.map(|(indices, distances)| Some(NeighborList(indices, distances))).collect();
        for &(row, omission) in &omitted.0 {
            if let Some(NeighborList(indices, distances)) = lists[row as usize].take() {
                indices.fill(-1);
                distances.fill(if omission == Omission::Nan { f64::NAN } else { f64::INFINITY });
            }
        }
        lists
    }
}
