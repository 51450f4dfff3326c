//! The options of a neighbor search, and the sequence of its stages.

use rayon::prelude::*;

use super::result::{NeighborList, Neighbors};
use crate::engine::{Algorithm, PreparedIndex, SearchOptions, with_index};
use crate::index::Index;
use crate::input::Data;
use crate::kernel::Float;
use crate::metric::{DistanceConversion, Metric, Omitted, Rows};
use crate::neighbors::{KnnSearch, PrecomputedQueries};
use crate::util::control::Control;
use crate::util::error::{Error, Result, check_parameter};
use crate::util::parallel::run_in_pool;

/// Exact k-nearest-neighbor search. The result does not depend on the engine or the thread count.
///
/// A row that is not finite, or for which the metric is undefined, has no neighbors and is no row's neighbor.
///
/// ```
/// use rhdb::{NeighborSearch, Points};
///
/// let points = Points::new(&[0.0, 1.0, 3.0, 7.0], 1)?;
/// let neighbors = NeighborSearch::new(2).find(points)?;
/// assert_eq!(neighbors.indices, [1, 2, 0, 2, 1, 0, 2, 1]);
/// let neighbors = NeighborSearch::new(2).find_for_queries(points, Points::new(&[6.0], 1)?)?;
/// assert_eq!((neighbors.indices, neighbors.distances), (vec![3, 2], vec![1.0, 3.0]));
/// # Ok::<(), rhdb::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NeighborSearch {
    pub(crate) n_neighbors: usize,
    pub(crate) search_options: SearchOptions,
}

impl Default for NeighborSearch {
    fn default() -> Self {
        Self::new(15)
    }
}

impl NeighborSearch {
    /// Searches for `n_neighbors` rows per query, which must be at least 1.
    pub fn new(n_neighbors: usize) -> Self {
        Self { n_neighbors, search_options: SearchOptions::default() }
    }

    /// The distance metric. Euclidean by default.
    pub fn metric(mut self, metric: Metric) -> Self {
        self.search_options.metric = metric;
        self
    }

    /// The engine, which must be exact. By default it is selected for the data.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.search_options.algorithm = algorithm;
        self
    }

    /// A handle for cancellation and progress reports.
    pub fn control(mut self, control: Control) -> Self {
        self.search_options.control = control;
        self
    }

    /// Finds the neighbors of each row of `data` among the other rows. An edge of a graph counts in both
    /// directions.
    pub fn find<'a>(&self, data: impl Into<Data<'a>>) -> Result<Neighbors> {
        self.search_self(data.into())
    }

    /// Finds the neighbors of each of `queries` among the rows of `data`. If `data` holds precomputed
    /// distances, each row of `queries` holds the distances from one query to the rows of `data`.
    pub fn find_for_queries<'a>(
        &self,
        data: impl Into<Data<'a>>,
        queries: impl Into<Data<'a>>,
    ) -> Result<Neighbors> {
        self.search_queries(data.into(), queries.into())
    }

    /// Not generic, so that it is compiled once, with this crate.
    fn search_self(&self, data: Data) -> Result<Neighbors> {
        let mut neighbors = self.allocate_result(data.rows())?;
        run_in_pool(data.rows(), || {
            let prepared = PreparedIndex::new_exact(data, &self.search_options)?;
            let (conversion, mut row_lists) =
                (prepared.conversion(), neighbors.split_lists(&prepared.omitted));
            let mut slot_lists = Vec::with_capacity(data.rows());
            slot_lists.extend(
                prepared.index.permutation().iter().filter_map(|&row| row_lists[row as usize].take()),
            );
            drop(row_lists);
            with_index!(&prepared.index, index => {
                KnnSearch::new(index, self.n_neighbors, conversion, &self.search_options.control)
                    .search_self(&mut slot_lists, &|list, found| write_list(list, found, index, conversion))
            })
        })?;
        Ok(neighbors)
    }

    fn search_queries(&self, data: Data, queries: Data) -> Result<Neighbors> {
        let points = match (data, queries) {
            (Data::Graph(_), _) => return self.select_nearest(data.rows(), queries),
            _ if self.search_options.metric == Metric::Precomputed => {
                return self.select_nearest(data.rows(), queries);
            }
            (_, Data::Points(points)) => points,
            (_, Data::Graph(_)) => {
                return Err(Error::Data(
                    "the data has feature vectors, but the queries are a graph. Pass Points".into(),
                ));
            }
        };
        let mut neighbors = self.allocate_result(points.rows())?;
        run_in_pool(data.rows().max(points.rows()), || {
            let prepared = PreparedIndex::new_exact(data, &self.search_options)?;
            let metric = prepared.metric.as_ref().expect("feature vectors have a metric");
            let lists = neighbors.split_lists(&metric.validate_queries(points)?);
            let items = (0..).zip(lists).filter_map(|(row, list)| Some((row, list?)));
            if prepared.index.permutation().is_empty() {
                items.for_each(|(_, mut list)| list.write(std::iter::empty()));
                return Ok(());
            }
            let items = items.collect();
            let (rows, conversion) = (Rows { points, metric }, metric.conversion);
            with_index!(&prepared.index, index => {
                let search = KnnSearch::new(index, self.n_neighbors, conversion, &self.search_options.control);
                let write_output = |list: &mut NeighborList, found: &[_]| write_list(list, found, index, conversion);
                match metric.sparse {
                    Some(_) => search.search_sparse_queries(&|row, entries| rows.read_entries(row, entries), items, &write_output),
                    None => search.search_queries(&|row, output| rows.write_query_row(row, output), items, &write_output),
                }
            })
        })?;
        Ok(neighbors)
    }

    /// Selects the smallest entries in each row of `distances`, which must have `column_count` columns.
    pub(crate) fn select_nearest(&self, column_count: usize, distances: Data) -> Result<Neighbors> {
        let (k, control) = (self.n_neighbors, &self.search_options.control);
        let queries = PrecomputedQueries::new((0..column_count as u32).collect(), distances)?;
        let mut neighbors = self.allocate_result(distances.rows())?;
        control.begin_stage("neighbors", distances.rows())?;
        let lists = neighbors.split_lists(&Omitted::default()).into_par_iter().enumerate();
        lists.try_for_each_init(Vec::new, |entries, (row, list)| {
            queries.read_row(row as u32, entries)?;
            let get_key = |&(distance, column): &(f64, u32)| (distance.to_bits(), column);
            if entries.len() > k {
                entries.select_nth_unstable_by_key(k, get_key);
                entries.truncate(k);
            }
            entries.sort_unstable_by_key(get_key);
            list.expect("no query is omitted")
                .write(entries.iter().map(|&(distance, column)| (column, distance)));
            control.advance(1)
        })?;
        Ok(neighbors)
    }

    fn allocate_result(&self, query_count: usize) -> Result<Neighbors> {
        check_parameter(self.n_neighbors >= 1, "n_neighbors", "at least 1", self.n_neighbors)?;
        Neighbors::allocate(query_count, self.n_neighbors)
    }
}

/// Converts `(rdist, slot)` pairs to input rows and distances.
fn write_list<T: Float>(
    list: &mut NeighborList,
    found: &[(T, u32)],
    index: &Index<T>,
    conversion: DistanceConversion,
) {
    list.write(
        found
            .iter()
            .map(|&(rdist, slot)| (index.permutation[slot as usize], conversion.rdist_to_dist(rdist))),
    );
}
