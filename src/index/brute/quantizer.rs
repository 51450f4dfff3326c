//! Scalar quantization of rows to int8, and lower bounds on Euclidean distances from the codes.
//!
//! A centered row is approximated by `scale * codes`, and its `error` bounds the norm of the residual. By the
//! triangle inequality, the true distance is at least the quantized distance minus both errors. So poor
//! quantization weakens the bound but never invalidates it. `kernel::margins` accounts for rounding.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use rayon::prelude::*;

use crate::kernel::int8::{Int8Kernel, MICRO_TILE_ROWS, PackedPanels, QuantizerConfig, RowSums};
use crate::kernel::margins::{
    GROUP_ROUNDING_MARGIN, MAX_GROUP_NORM, MAX_SQUARED_NORM, NORM_ROUNDING_MARGIN, RESIDUAL_NORM_FACTOR,
    SQUARED_ERROR_WEIGHT, UNDERFLOW_MARGIN,
};
use crate::kernel::{Block, Float, LANES, Mask, Simd, Vector16, as_flat, as_flat_mut, par_fill, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;

/// The rows that one task encodes. Their float32 copies for the PCA projection stay in the cache.
const ENCODE_TASK_ROWS: usize = 32;
/// `1.5 * 2²³`. Adding it rounds a small value to an integer, and leaves that in the lowest byte of the sum.
const ROUNDING_OFFSET: f32 = 12_582_912.0;
/// The lanes of a block of values that belong to each of the two 16-bit accumulation groups.
const GROUP_MASKS: [Mask; 2] = [0x3333, 0xcccc];

/// The values that turn a dot product of codes into a distance bound.
#[derive(Clone, Copy, Default)]
pub(crate) struct CodeFactors<V> {
    pub scale: V,
    /// The squared norm of the quantized row, reduced by [`NORM_ROUNDING_MARGIN`].
    squared_norm: V,
    /// `squared_norm - SQUARED_ERROR_WEIGHT * error²`.
    relaxed_norm: V,
    pub error: V,
}

pub(super) type RowFactors = CodeFactors<f32>;
/// The factors of sixteen rows, with the scales multiplied by -2.
pub(super) type LeafFactors = CodeFactors<Block<f32>>;
/// The destination of the codes and factors of consecutive rows.
pub(super) type CodesMut<'a> = (&'a mut [Block<u32>], &'a mut [RowFactors]);

/// The factors of a padding row, which is infinitely far from every row.
const PADDING_FACTORS: RowFactors =
    CodeFactors { scale: 0.0, squared_norm: f32::INFINITY, relaxed_norm: f32::INFINITY, error: 0.0 };
/// The factors of a query that overflows float32. All its lower bounds are 0, so every pair is refined.
const UNFILTERED_FACTORS: RowFactors =
    CodeFactors { scale: 0.0, squared_norm: 0.0, relaxed_norm: f32::NEG_INFINITY, error: f32::INFINITY };

#[derive(Clone)]
pub(crate) struct Quantizer<T> {
    /// Subtracted from every row, so that a common offset costs no precision.
    pub center: Vec<Block<T>>,
    /// The power of two that converts centered values to bound units.
    pub value_scale: f64,
    pub kernel: Int8Kernel,
    /// The words of a row's codes, without padding.
    pub word_count: usize,
}

/// Row-major codes, the left operand of the kernel. They are padded so that a micro-tile can start at any
/// row, and `factors` is padded to whole leaves.
pub(crate) struct Codes {
    blocks: Vec<Block<u32>>,
    pub factors: Vec<RowFactors>,
    pub word_count: usize,
    pub kernel: Int8Kernel,
}

/// Codes packed as the right operand of the kernel, one panel per leaf, padded to an even number of leaves.
#[derive(Clone, Default)]
pub(super) struct PanelCodes {
    packed: Vec<Block<u32>>,
    /// The same signed codes in row-major order, for `dot_pairs`.
    pub signed_rows: Vec<Block<u32>>,
    pub factors: Vec<LeafFactors>,
}

impl<T: Float> Quantizer<T> {
    /// The blocks of an unquantized row.
    #[inline(always)]
    pub fn blocks_per_row(&self) -> usize {
        self.center.len()
    }

    /// Writes `row - center` in bound units to `output`.
    #[inline(always)]
    pub fn center_row<S: Simd>(&self, simd: S, row: &[Block<T>], output: &mut [Block<f32>]) {
        for ((output, row), center) in output.iter_mut().zip(row).zip(&self.center) {
            let centered = (Vector16::load(simd, row) - Vector16::load(simd, center))
                * Vector16::splat(simd, T::from_f64(self.value_scale));
            output
                .iter_mut()
                .zip(centered.to_block().0)
                .for_each(|(output, value)| *output = value.to_f64() as f32);
        }
    }

    /// Quantizes `rows`, each of which is padded to whole blocks.
    pub fn encode_rows<'a>(&self, rows: impl Iterator<Item = &'a [Block<T>]>, (blocks, factors): CodesMut) {
        let mut centered = vec![Block::default(); self.blocks_per_row()];
        let outputs = blocks.chunks_mut(self.word_count.div_ceil(LANES)).zip(factors);
        with_simd!(simd => for (row, (blocks, factors)) in rows.zip(outputs) {
            let (codes, padding) = cast_slice_mut(as_flat_mut(blocks)).split_at_mut(centered.len());
            // The offset code of 0.
            padding.fill([self.kernel.config().max_code; LANES]);
            self.center_row(simd, row, &mut centered);
            *factors = encode_row(simd, &centered, self.kernel.config(), codes);
        })
    }

    /// Returns the codes of `row_count` rows, which `encode` writes in parallel for ranges of rows.
    pub fn par_encode(
        &self,
        row_count: usize,
        control: &Control,
        encode: impl Fn(Range<usize>, CodesMut) + Sync,
    ) -> Result<Codes> {
        let mut codes =
            Codes::new(row_count, self.word_count, self.kernel, |len| par_fill(Block::default(), len));
        let task_blocks = ENCODE_TASK_ROWS * codes.blocks_per_row();
        let tasks =
            codes.blocks.par_chunks_mut(task_blocks).zip(codes.factors.par_chunks_mut(ENCODE_TASK_ROWS));
        tasks.enumerate().try_for_each(|(task, output)| {
            encode(task * ENCODE_TASK_ROWS..row_count.min((task + 1) * ENCODE_TASK_ROWS), output);
            control.check_cancelled()
        })?;
        Ok(codes)
    }

    /// Returns the codes of `row_count` rows, which `encode` writes on this thread.
    pub fn encode_with(&self, row_count: usize, encode: impl FnOnce(CodesMut)) -> Codes {
        let mut codes = Codes::new(row_count, self.word_count, self.kernel, allocate_blocks);
        encode((&mut codes.blocks, &mut codes.factors));
        codes
    }
}

fn allocate_blocks(len: usize) -> Vec<Block<u32>> {
    vec![Block::default(); len]
}

/// Writes the offset codes of a centered row, and returns its factors.
#[inline(always)]
fn encode_row<S: Simd>(
    simd: S,
    centered: &[Block<f32>],
    QuantizerConfig { max_code, accumulate_i16 }: QuantizerConfig,
    offset_codes: &mut [[u8; LANES]],
) -> RowFactors {
    let zero = Vector16::splat(simd, 0.0);
    let mut max_magnitudes = zero;
    for values in centered {
        max_magnitudes = max_magnitudes.max(Vector16::load(simd, values).abs());
    }
    let min_scale = if accumulate_i16 {
        compute_max_group_norm(simd, centered) / (MAX_GROUP_NORM - GROUP_ROUNDING_MARGIN)
    } else {
        0.0
    };
    let scale = (max_magnitudes.reduce_max() / f32::from(max_code)).max(min_scale).max(UNDERFLOW_MARGIN);
    let (scales, inverse_scales) = (Vector16::splat(simd, scale), Vector16::splat(simd, 1.0 / scale));
    let (rounding_offset, mut squared_residuals) = (Vector16::splat(simd, ROUNDING_OFFSET), zero);
    for (values, offset_codes) in centered.iter().zip(&mut *offset_codes) {
        let values = Vector16::load(simd, values);
        let rounded = values * inverse_scales + rounding_offset;
        let residuals = values - (rounded - rounding_offset) * scales;
        squared_residuals = squared_residuals + residuals * residuals;
        for (offset_code, rounded) in offset_codes.iter_mut().zip(rounded.to_block().0) {
            *offset_code = (rounded.to_bits() as u8).wrapping_add(max_code);
        }
    }
    let mut squared_codes = 0;
    for &offset_code in offset_codes.as_flattened() {
        let code = i32::from(offset_code) - i32::from(max_code);
        squared_codes += code * code;
    }
    let squared_norm = squared_codes as f32 * scale * scale;
    let error = squared_residuals.to_block().iter().sum::<f32>().sqrt() * RESIDUAL_NORM_FACTOR
        + NORM_ROUNDING_MARGIN * squared_norm.sqrt()
        + UNDERFLOW_MARGIN;
    if !(0.0..MAX_SQUARED_NORM).contains(&(squared_norm + error)) {
        return UNFILTERED_FACTORS;
    }
    // The AVX2 kernel would saturate on a larger code.
    debug_assert!(offset_codes.as_flattened().iter().all(|&offset_code| offset_code <= 2 * max_code));
    let squared_norm = squared_norm * (1.0 - NORM_ROUNDING_MARGIN);
    CodeFactors { scale, squared_norm, ..RowFactors::default() }.with_error(error)
}

/// Returns the largest norm among the groups of values that share a 16-bit accumulator.
#[inline(always)]
fn compute_max_group_norm<S: Simd>(simd: S, centered: &[Block<f32>]) -> f32 {
    let (zero, mut max_squared_norm) = (Vector16::splat(simd, 0.0), 0.0_f32);
    // Four blocks of values become one block of words.
    for blocks in centered.chunks(4) {
        let mut squares = zero;
        for values in blocks {
            squares = squares + Vector16::load(simd, values) * Vector16::load(simd, values);
        }
        for group_mask in GROUP_MASKS {
            max_squared_norm = max_squared_norm.max(squares.blend(group_mask, zero).reduce_sum());
        }
    }
    max_squared_norm.sqrt()
}

impl RowFactors {
    /// Returns an upper bound on the norm of the centered row, and on that of its quantized value.
    pub fn bound_norm(&self) -> f32 {
        (self.squared_norm.sqrt() + self.error) * RESIDUAL_NORM_FACTOR
    }

    pub fn with_error(self, error: f32) -> Self {
        Self { error, relaxed_norm: self.squared_norm - SQUARED_ERROR_WEIGHT * error * error, ..self }
    }
}

impl Codes {
    /// Returns `row_count` padding rows, to be overwritten.
    fn new(
        row_count: usize,
        word_count: usize,
        kernel: Int8Kernel,
        allocate: fn(usize) -> Vec<Block<u32>>,
    ) -> Self {
        let blocks = allocate((row_count + MICRO_TILE_ROWS) * word_count.div_ceil(LANES));
        Self { blocks, factors: vec![PADDING_FACTORS; row_count.next_multiple_of(LANES)], word_count, kernel }
    }

    #[inline(always)]
    pub fn blocks_per_row(&self) -> usize {
        self.word_count.div_ceil(LANES)
    }

    /// The codes from `first_row` on.
    #[inline(always)]
    pub fn rows_from(&self, first_row: usize) -> &[Block<u32>] {
        &self.blocks[first_row * self.blocks_per_row()..]
    }

    /// Returns a copy of the listed `rows`.
    pub fn gather(&self, rows: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut gathered = Self::new(rows.len(), self.word_count, self.kernel, allocate_blocks);
        gathered.copy_rows_from(self, rows);
        gathered
    }

    /// Returns a copy of the listed `rows` of a sequence: the first `row_count` of these codes, then `other`.
    pub fn interleave(&self, row_count: usize, other: &Self, rows: &[u32]) -> Self {
        let mut codes =
            Self::new(rows.len(), self.word_count, self.kernel, |len| par_fill(Block::default(), len));
        let outputs = codes.blocks.par_chunks_mut(self.blocks_per_row()).zip(&mut codes.factors);
        outputs.zip(rows).with_min_len(ENCODE_TASK_ROWS).for_each(|((blocks, factors), &row)| {
            let (source, row) =
                (row as usize).checked_sub(row_count).map_or((self, row as usize), |row| (other, row));
            blocks.copy_from_slice(&source.rows_from(row)[..blocks.len()]);
            *factors = source.factors[row];
        });
        codes
    }

    /// Replaces these codes by the listed `rows` of `source`, which has the same quantizer. Reuses the memory.
    pub fn copy_rows_from(&mut self, source: &Self, rows: impl ExactSizeIterator<Item = usize>) {
        let blocks_per_row = self.blocks_per_row();
        self.blocks.resize((rows.len() + MICRO_TILE_ROWS) * blocks_per_row, Block::default());
        self.factors.clear();
        self.factors.resize(rows.len().next_multiple_of(LANES), PADDING_FACTORS);
        for ((row, blocks), factors) in
            rows.zip(self.blocks.chunks_mut(blocks_per_row)).zip(&mut self.factors)
        {
            blocks.copy_from_slice(&source.rows_from(row)[..blocks_per_row]);
            *factors = source.factors[row];
        }
    }
}

impl PanelCodes {
    pub fn new(codes: &Codes) -> Self {
        let mut panels = Self::default();
        panels.pack(codes);
        panels
    }

    /// Replaces the contents by the rows of `codes`. Reuses the memory.
    pub fn pack(&mut self, codes: &Codes) {
        let (leaves, max_code) = (codes.factors.as_chunks::<LANES>().0, codes.kernel.config().max_code);
        let (leaf_count, blocks_per_leaf) =
            (leaves.len().next_multiple_of(2), LANES * codes.blocks_per_row());
        self.signed_rows.resize(leaf_count * blocks_per_leaf, Block::default());
        let signed_codes = cast_slice_mut::<_, u8>(as_flat_mut(&mut self.signed_rows));
        let offset_codes = cast_slice::<_, u8>(as_flat(&codes.blocks));
        with_simd!(_ => for (code, offset_code) in signed_codes.iter_mut().zip(offset_codes) {
            *code = offset_code.wrapping_sub(max_code);
        });
        let rows = &self.signed_rows[..leaves.len() * blocks_per_leaf];
        codes.kernel.pack_panels(rows, codes.word_count, leaf_count, &mut self.packed);
        self.factors.clear();
        self.factors.extend(leaves.iter().map(LeafFactors::from_rows));
        self.factors.resize(leaf_count, LeafFactors::from_rows(&[PADDING_FACTORS; LANES]));
    }

    /// Returns the panels from `first_leaf` on. `codes` must have the same quantizer.
    #[inline(always)]
    pub fn view_panels(&self, codes: &Codes, first_leaf: usize) -> PackedPanels<'_> {
        codes.kernel.view_panels(&self.packed, codes.word_count, first_leaf)
    }

    /// Writes the dot products of the `rows` of `codes` with `PANELS` leaves from `first_leaf` on.
    #[inline(always)]
    pub fn multiply<const PANELS: usize>(
        &self,
        codes: &Codes,
        rows: Range<usize>,
        first_leaf: usize,
        sums: &mut [RowSums<PANELS>],
    ) {
        codes.kernel.gemm_u8i8(
            codes.rows_from(rows.start),
            rows.len(),
            self.view_panels(codes, first_leaf),
            sums,
        );
    }
}

impl LeafFactors {
    fn from_rows(rows: &[RowFactors; LANES]) -> Self {
        Self {
            scale: Block(rows.map(|row| -2.0 * row.scale)),
            squared_norm: Block(rows.map(|row| row.squared_norm)),
            relaxed_norm: Block(rows.map(|row| row.relaxed_norm)),
            error: Block(rows.map(|row| row.error)),
        }
    }

    /// Returns the cross terms `-2 p·q` of the squared distances, without the other row's scale.
    #[inline(always)]
    fn scale_sums<S: Simd>(&self, simd: S, sums: &Block<i32>) -> Vector16<f32, S> {
        Vector16::from_i32(simd, sums) * Vector16::load(simd, &self.scale)
    }

    /// Returns lower bounds on the squared distances between the quantized rows and `row`, from the dot
    /// products `sums` of their codes. Nothing is fused, so they are the same on every machine.
    #[inline(always)]
    pub fn compute_quantized_rdists<S: Simd>(
        &self,
        simd: S,
        row: &RowFactors,
        sums: &Block<i32>,
    ) -> Vector16<f32, S> {
        Vector16::load(simd, &self.squared_norm)
            + Vector16::splat(simd, row.squared_norm)
            + self.scale_sums(simd, sums) * Vector16::splat(simd, row.scale)
    }

    /// Returns *relaxed bounds*: at most `RELAXATION_FACTOR` times the true squared distances to `row`. They
    /// are cheaper than [`compute_bounds`](Self::compute_bounds) and slightly weaker.
    #[inline(always)]
    pub fn compute_relaxed_bounds<S: Simd>(
        &self,
        simd: S,
        row: &RowFactors,
        sums: &Block<i32>,
    ) -> Vector16<f32, S> {
        let norms = Vector16::load(simd, &self.relaxed_norm) + Vector16::splat(simd, row.relaxed_norm);
        self.scale_sums(simd, sums).mul_add(Vector16::splat(simd, row.scale), norms)
    }

    /// Returns lower bounds on the true distances to `row`, and upper bounds that ignore rounding.
    #[inline(always)]
    pub fn compute_bounds<S: Simd>(
        &self,
        simd: S,
        row: &RowFactors,
        sums: &Block<i32>,
    ) -> [Vector16<f32, S>; 2] {
        let zero = Vector16::splat(simd, 0.0);
        let distances = self.compute_quantized_rdists(simd, row, sums).max(zero).sqrt();
        let errors = Vector16::load(simd, &self.error) + Vector16::splat(simd, row.error);
        [(distances - errors).max(zero), distances + errors]
    }
}
