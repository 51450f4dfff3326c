//! The exact or approximate neighbors of the vertices, and of new rows.

use super::graph::NeighborLists;
use super::projection::Normalizer;
use super::rows::LayoutRows;
use crate::engine::{AnyIndex, SearchOptions, build_index, with_index};
use crate::index::{Index, InvertedFile};
use crate::input::Points;
use crate::kernel::{Block, Float, Norm};
use crate::metric::Rows;
use crate::neighbors::KnnGraph;
use crate::util::control::Control;
use crate::util::error::Result;

/// Up to this many vertices, or this many columns, an exact search is about as fast as an approximate one.
const MAX_EXACT_VERTICES: usize = 2048;
const MAX_EXACT_DIM: usize = 12;
/// A probe scans about 900 rows, which must be many more than the neighbors.
const MAX_APPROXIMATE_NEIGHBORS: usize = 128;
/// If int8 codes cannot resolve the neighbors of more than one vertex in this many, the search is exact.
const MIN_VERTICES_PER_UNRESOLVED: usize = 4;

/// An index of the distinct rows. Its results are positions in their list.
#[expect(clippy::large_enum_variant, reason = "a layout has one")]
pub(super) enum NeighborIndex {
    Exact(AnyIndex<'static>),
    Approximate(InvertedFile, Normalizer),
}

/// The neighbor graph, and the input row of each of its vertices.
pub(super) type NeighborGraph = (NeighborLists, Vec<u32>);

/// Finds approximate neighbors among the distinct `rows`. Returns `None` if an exact search is faster or
/// necessary, which depends only on the rows. The vertices are ordered by cell, so that neighbors share caches.
pub(super) fn find_approximate_neighbors(
    source: LayoutRows,
    normalizer: &Normalizer,
    rows: &[u32],
    neighbor_count: usize,
    control: &Control,
) -> Result<Option<NeighborGraph>> {
    // A sketch is too coarse to find neighbors, so the kernel of sparse rows has dimension 0.
    let is_large = rows.len() > MAX_EXACT_VERTICES && source.metric.kernel.dim > MAX_EXACT_DIM;
    if !is_large || source.metric.kernel.norm != Norm::SquaredL2 || neighbor_count > MAX_APPROXIMATE_NEIGHBORS
    {
        return Ok(None);
    }
    control.begin_stage("index", rows.len())?;
    let (index, encoded_rows) =
        InvertedFile::new(&create_writer(source, normalizer, rows), rows.len(), source.dim(), control)?;
    control.begin_stage("neighbors", rows.len())?;
    let matches = index.search_self(encoded_rows, neighbor_count + 1, control)?;
    if matches.unresolved_count * MIN_VERTICES_PER_UNRESOLVED > rows.len() {
        return Ok(None);
    }
    let vertex_rows = index.permutation.iter().map(|&position| rows[position as usize]).collect();
    drop(index);
    let lists = NeighborLists::new(rows.len(), neighbor_count, |vertex| {
        let others = matches
            .get_list(vertex)
            .iter()
            .filter(move |found| ![vertex as u32, u32::MAX].contains(&found.slot));
        others.map(|found| (found.slot, found.rdist.into()))
    });
    Ok(Some((lists, vertex_rows)))
}

/// Finds the exact neighbors among the distinct `rows`, which are the vertices in that order.
pub(super) fn find_exact_neighbors(
    source: LayoutRows,
    rows: &[u32],
    neighbor_count: usize,
    options: &SearchOptions,
) -> Result<NeighborGraph> {
    let lists = with_index!(&build_exact_index(source, rows, options)?, index => {
        let graph = KnnGraph::from_index(index, neighbor_count, source.metric.conversion, &options.control)?;
        let mut slots = vec![0; rows.len()];
        index.permutation.iter().enumerate().for_each(|(slot, &vertex)| slots[vertex as usize] = slot);
        convert_knn_graph(index, &graph, rows.len(), neighbor_count, |vertex| slots[vertex])
    });
    Ok((lists, rows.to_vec()))
}

/// Indexes `rows`. The index's permutation holds positions in `rows`.
fn build_exact_index(source: LayoutRows, rows: &[u32], options: &SearchOptions) -> Result<AnyIndex<'static>> {
    source.embeddings.with_points(rows, |points: Points, point_ids| {
        let point_rows = Rows { points, metric: source.metric };
        let mut index = match source.metric.is_f64 {
            true => AnyIndex::F64(build_index(point_rows, point_ids.to_vec(), options)?.0),
            false => AnyIndex::F32(build_index(point_rows, point_ids.to_vec(), options)?.0),
        };
        let mut positions = vec![0; points.rows()];
        (0..).zip(point_ids).for_each(|(position, &id)| positions[id as usize] = position);
        with_index!(&mut index, index => index.permutation.iter_mut().for_each(|id| *id = positions[*id as usize]));
        Ok(index)
    })
}

/// Converts list `get_source_list(i)` of `graph` to weighted list `i`, and its slots to positions.
fn convert_knn_graph<T: Float>(
    index: &Index<T>,
    graph: &KnnGraph<T>,
    list_count: usize,
    neighbor_count: usize,
    get_source_list: impl Fn(usize) -> usize + Sync,
) -> NeighborLists {
    NeighborLists::new(list_count, neighbor_count, |list| {
        let neighbors = graph.get_neighbors(get_source_list(list)).iter();
        neighbors.map(|&(rdist, slot)| (index.permutation[slot as usize], rdist.to_f64()))
    })
}

/// Returns a function that writes the normalized rows at some positions of `rows`.
fn create_writer(
    source: LayoutRows,
    normalizer: &Normalizer,
    rows: &[u32],
) -> impl Fn(&[u32], &mut [Block<f32>]) + Sync {
    move |positions, output| {
        let selected_rows: Vec<u32> = positions.iter().map(|&position| rows[position as usize]).collect();
        normalizer.write_rows(source, &selected_rows, output);
    }
}

impl NeighborIndex {
    /// Indexes the distinct `rows`, which must not be empty.
    pub fn new(source: LayoutRows, rows: &[u32], is_approximate: bool, control: &Control) -> Result<Self> {
        if !is_approximate {
            let options = SearchOptions { control: control.clone(), ..SearchOptions::default() };
            return build_exact_index(source, rows, &options).map(Self::Exact);
        }
        control.begin_stage("index", rows.len())?;
        let normalizer = Normalizer::new(source, rows);
        let index =
            InvertedFile::new(&create_writer(source, &normalizer, rows), rows.len(), source.dim(), control)?
                .0;
        Ok(Self::Approximate(index, normalizer))
    }

    /// Finds the neighbors of the `rows` of `queries`.
    pub fn search(
        &self,
        queries: LayoutRows,
        rows: &[u32],
        neighbor_count: usize,
        control: &Control,
    ) -> Result<NeighborLists> {
        match self {
            Self::Exact(index) => with_index!(index, index => {
                let (k, conversion) = (neighbor_count, queries.metric.conversion);
                let read_entries = |query: u32, entries: &mut _| queries.read_entries(rows[query as usize], entries);
                let graph = match queries.metric.sparse {
                    Some(_) => KnnGraph::from_sparse_queries(index, rows.len(), &read_entries, k, conversion, control)?,
                    None => KnnGraph::from_queries(index, &queries.gather_rows(rows), k, conversion, control)?,
                };
                Ok(convert_knn_graph(index, &graph, rows.len(), neighbor_count, |query| query))
            }),
            Self::Approximate(index, normalizer) => {
                control.begin_stage("neighbors", 2 * rows.len())?;
                let matches = index.search(
                    &create_writer(queries, normalizer, rows),
                    rows.len(),
                    neighbor_count,
                    control,
                )?;
                Ok(NeighborLists::new(rows.len(), neighbor_count, |query| {
                    let found = matches.get_list(query).iter().filter(|found| found.slot != u32::MAX);
                    found.map(|found| (index.permutation[found.slot as usize], found.rdist.into()))
                }))
            }
        }
    }
}
