//! Microbenchmarks of the SIMD kernels. They are private to the crate, so this file includes their source.

mod common;
#[allow(dead_code, unused_imports, unused_macros, missing_docs)]
#[path = "../src/kernel/mod.rs"]
mod kernel;

use std::hint::black_box;

use criterion::Criterion;
use kernel::distance::{DistanceKernel, GenericKernel, LowDimL2};
use kernel::{Block, LANES, Norm, as_flat, int8, partition, select, with_simd};

fn generate_blocks(count: usize) -> Vec<Block<f32>> {
    common::make_blobs(count, LANES, 50).as_chunks().0.iter().copied().map(Block).collect()
}

fn bench_distances(criterion: &mut Criterion) {
    for dim in [3, 16, 64] {
        let leaves = generate_blocks(2 * dim);
        criterion.bench_function(&format!("leaf_against_leaf/{dim}"), |bench| {
            bench.iter(|| {
                let (queries, references) = black_box(&leaves).split_at(dim);
                with_simd!(simd => for lane in 0..LANES {
                    black_box(LowDimL2(dim).compute_to_row(simd, references, queries, lane).to_block());
                })
            })
        });
    }
    let rows = generate_blocks(48);
    for norm in [Norm::SquaredL2, Norm::L1, Norm::Lp(1.5)] {
        criterion.bench_function(&format!("pair_of_384/{norm:?}"), |bench| {
            let kernel = GenericKernel { norm, dim: 384 };
            bench.iter(|| with_simd!(simd => kernel.compute_pair(simd, black_box(&rows[..24]), &rows[24..])))
        });
    }
}

/// Times a dense micro-tile and a list of pairs. Their ratio per pair sets `SINGLE_PAIR_COST`.
fn bench_int8(criterion: &mut Criterion) {
    const WORD_COUNT: usize = 96;
    const BLOCKS_PER_ROW: usize = WORD_COUNT / LANES;
    let kernel = int8::Int8Kernel::new(int8::QuantizerConfig::native());
    let codes = vec![Block::splat(0x0102_0304); int8::MICRO_TILE_ROWS * BLOCKS_PER_ROW];
    let (mut packed, mut sums) = (Vec::new(), [[Block::default(); 2]; int8::MICRO_TILE_ROWS]);
    kernel.pack_panels(&codes, WORD_COUNT, 2, &mut packed);
    criterion.bench_function("int8_64x32x384", |bench| {
        let panels = kernel.view_panels(&packed, WORD_COUNT, 0);
        bench
            .iter(|| kernel.gemm_u8i8(black_box(&codes), int8::MICRO_TILE_ROWS, panels, black_box(&mut sums)))
    });
    criterion.bench_function("int8_256_pairs_of_384", |bench| {
        let pair_ids: Vec<u16> = (0..256).map(|pair| pair * 7).collect();
        let operands = int8::PairOperands::new(&codes, &codes, BLOCKS_PER_ROW);
        bench.iter(|| kernel.dot_pairs(black_box(operands), pair_ids.as_chunks().0, black_box(&mut sums)))
    });
}

fn bench_selection(criterion: &mut Criterion) {
    let (column, mut scratch) = (generate_blocks(256), generate_blocks(258));
    criterion.bench_function("partition/4096", |bench| {
        let (mut partitioned, mut masks) = (column.clone(), [0; 256]);
        bench.iter(|| {
            with_simd!(simd => {
                partition::compute_left_masks(simd, black_box(&column), 20.0, 0, &mut masks);
                partition::partition_column(simd, &mut partitioned, &masks, &mut scratch);
            })
        })
    });
    criterion.bench_function("median/4096", |bench| {
        bench.iter(|| with_simd!(simd => select::select_nth(simd, as_flat(black_box(&column)), 2048, kernel::as_flat_mut(&mut scratch))))
    });
}

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    bench_distances(&mut criterion);
    bench_int8(&mut criterion);
    bench_selection(&mut criterion);
    criterion.final_summary();
}
