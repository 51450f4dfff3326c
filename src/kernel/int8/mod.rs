//! Dot products of rows that are quantized to int8 codes.
//!
//! The codes of four columns form a 32-bit *word*. The left operand is row-major and unsigned: each code is
//! offset by `max_code`, and each row is padded to whole blocks of words. The right operand is signed and
//! packed in *panels* of sixteen rows, with one block per word and one row per lane. A panel ends with its
//! *bias*, the initial accumulator value that cancels the left operand's offset.
//!
//! [`Int8Kernel`] selects the implementation. To add one, write a module with `TILE_ROWS`, `gemm_tile` and
//! `dot_pairs`, and add a variant to `Implementation` in `dispatch.rs`.

#[cfg(target_arch = "aarch64")]
mod arm;
mod dispatch;
mod operands;
mod portable;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod x86;

pub(crate) use dispatch::Int8Kernel;
pub(crate) use operands::{
    MICRO_TILE_ROWS, MicroTileSums, PAIR_BATCH, PackedPanels, PairOperands, QuantizerConfig, RowSums,
    write_pair_ids,
};
