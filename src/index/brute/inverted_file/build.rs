//! Trains the centroids of an inverted file, and assigns the rows to them.

use rayon::prelude::*;

use super::search::{CellMatches, PROBE_COUNT, list_ids};
use super::storage::{InvertedFile, InvertedList, RowWriter, create_quantizer, encode_rows};
use crate::index::brute::quantizer::{Codes, PanelCodes};
use crate::kernel::sgemm::{axpy, dot};
use crate::kernel::{Block, LANES, as_flat, as_flat_mut, par_fill};
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;

/// The average rows per cell. Smaller cells have a higher recall per scanned row, and more centroids to scan.
const CELL_ROWS: usize = 112;
/// Up to this many rows form one cell, because probing would scan most of them.
const MAX_FLAT_ROWS: usize = (PROBE_COUNT + 2) * CELL_ROWS;
/// The size of the k-means sample per cell, and its iteration count. More raise the recall only slightly.
const TRAINING_ROWS_PER_CELL: usize = 16;
const ITERATION_COUNT: usize = 2;

/// The rows of an inverted file as its own queries.
pub(crate) struct EncodedRows {
    pub(super) codes: Codes,
    /// The nearest cells of each row, if there are several cells.
    pub(super) probes: Option<CellMatches>,
}

impl InvertedFile {
    /// Indexes the `row_count` rows of `dim` values that `write_rows` provides. The first rows are the
    /// training sample, so the ids must be in random order.
    pub fn new(
        write_rows: RowWriter,
        row_count: usize,
        dim: usize,
        control: &Control,
    ) -> Result<(Self, EncodedRows)> {
        let quantizer = create_quantizer(dim);
        let codes = encode_rows(&quantizer, write_rows, row_count, control)?;
        let centroids = (row_count > MAX_FLAT_ROWS)
            .then(|| train_centroids(write_rows, &codes, row_count.div_ceil(CELL_ROWS), dim, control))
            .transpose()?;
        let probes = (centroids.as_ref())
            .map(|centroids| centroids.search_codes(&codes, row_count, PROBE_COUNT, control))
            .transpose()?;
        let cell_count = centroids.as_ref().map_or(1, |centroids| centroids.permutation.len());
        let members = group_by_nearest(probes.as_ref(), row_count, cell_count);
        let (mut permutation, mut first_slots) = (Vec::with_capacity(row_count), Vec::new());
        for cell in 0..cell_count {
            first_slots.push(permutation.len() as u32);
            permutation.extend(&members[cell]);
        }
        let pack_cell = |(cell, first_slot)| {
            let mut panels = PanelCodes::new(&codes.gather(list_ids(&members[cell])));
            // Only products of single pairs need the row-major copy.
            panels.signed_rows = Vec::new();
            control.check_cancelled().map(|()| InvertedList { first_slot, panels })
        };
        let cells = first_slots.into_par_iter().enumerate().map(pack_cell).collect::<Result<_>>()?;
        Ok((
            Self { quantizer, centroids: centroids.map(Box::new), cells, permutation },
            EncodedRows { codes, probes },
        ))
    }

    /// Finds `count` candidates for the row in each slot, which include the row itself.
    pub fn search_self(&self, rows: EncodedRows, count: usize, control: &Control) -> Result<CellMatches> {
        self.scan_cells(&rows.codes, &self.permutation, rows.probes.as_ref(), count, control)
    }
}

/// Lists the rows whose nearest candidate is each of `slot_count` slots. Without candidates, it is slot 0.
fn group_by_nearest(candidates: Option<&CellMatches>, row_count: usize, slot_count: usize) -> Csr<u32> {
    let get_slot = |row| candidates.map_or(0, |candidates| candidates.get_list(row)[0].slot as usize);
    Csr::group_by_index(slot_count, || (0..row_count).map(|row| (get_slot(row), row as u32)))
}

/// Runs k-means on the first rows, and returns an index of the `cell_count` centroids.
fn train_centroids(
    write_rows: RowWriter,
    codes: &Codes,
    cell_count: usize,
    dim: usize,
    control: &Control,
) -> Result<InvertedFile> {
    let (blocks_per_row, sample_count) = (dim.div_ceil(LANES), cell_count * TRAINING_ROWS_PER_CELL);
    let mut index = InvertedFile::new(write_rows, cell_count, dim, control)?.0;
    let mut centroids = par_fill(Block::default(), cell_count * blocks_per_row);
    for _ in 0..ITERATION_COUNT {
        let nearest = index.search_codes(codes, sample_count, 1, control)?;
        let members = group_by_nearest(Some(&nearest), sample_count, cell_count);
        let slots = index.permutation.iter().enumerate();
        let mut slots_by_id = vec![0; cell_count];
        slots.for_each(|(slot, &id)| slots_by_id[id as usize] = slot);
        centroids.par_chunks_mut(blocks_per_row).zip(slots_by_id).for_each(|(centroid, slot)| {
            let mut rows = vec![Block::default(); members[slot].len() * blocks_per_row];
            write_rows(&members[slot], &mut rows);
            update_centroid(as_flat_mut(centroid), as_flat(&rows));
        });
        let write_centroids = |ids: &[u32], output: &mut [Block<f32>]| {
            for (id, output) in list_ids(ids).zip(output.chunks_mut(blocks_per_row)) {
                output.copy_from_slice(&centroids[id * blocks_per_row..][..blocks_per_row]);
            }
        };
        index = InvertedFile::new(&write_centroids, cell_count, dim, control)?.0;
    }
    Ok(index)
}

/// Sets `centroid` to the mean of `rows`, rescaled to their mean norm. The plain mean of a diffuse cell is
/// near the origin, so it would be the nearest centroid of a large fraction of all rows.
fn update_centroid(centroid: &mut [f32], rows: &[f32]) {
    let (mut norm_sum, row_count) = (0.0, rows.len() / centroid.len());
    centroid.fill(0.0);
    for row in rows.chunks(centroid.len()) {
        axpy(centroid, 1.0, row);
        norm_sum += dot(row, row).sqrt();
    }
    let norm = dot(centroid, centroid).sqrt();
    let factor = if norm > 0.0 { norm_sum / norm / row_count as f32 } else { 0.0 };
    centroid.iter_mut().for_each(|value| *value *= factor);
}
