//! The cells of an inverted file, and the encoding of its rows and queries.

use crate::index::brute::quantizer::{Codes, PanelCodes, Quantizer};
use crate::kernel::int8::{Int8Kernel, QuantizerConfig};
use crate::kernel::{Block, LANES};
use crate::util::control::Control;
use crate::util::error::Result;

/// Writes the rows with the given ids, centered and each padded with zeros to whole blocks.
pub(crate) type RowWriter<'a> = &'a (dyn Fn(&[u32], &mut [Block<f32>]) + Sync);

pub(crate) struct InvertedFile {
    pub(super) quantizer: Quantizer<f32>,
    /// The index of the centroids, whose slots are the cell ids. `None` if there is one cell.
    pub(super) centroids: Option<Box<InvertedFile>>,
    pub(super) cells: Vec<InvertedList>,
    /// The row id in each slot. The rows of a cell have consecutive slots.
    pub permutation: Vec<u32>,
}

pub(super) struct InvertedList {
    pub first_slot: u32,
    pub panels: PanelCodes,
}

/// Creates a quantizer with the narrowest code range that any int8 kernel requires, so that every machine
/// computes the same codes and can use its fastest kernel. Its center is 0, because a [`RowWriter`] centers.
pub(super) fn create_quantizer(dim: usize) -> Quantizer<f32> {
    let kernel = Int8Kernel::new(QuantizerConfig { accumulate_i16: true, ..QuantizerConfig::PORTABLE });
    let center = vec![Block::default(); dim.div_ceil(LANES)];
    // A word holds one int8 code in each of its bytes.
    Quantizer { center, value_scale: 1.0, kernel, word_count: dim.div_ceil(size_of::<u32>()) }
}

/// Quantizes the rows with ids below `row_count`.
pub(super) fn encode_rows(
    quantizer: &Quantizer<f32>,
    write_rows: RowWriter,
    row_count: usize,
    control: &Control,
) -> Result<Codes> {
    quantizer.par_encode(row_count, control, |range, output| {
        let mut rows = vec![Block::default(); range.len() * quantizer.blocks_per_row()];
        write_rows(&range.map(|id| id as u32).collect::<Vec<_>>(), &mut rows);
        quantizer.encode_rows(rows.chunks(quantizer.blocks_per_row()), output);
    })
}
