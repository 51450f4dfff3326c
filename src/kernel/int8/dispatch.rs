//! Selection of the int8 implementation, with its code range, panel packing and tile shape.

use std::sync::LazyLock;

use bytemuck::cast;

#[cfg(target_arch = "aarch64")]
use super::arm;
use super::operands::{MicroTileSums, PackedPanels, PairIds, PairOperands, QuantizerConfig, RowSums};
use super::portable;
#[cfg(target_arch = "x86_64")]
use super::x86;
use crate::kernel::margins::MAX_CODE;
use crate::kernel::{Block, LANES, as_flat, with_simd};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Implementation {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni,
    #[cfg(target_arch = "x86_64")]
    AvxVnni,
    /// AVX2 with 16-bit accumulators.
    #[cfg(target_arch = "x86_64")]
    Avx2I16,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    NeonDotProduct,
    Portable,
}

impl Implementation {
    /// Returns the implementations that this CPU can execute, fastest first.
    pub fn detect_supported() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let has_avx2 = is_x86_feature_detected!("avx2");
        let implementations = [
            #[cfg(target_arch = "x86_64")]
            (
                Self::Avx512Vnni,
                is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vnni"),
            ),
            #[cfg(target_arch = "x86_64")]
            (Self::AvxVnni, has_avx2 && is_x86_feature_detected!("avxvnni")),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2I16, has_avx2),
            #[cfg(target_arch = "x86_64")]
            (Self::Avx2, has_avx2),
            #[cfg(target_arch = "aarch64")]
            (Self::NeonDotProduct, std::arch::is_aarch64_feature_detected!("dotprod")),
            (Self::Portable, true),
        ];
        implementations
            .into_iter()
            .filter_map(|(implementation, is_supported)| is_supported.then_some(implementation))
    }

    /// Returns the supported implementations that `RHDB_SIMD` allows, fastest first.
    fn get_enabled() -> &'static [Self] {
        static ENABLED: LazyLock<Vec<Implementation>> =
            LazyLock::new(|| Implementation::detect_supported().filter(|found| found.is_allowed()).collect());
        &ENABLED
    }

    fn is_allowed(self) -> bool {
        #[cfg(target_arch = "x86_64")]
        use crate::kernel::isa::{read_max_isa, simd_level};
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => simd_level() == "avx512",
            // `RHDB_SIMD=avx2` emulates a CPU with no later extension.
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => simd_level() != "portable" && read_max_isa() != "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Avx2I16 | Self::Avx2 => simd_level() != "portable",
            _ => true,
        }
    }

    /// Returns the least restrictive codes that this implementation multiplies exactly.
    pub fn config(self) -> QuantizerConfig {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2I16 => QuantizerConfig { accumulate_i16: true, ..QuantizerConfig::PORTABLE },
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => QuantizerConfig::PORTABLE,
            _ => QuantizerConfig { max_code: MAX_CODE, accumulate_i16: false },
        }
    }

    /// Returns whether codes that satisfy `config` cannot saturate or overflow this implementation's sums.
    pub fn accepts(self, config: QuantizerConfig) -> bool {
        config.max_code <= self.config().max_code && (config.accumulate_i16 || !self.config().accumulate_i16)
    }
}

impl QuantizerConfig {
    /// Returns the codes of this machine's fastest implementation.
    pub fn native() -> Self {
        Implementation::get_enabled()[0].config()
    }
}

/// An implementation that this CPU supports, and codes that it accepts. An index selects one when it is
/// built. Each call handles a whole micro-tile, so callers depend on neither the tile shape nor the packing.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Int8Kernel {
    /// Always from [`Implementation::detect_supported`], which the `unsafe` calls below rely on.
    implementation: Implementation,
    config: QuantizerConfig,
}

impl Int8Kernel {
    /// Selects the fastest enabled implementation that accepts `config`.
    pub fn new(config: QuantizerConfig) -> Self {
        let selected = Implementation::get_enabled().iter().find(|enabled| enabled.accepts(config));
        Self { implementation: *selected.expect("max_code must be at most 127"), config }
    }

    /// Returns every implementation that this CPU supports, whatever `RHDB_SIMD` is, with its own codes and,
    /// if it accepts them, with the portable codes.
    #[cfg(test)]
    pub fn list_supported() -> Vec<Self> {
        let with_configs = |implementation: Implementation| {
            [implementation.config(), QuantizerConfig::PORTABLE].map(|config| Self { implementation, config })
        };
        let kernels = Implementation::detect_supported().flat_map(with_configs);
        kernels.filter(|kernel| kernel.implementation.accepts(kernel.config)).collect()
    }

    #[inline(always)]
    pub fn config(self) -> QuantizerConfig {
        self.config
    }

    #[inline(always)]
    fn blocks_per_panel(self, word_count: usize) -> usize {
        word_count + 1 + if self.config.accumulate_i16 { word_count.div_ceil(LANES) } else { 0 }
    }

    /// Packs `signed_rows`, row-major signed codes of whole panels, into the first of `panel_count`
    /// panels in `packed`. Rows have `word_count` words and are padded to whole blocks.
    pub fn pack_panels(
        self,
        signed_rows: &[Block<u32>],
        word_count: usize,
        panel_count: usize,
        packed: &mut Vec<Block<u32>>,
    ) {
        let (blocks_per_row, blocks_per_panel) =
            (word_count.div_ceil(LANES), self.blocks_per_panel(word_count));
        packed.resize(panel_count * blocks_per_panel, Block::default());
        for (panel, rows) in
            packed.chunks_mut(blocks_per_panel).zip(signed_rows.chunks(LANES * blocks_per_row))
        {
            let (words, biases) = panel.split_at_mut(word_count);
            for (lane, row) in (0..LANES).zip(rows.chunks(blocks_per_row)) {
                words.iter_mut().zip(as_flat(row)).for_each(|(block, &word)| block[lane] = word);
            }
            write_biases(words, self.config.max_code, biases);
        }
    }

    /// Returns the panels from `first_panel` on, of the output of [`pack_panels`](Self::pack_panels).
    #[inline(always)]
    pub fn view_panels(
        self,
        packed: &[Block<u32>],
        word_count: usize,
        first_panel: usize,
    ) -> PackedPanels<'_> {
        let blocks_per_panel = self.blocks_per_panel(word_count);
        PackedPanels {
            blocks: &packed[first_panel * blocks_per_panel..],
            word_count,
            blocks_per_panel,
            #[cfg(target_arch = "aarch64")]
            max_code: self.config.max_code,
        }
    }

    /// Writes the dot products of the first `row_count` of `rows` with the first `PANELS` of `panels`.
    /// `rows` and `sums` must extend to a multiple of [`LANES`] rows, because whole tiles are computed.
    #[inline(never)]
    pub fn gemm_u8i8<const PANELS: usize>(
        self,
        rows: &[Block<u32>],
        row_count: usize,
        panels: PackedPanels,
        sums: &mut [RowSums<PANELS>],
    ) {
        debug_assert!(self.implementation.accepts(self.config), "{self:?} would saturate");
        let blocks_per_row = panels.word_count.div_ceil(LANES);
        macro_rules! multiply_tiles {
            ($tile_rows:expr, $gemm_tile:expr) => {{
                const { assert!(LANES.is_multiple_of($tile_rows)) };
                let tiles = &mut sums.as_chunks_mut::<{ $tile_rows }>().0[..row_count.div_ceil($tile_rows)];
                for (tile, sums) in tiles.iter_mut().enumerate() {
                    let tile_len = $tile_rows * blocks_per_row;
                    $gemm_tile(&rows[tile * tile_len..][..tile_len], panels, sums);
                }
            }};
        }
        // SAFETY: `detect_supported` found the CPU features that the implementation is compiled for.
        #[allow(unused_unsafe, reason = "some targets have only the portable implementation")]
        unsafe {
            match self.implementation {
                #[cfg(target_arch = "x86_64")]
                Implementation::Avx512Vnni => multiply_tiles!(x86::TILE_ROWS, x86::avx512_vnni::gemm_tile),
                #[cfg(target_arch = "x86_64")]
                Implementation::AvxVnni => multiply_tiles!(x86::TILE_ROWS, x86::avx_vnni::gemm_tile),
                #[cfg(target_arch = "x86_64")]
                Implementation::Avx2I16 => multiply_tiles!(x86::TILE_ROWS, x86::gemm_tile_i16),
                #[cfg(target_arch = "x86_64")]
                Implementation::Avx2 => multiply_tiles!(x86::TILE_ROWS, x86::avx2::gemm_tile),
                #[cfg(target_arch = "aarch64")]
                Implementation::NeonDotProduct => multiply_tiles!(arm::TILE_ROWS, arm::gemm_tile),
                Implementation::Portable => multiply_tiles!(portable::TILE_ROWS, portable::gemm_tile),
            }
        }
    }

    /// Writes the dot products of the listed pairs only, at the same positions as
    /// [`gemm_u8i8`](Self::gemm_u8i8). The caller must add the panel's 32-bit bias.
    #[inline]
    pub fn dot_pairs<const PANELS: usize>(
        self,
        operands: PairOperands,
        pair_ids: &[PairIds],
        sums: &mut MicroTileSums<PANELS>,
    ) {
        // SAFETY: `detect_supported` found the CPU features that the implementation is compiled for.
        #[allow(unused_unsafe, reason = "some targets have only the portable implementation")]
        unsafe {
            match self.implementation {
                #[cfg(target_arch = "x86_64")]
                Implementation::Avx512Vnni => x86::avx512_vnni::dot_pairs(operands, pair_ids, sums),
                #[cfg(target_arch = "x86_64")]
                Implementation::AvxVnni => x86::avx_vnni::dot_pairs(operands, pair_ids, sums),
                #[cfg(target_arch = "x86_64")]
                Implementation::Avx2I16 | Implementation::Avx2 => {
                    x86::avx2::dot_pairs(operands, pair_ids, sums)
                }
                #[cfg(target_arch = "aarch64")]
                Implementation::NeonDotProduct => arm::dot_pairs(operands, pair_ids, sums),
                Implementation::Portable => portable::dot_pairs(operands, pair_ids, sums),
            }
        }
    }
}

/// Writes a panel's `biases`: `-max_code` times the sum of each row's codes, and of each group's if `biases`
/// has blocks for those.
fn write_biases(words: &[Block<u32>], max_code: u8, biases: &mut [Block<u32>]) {
    let mut row_biases = [0_i32; LANES];
    with_simd!(_ => for (block, words) in words.chunks(LANES).enumerate() {
        let mut group_sums = [0_i16; 2 * LANES];
        for word in words {
            for (sum, codes) in group_sums.iter_mut().zip(cast::<_, [i16; 2 * LANES]>(word.0)) {
                *sum += (codes << 8 >> 8) + (codes >> 8);
            }
        }
        for (bias, sums) in row_biases.iter_mut().zip(cast::<_, [i32; LANES]>(group_sums)) {
            *bias -= ((sums << 16 >> 16) + (sums >> 16)) * i32::from(max_code);
        }
        if let Some(group_biases) = biases.get_mut(1 + block) {
            group_biases.0 = cast(group_sums.map(|sum| sum.wrapping_mul(-i16::from(max_code))));
        }
    });
    biases[0].0 = cast(row_biases);
}
