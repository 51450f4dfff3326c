//! The layout pipeline: distinct rows, neighbor graph, initial positions, optimization.

use super::graph::NearestRows;
use super::model::{Layout, LayoutSettings};
use super::neighbors::{find_approximate_neighbors, find_exact_neighbors};
use super::optimizer::{VECTOR_AXES, optimize_positions};
use super::options::GraphLayout;
use super::projection::{Normalizer, compute_initial_positions};
use super::rows::{LayoutRows, fit_metric};
use crate::input::{Embeddings, check_fit_row_count};
use crate::metric::Omitted;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};
use crate::util::parallel::run_in_pool;

/// Upper bounds on the peak memory of a fit: per row, per edge, per coordinate, and per value for int8 codes.
const BYTES_PER_ROW: usize = 500;
const BYTES_PER_EDGE: usize = 20;
const BYTES_PER_COORDINATE: usize = 24;
const CODE_BYTES_PER_VALUE: usize = 3;
/// An exact search holds float copies of the rows and their codes, and candidate lists.
const EXACT_BYTES_PER_VALUE: usize = 12;
const EXACT_BYTES_PER_ROW: usize = 1024;

/// A layout, and the by-products that clustering it needs.
pub(crate) struct LayoutFit {
    pub layout: Layout,
    pub omitted: Omitted,
    pub nearest_rows: NearestRows,
}

impl Layout {
    /// Computes two coordinates per row for a plot, by a new layout of the same rows unless this one has two. A
    /// projection of more coordinates would make clusters overlap.
    pub fn compute_map(&self, control: &Control) -> Result<Vec<f32>> {
        if self.n_components() == 2 {
            return Ok(self.coordinates.clone());
        }
        let options = GraphLayout::new()
            .n_components(2)
            .n_neighbors(self.settings.neighbor_count)
            .control(control.clone());
        options.check_memory(&self.embeddings, CODE_BYTES_PER_VALUE, 0)?;
        Ok(options.place_rows(self.get_rows(), self.list_valid_rows(self.embeddings.rows()))?.0)
    }
}

impl GraphLayout {
    /// Computes the layout of `rows`.
    pub fn fit<'a>(&self, rows: impl Into<Embeddings<'a>>) -> Result<Layout> {
        let embeddings = rows.into();
        run_in_pool(embeddings.rows(), || self.fit_embeddings(&embeddings)).map(|fit| fit.layout)
    }

    pub(crate) fn fit_embeddings(&self, embeddings: &Embeddings) -> Result<LayoutFit> {
        let (row_count, control) = (embeddings.rows(), &self.search_options.control);
        self.check_parameters()?;
        check_fit_row_count(row_count)?;
        self.check_memory(embeddings, CODE_BYTES_PER_VALUE, 0)?;
        let (metric, omitted) = fit_metric(&self.search_options.metric, embeddings, control)?;
        let source = LayoutRows { embeddings, metric: &metric };
        let (coordinates, nearest_rows, is_approximate) =
            self.place_rows(source, omitted.list_included_rows(row_count))?;
        let settings = LayoutSettings {
            component_count: self.component_count,
            neighbor_count: self.neighbor_count,
            is_approximate,
            fitted_count: row_count,
        };
        // The rows are copied last, when the index and the graph have been freed.
        Ok(LayoutFit {
            layout: Layout::new(source.copy_embeddings(), metric, settings, coordinates),
            omitted,
            nearest_rows,
        })
    }

    /// Computes coordinates for the valid `rows`. Also returns their nearest rows, and whether those are approximate.
    fn place_rows(&self, source: LayoutRows, rows: Vec<u32>) -> Result<(Vec<f32>, NearestRows, bool)> {
        let (row_count, control) = (source.embeddings.rows(), &self.search_options.control);
        let distinct = source.find_distinct_rows(rows, control)?;
        let (width, mut coordinates) =
            (self.component_count, vec![f32::NAN; row_count * self.component_count]);
        let (nearest_rows, is_approximate) = match distinct.rows.is_empty() {
            true => Default::default(),
            false => self.place_vertices(source, &distinct.rows, &mut coordinates)?,
        };
        for (row, first_row) in distinct.duplicates {
            coordinates.copy_within(
                first_row as usize * width..(first_row as usize + 1) * width,
                row as usize * width,
            );
        }
        Ok((coordinates, nearest_rows, is_approximate))
    }

    /// Writes the coordinates of the distinct `rows`. Returns their nearest rows, and whether those are approximate.
    fn place_vertices(
        &self,
        source: LayoutRows,
        rows: &[u32],
        coordinates: &mut [f32],
    ) -> Result<(NearestRows, bool)> {
        let (control, neighbor_count) =
            (&self.search_options.control, self.neighbor_count.min(rows.len() - 1).max(1));
        let normalizer = Normalizer::new(source, rows);
        let approximate_graph = match self.exact_neighbors {
            true => None,
            false => find_approximate_neighbors(source, &normalizer, rows, neighbor_count, control)?,
        };
        let is_approximate = approximate_graph.is_some();
        let (lists, vertex_rows) = match (approximate_graph, &self.known_neighbors) {
            (Some(graph), _) => graph,
            (None, Some(known)) => known.build_graph(rows, source.embeddings.rows(), neighbor_count),
            (None, None) => {
                self.check_memory(source.embeddings, EXACT_BYTES_PER_VALUE, EXACT_BYTES_PER_ROW)?;
                find_exact_neighbors(source, rows, neighbor_count, &self.search_options)?
            }
        };
        let nearest_rows = lists.list_nearest_rows(&vertex_rows);
        let edge_batches = lists.sample_edges(rows.len(), control)?;
        let (width, stride) = (self.component_count, self.component_count.next_multiple_of(VECTOR_AXES));
        let positions =
            compute_initial_positions(source, &normalizer, [rows, &vertex_rows], [width, stride], control)?;
        let positions = optimize_positions(positions, &edge_batches, self.epoch_count, self.seed, control)?;
        for (&row, position) in vertex_rows.iter().zip(positions.chunks(stride)) {
            coordinates[row as usize * width..][..width].copy_from_slice(&position[..width]);
        }
        Ok((nearest_rows, is_approximate))
    }

    /// Checks the memory of a fit whose neighbor search needs `bytes_per_value` and `bytes_per_row`.
    fn check_memory(
        &self,
        embeddings: &Embeddings,
        bytes_per_value: usize,
        bytes_per_row: usize,
    ) -> Result<()> {
        let row_count = embeddings.rows();
        let graph_bytes = BYTES_PER_EDGE * self.neighbor_count.min(row_count)
            + BYTES_PER_COORDINATE * self.component_count.next_multiple_of(VECTOR_AXES);
        // An inverted index checks its own memory.
        let column_count = if embeddings.as_bytes().is_empty() { 0 } else { embeddings.columns() };
        let value_bytes = (bytes_per_value * column_count * row_count).max(embeddings.as_bytes().len());
        check_allocation(value_bytes + row_count * (BYTES_PER_ROW + bytes_per_row + graph_bytes), || {
            format!("the layout of {row_count} rows")
        })
    }
}
