//! Nearest-neighbor search.

use numpy::{IntoPyArray, PyArrayMethods};
use pyo3::prelude::*;

use super::arrays::Matrix;
use super::cost::{Cost, count_values};
use super::executor::Executor;
use super::input::Input;
use super::options::Options;
use crate::knn::{NeighborSearch, Neighbors};

/// Peak bytes per query besides its list: references to that list, in input order and in search order.
const QUERY_BYTES_PER_ROW: usize = 128;

/// The indices and the distances.
type NeighborArrays<'py> = (Matrix<'py, i64>, Matrix<'py, f64>);

/// Searches `input` for its own rows, or for `queries`.
#[pyfunction]
pub(super) fn find_neighbors<'py>(
    py: Python<'py>,
    input: Input,
    queries: Option<Input>,
    options: Options,
) -> PyResult<NeighborArrays<'py>> {
    let (data, queries) = (input.data()?, queries.as_ref().map(Input::data).transpose()?);
    let executor = options.create_executor(None)?;
    let search = get_search(&options, &executor)?;
    let query_count = queries.unwrap_or(data).rows();
    let cost = Cost::for_fit("find_neighbors", data, &search.search_options)
        .with_values(count_values(data) + query_count.saturating_mul(search.n_neighbors.min(data.rows())))
        .add_bytes(query_count.saturating_mul(count_query_bytes(&search)));
    let find = || queries.map_or_else(|| search.find(data), |queries| search.find_for_queries(data, queries));
    convert_neighbors(py, executor.run(cost, find)?)
}

/// Selects the smallest entries in each row of a matrix of distances from queries to `column_count` rows.
#[pyfunction]
pub(super) fn select_neighbors<'py>(
    py: Python<'py>,
    distances: Input,
    column_count: usize,
    options: Options,
) -> PyResult<NeighborArrays<'py>> {
    let (distances, executor) = (distances.data()?, options.create_executor(None)?);
    let search = get_search(&options, &executor)?;
    let cost = Cost::per_row("find_neighbors", distances.rows(), count_query_bytes(&search));
    let select = || search.select_nearest(column_count, distances);
    convert_neighbors(py, executor.run(cost.with_values(count_values(distances)), select)?)
}

fn get_search(options: &Options, executor: &Executor) -> PyResult<NeighborSearch> {
    let n_neighbors = options.get_or("n_neighbors", NeighborSearch::default().n_neighbors)?;
    Ok(NeighborSearch { n_neighbors, search_options: options.get_search_options(executor)? })
}

fn count_query_bytes(search: &NeighborSearch) -> usize {
    search.n_neighbors.saturating_mul(size_of::<(i64, f64)>()).saturating_add(QUERY_BYTES_PER_ROW)
}

fn convert_neighbors(py: Python<'_>, neighbors: Neighbors) -> PyResult<NeighborArrays<'_>> {
    let shape = [neighbors.rows, neighbors.n_neighbors];
    Ok((
        neighbors.indices.into_pyarray(py).reshape(shape)?,
        neighbors.distances.into_pyarray(py).reshape(shape)?,
    ))
}
