//! Places new rows in a fitted layout.

use rayon::prelude::*;

use super::graph::WeightedEdge;
use super::model::Layout;
use super::neighbors::NeighborIndex;
use super::rows::{BATCH_ROWS, DistinctRows, LayoutRows};
use crate::input::Embeddings;
use crate::metric::Omitted;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};
use crate::util::lazy::try_get_or_compute;
use crate::util::parallel::run_in_pool;

/// The mean-shift steps of a new row. Most rows converge in three.
const SHIFT_STEP_COUNT: usize = 10;
/// The queries that are searched at once, which bounds the memory of their codes and lists.
const SEARCH_BATCH_ROWS: usize = 1 << 15;
/// Upper bounds on the memory of an index or a batch of queries, per value and per row.
const SEARCH_BYTES_PER_VALUE: [usize; 2] = [12, 3];
const SEARCH_BYTES_PER_ROW: usize = 200;
const SEARCH_BYTES_PER_NEIGHBOR: usize = 32;

impl Layout {
    /// Returns the row-major coordinates of new rows. A fitted row gets its own position. Any other row moves to
    /// where the attraction of its fitted neighbors balances, whatever the other new rows are.
    pub fn transform<'a>(&self, rows: impl Into<Embeddings<'a>>, control: &Control) -> Result<Vec<f32>> {
        let queries = rows.into();
        run_in_pool(queries.rows(), || self.place_rows(&queries, control)).map(|(coordinates, _)| coordinates)
    }

    /// Returns the coordinates of `queries`, and the rows for which the metric is undefined.
    pub(crate) fn place_rows(&self, queries: &Embeddings, control: &Control) -> Result<(Vec<f32>, Omitted)> {
        let (row_count, width) = (queries.rows(), self.n_components());
        let (distinct, index) = self.get_search_index(control)?;
        let batch_bytes = self.estimate_search_bytes(row_count.min(SEARCH_BATCH_ROWS), false)
            + row_count.min(SEARCH_BATCH_ROWS) * self.settings.neighbor_count * SEARCH_BYTES_PER_NEIGHBOR;
        check_allocation(batch_bytes + row_count * (width + 4) * size_of::<f32>(), || {
            format!("placing {row_count} rows")
        })?;
        let (source, mut omitted) =
            (LayoutRows { embeddings: queries, metric: &self.metric }, Omitted::default());
        let mut coordinates = vec![f32::NAN; row_count * width];
        // An empty batch is validated too.
        for start in (0..row_count.max(1)).step_by(SEARCH_BATCH_ROWS) {
            let batch = start..row_count.min(start + SEARCH_BATCH_ROWS);
            let batch_omitted =
                queries.with_range(batch.clone(), |points| self.metric.validate_queries(points))?;
            let rows: Vec<u32> =
                batch_omitted.list_included_rows(batch.len()).iter().map(|&row| start as u32 + row).collect();
            omitted.0.extend(batch_omitted.0.iter().map(|&(row, reason)| (start as u32 + row, reason)));
            if let Some(index) = index {
                self.place_batch(source, &rows, (distinct, index), &mut coordinates, control)?;
            }
        }
        Ok((coordinates, omitted))
    }

    /// Returns a layout that also holds `new_rows` at `coordinates`, which [`place_rows`](Self::place_rows) returned.
    pub(crate) fn append_rows(&self, new_rows: &Embeddings, coordinates: &[f32]) -> Result<Self> {
        let value_count = (self.embeddings.rows() + new_rows.rows()) * self.get_rows().count_stored_values();
        check_allocation(2 * value_count * size_of::<f64>(), || "appending rows to a layout".into())?;
        Ok(Self {
            embeddings: self.embeddings.concat(new_rows)?,
            metric: self.metric.clone(),
            settings: self.settings,
            coordinates: [&self.coordinates, coordinates].concat(),
            search_cache: self.search_cache.clone(),
        })
    }

    /// Counts the rows that placing `query_count` queries processes. The first query also indexes the fitted rows.
    #[cfg(feature = "python")]
    pub(crate) fn count_query_work(&self, query_count: usize) -> usize {
        query_count + if self.search_cache.get().is_some() { 0 } else { self.settings.fitted_count }
    }

    /// Writes the coordinates of the valid `rows` of `queries`.
    fn place_batch(
        &self,
        queries: LayoutRows,
        rows: &[u32],
        (distinct, index): (&DistinctRows, &NeighborIndex),
        coordinates: &mut [f32],
        control: &Control,
    ) -> Result<()> {
        let (width, mut new_rows) = (self.n_components(), Vec::new());
        control.begin_stage("hashing rows", rows.len())?;
        for (&row, hash) in rows.iter().zip(queries.hash_rows(rows, control)?) {
            match distinct.hashes.binary_search(&hash) {
                Ok(vertex) => coordinates[row as usize * width..][..width]
                    .copy_from_slice(self.get_position(distinct.rows[vertex])),
                Err(_) => new_rows.push(row),
            }
        }
        let lists = index.search(
            queries,
            &new_rows,
            self.settings.neighbor_count.min(distinct.rows.len()),
            control,
        )?;
        let mut positions = vec![0.0; new_rows.len() * width];
        positions.par_chunks_mut(width).enumerate().with_min_len(BATCH_ROWS).for_each(|(query, position)| {
            self.shift_to_mode(lists.get_list(query), &distinct.rows, position);
        });
        for (&row, position) in new_rows.iter().zip(positions.chunks(width)) {
            coordinates[row as usize * width..][..width].copy_from_slice(position);
        }
        Ok(())
    }

    /// Starts `position` at the weighted mean of `edges`, and iterates to a zero of their attraction. The mean
    /// alone would lie in the empty space between clusters.
    fn shift_to_mode(&self, edges: &[WeightedEdge], vertex_rows: &[u32], position: &mut [f32]) {
        let mut weighted_sum = vec![0.0; position.len()];
        for step in 0..=SHIFT_STEP_COUNT {
            let mut total_weight = 0.0;
            weighted_sum.fill(0.0);
            for edge in edges {
                let neighbor = self.get_position(vertex_rows[edge.vertex as usize]);
                let squared_distance: f32 =
                    neighbor.iter().zip(&*position).map(|(a, b)| (a - b) * (a - b)).sum();
                let weight = if step == 0 { edge.weight } else { edge.weight / (1.0 + squared_distance) };
                weighted_sum.iter_mut().zip(neighbor).for_each(|(sum, value)| *sum += weight * value);
                total_weight += weight;
            }
            position.iter_mut().zip(&weighted_sum).for_each(|(value, sum)| *value = sum / total_weight);
        }
    }

    /// Returns the distinct fitted rows and their index, building both on first use.
    fn get_search_index(&self, control: &Control) -> Result<&(DistinctRows, Option<NeighborIndex>)> {
        try_get_or_compute(&self.search_cache, || {
            let (row_count, is_approximate) = (self.settings.fitted_count, self.is_approximate());
            check_allocation(self.estimate_search_bytes(row_count, is_approximate), || {
                format!("indexing {row_count} rows")
            })?;
            let valid_rows = self.list_valid_rows(row_count);
            let distinct = self.get_rows().find_distinct_rows(valid_rows, control)?;
            let build_index = || NeighborIndex::new(self.get_rows(), &distinct.rows, is_approximate, control);
            let index = (!distinct.rows.is_empty()).then(build_index).transpose()?;
            Ok((distinct, index))
        })
    }

    fn estimate_search_bytes(&self, row_count: usize, is_approximate: bool) -> usize {
        row_count
            * (SEARCH_BYTES_PER_ROW
                + SEARCH_BYTES_PER_VALUE[usize::from(is_approximate)] * self.get_rows().count_stored_values())
    }
}
