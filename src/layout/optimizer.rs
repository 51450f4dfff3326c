//! Gradient descent with momentum on the positions of the vertices.
//!
//! A neighbor at squared distance `s` attracts with the coefficient `1 / (1 + s)`, and a random vertex repels
//! with `1 / (1 + s)²`, as in t-SNE with negative sampling. An epoch reads only the previous epoch's positions,
//! and each vertex writes only its own, so the result does not depend on the scheduling.

use fearless_simd::{f32x8, prelude::*};
use rayon::prelude::*;

use super::graph::BATCH_EDGES;
use crate::kernel::{Block, LANES, as_flat_mut, par_fill, with_simd};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::random::hash_index;

/// Positions are padded with zeros to a multiple of this many axes, which is one vector.
pub(super) const VECTOR_AXES: usize = 8;
/// The strength of repulsion relative to attraction. More separates small clusters, and fragments large ones.
const REPULSION: f32 = 12.0;
const MOMENTUM: f32 = 0.9;
/// The vertices of one task. It is fixed, because each task draws its own negative samples.
const TASK_VERTICES: usize = 256;
/// A task draws this many negative samples, of which each vertex uses a window of [`BATCH_EDGES`].
const POOL_VERTICES: usize = 64 + BATCH_EDGES;

type Axes = [f32; VECTOR_AXES];

/// The read-only state of one epoch.
#[derive(Clone, Copy)]
struct Epoch<'a> {
    positions: &'a [Axes],
    neighbors: &'a [[u32; BATCH_EDGES]],
    vectors_per_row: usize,
    /// The step size, divided by the number of edges.
    attraction: f32,
    seed: u64,
}

/// Optimizes the row-major `positions` for `epoch_count` epochs, which cycle through the batches of `neighbors`.
pub(super) fn optimize_positions(
    initial_positions: Vec<f32>,
    neighbors: &[Vec<[u32; BATCH_EDGES]>],
    epoch_count: usize,
    seed: u64,
    control: &Control,
) -> Result<Vec<f32>> {
    let vertex_count = neighbors[0].len();
    let (task_count, stride) = (vertex_count.div_ceil(TASK_VERTICES), initial_positions.len() / vertex_count);
    control.begin_stage("layout", epoch_count.saturating_mul(task_count))?;
    // Aligned buffers keep every position within one cache line.
    let mut buffers = [(); 3].map(|()| par_fill(Block::splat(0.0), initial_positions.len().div_ceil(LANES)));
    let [mut positions, mut next_positions, velocities] =
        buffers.each_mut().map(|blocks| &mut as_flat_mut(blocks)[..initial_positions.len()]);
    positions.copy_from_slice(&initial_positions);
    for (index, neighbors) in neighbors.iter().cycle().take(epoch_count).enumerate() {
        let attraction = (1.0 - index as f32 / epoch_count as f32) / BATCH_EDGES as f32;
        let epoch = Epoch {
            positions: positions.as_chunks().0,
            neighbors,
            vectors_per_row: stride / VECTOR_AXES,
            attraction,
            seed: (hash_index(seed, index) as u64) << 32,
        };
        let tasks = next_positions
            .par_chunks_mut(TASK_VERTICES * stride)
            .zip(velocities.par_chunks_mut(TASK_VERTICES * stride));
        tasks.enumerate().try_for_each(|(task, (next_positions, velocities))| {
            let outputs = [next_positions.as_chunks_mut().0, velocities.as_chunks_mut().0];
            with_simd!(simd => match epoch.vectors_per_row {
                // With a constant, the loops over a row's vectors disappear.
                1 => Epoch { vectors_per_row: 1, ..epoch }.run_task(simd, task, outputs),
                _ => epoch.run_task(simd, task, outputs),
            });
            control.advance(1).and(control.check_cancelled())
        })?;
        std::mem::swap(&mut positions, &mut next_positions);
    }
    Ok(positions.to_vec())
}

impl Epoch<'_> {
    /// Updates the velocities of the vertices of `task`, and writes their next positions.
    #[inline(always)]
    fn run_task<S: Simd>(self, simd: S, task: usize, [next_positions, velocities]: [&mut [Axes]; 2]) {
        let (width, vertex_count) = (self.vectors_per_row, self.neighbors.len() as u64);
        let mut pool = Vec::with_capacity(POOL_VERTICES * width);
        for index in task * POOL_VERTICES..(task + 1) * POOL_VERTICES {
            let vertex = (hash_index(self.seed, index) as u64 * vertex_count) >> 32;
            pool.extend_from_slice(&self.positions[vertex as usize * width..][..width]);
        }
        let outputs = next_positions.chunks_exact_mut(width).zip(velocities.chunks_exact_mut(width));
        for (vertex, (next_position, velocity)) in (task * TASK_VERTICES..).zip(outputs) {
            let position = &self.positions[vertex * width..][..width];
            for axes in &mut *velocity {
                *axes = (f32x8::load_array_ref(simd, axes) * MOMENTUM).to_array();
            }
            for vertices in self.neighbors[vertex].as_chunks::<VECTOR_AXES>().0 {
                let mut partners = [position; VECTOR_AXES];
                for (partner, &vertex) in partners.iter_mut().zip(vertices) {
                    *partner = &self.positions[vertex as usize * width..][..width];
                }
                let denominators = compute_squared_distances(simd, position, partners) + 1.0;
                add_forces(
                    simd,
                    position,
                    partners,
                    f32x8::splat(simd, self.attraction) / denominators,
                    velocity,
                );
            }
            let window = &pool[vertex % (POOL_VERTICES - BATCH_EDGES) * width..][..BATCH_EDGES * width];
            for rows in window.chunks_exact(VECTOR_AXES * width) {
                let mut partners = [position; VECTOR_AXES];
                for (partner, row) in partners.iter_mut().zip(rows.chunks_exact(width)) {
                    *partner = row;
                }
                let denominators = compute_squared_distances(simd, position, partners) + 1.0;
                let coefficients =
                    f32x8::splat(simd, -REPULSION * self.attraction) / (denominators * denominators);
                add_forces(simd, position, partners, coefficients, velocity);
            }
            for ((next, axes), velocity) in next_position.iter_mut().zip(position).zip(&*velocity) {
                *next =
                    (f32x8::load_array_ref(simd, axes) + f32x8::load_array_ref(simd, velocity)).to_array();
            }
        }
    }
}

/// Returns the squared distance from `position` to each of `partners`, one per lane.
#[inline(always)]
fn compute_squared_distances<S: Simd>(
    simd: S,
    position: &[Axes],
    partners: [&[Axes]; VECTOR_AXES],
) -> f32x8<S> {
    let mut squares = [f32x8::splat(simd, 0.0); VECTOR_AXES];
    for (index, axes) in position.iter().enumerate() {
        for (square, partner) in squares.iter_mut().zip(partners) {
            let offset = f32x8::load_array_ref(simd, &partner[index]) - f32x8::load_array_ref(simd, axes);
            *square = if index == 0 { offset * offset } else { *square + offset * offset };
        }
    }
    let [a, b, c, d, e, f, g, h] = squares;
    let low = add_adjacent_lanes(simd, add_adjacent_lanes(simd, a, b), add_adjacent_lanes(simd, c, d));
    let high = add_adjacent_lanes(simd, add_adjacent_lanes(simd, e, f), add_adjacent_lanes(simd, g, h));
    let ((low_first, low_second), (high_first, high_second)) = (low.split(), high.split());
    low_first.combine(high_first) + low_second.combine(high_second)
}

/// Adds adjacent lanes of `a` and of `b`, within each half. This compiles to two shuffles and an addition.
#[inline(always)]
fn add_adjacent_lanes<S: Simd>(simd: S, a: f32x8<S>, b: f32x8<S>) -> f32x8<S> {
    let (a, b) = (a.to_array(), b.to_array());
    f32x8::load_array(simd, [a[0], a[2], b[0], b[2], a[4], a[6], b[4], b[6]])
        + f32x8::load_array(simd, [a[1], a[3], b[1], b[3], a[5], a[7], b[5], b[7]])
}

/// Adds to `velocity` the offset of each of `partners` from `position`, times its lane of `coefficients`.
#[inline(always)]
fn add_forces<S: Simd>(
    simd: S,
    position: &[Axes],
    partners: [&[Axes]; VECTOR_AXES],
    coefficients: f32x8<S>,
    velocity: &mut [Axes],
) {
    let coefficients = coefficients.to_array();
    for (index, (axes, velocity)) in position.iter().zip(velocity).enumerate() {
        let mut forces = [f32x8::splat(simd, 0.0); VECTOR_AXES];
        for ((force, partner), coefficient) in forces.iter_mut().zip(partners).zip(coefficients) {
            *force = (f32x8::load_array_ref(simd, &partner[index]) - f32x8::load_array_ref(simd, axes))
                * coefficient;
        }
        let [a, b, c, d, e, f, g, h] = forces;
        *velocity =
            (f32x8::load_array_ref(simd, velocity) + (((a + b) + (c + d)) + ((e + f) + (g + h)))).to_array();
    }
}
