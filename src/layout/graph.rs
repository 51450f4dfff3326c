//! Edge weights from neighbor lists, and the fixed-size edge samples that the optimizer reads.

use rayon::prelude::*;

use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// The neighbors of each vertex in one epoch.
pub(super) const BATCH_EDGES: usize = 16;
/// The number of different batches, which the epochs cycle through.
const BATCH_COUNT: usize = 4;
/// The local distance scale is the range from the nearest neighbor to this one.
const SCALE_RANK: usize = 6;
/// A neighbor that is this many local scales beyond the nearest has half the weight of its rank.
const HALF_WEIGHT_SCALES: f64 = 1.5;
/// No gap reduces a weight further, so that a group of near-duplicates stays attached to its surroundings.
const MIN_GAP_FACTOR: f32 = 0.02;
/// The neighbors per vertex that [`NearestRows`] keeps.
const NEAREST_COUNT: usize = 4;

#[derive(Clone, Copy, Default)]
pub(super) struct WeightedEdge {
    pub vertex: u32,
    /// 0 for a missing neighbor.
    pub weight: f32,
}

/// Equally long lists of weighted edges, nearest first.
pub(super) struct NeighborLists {
    pub edges: Vec<WeightedEdge>,
    pub neighbor_count: usize,
}

/// Each distinct input row with the input rows nearest to it.
pub(crate) type NearestRows = Vec<(u32, [u32; NEAREST_COUNT])>;

impl NeighborLists {
    /// Builds `list_count` lists from the `(vertex, rdist)` pairs that `list_neighbors` yields in ascending order.
    ///
    /// A weight is `1 / sqrt(rank)`, which is robust where distances concentrate. It decays further beyond a gap
    /// in the distances, so that a cluster with fewer rows than `neighbor_count` still separates.
    pub fn new<I: Iterator<Item = (u32, f64)>>(
        list_count: usize,
        neighbor_count: usize,
        list_neighbors: impl Fn(usize) -> I + Sync,
    ) -> Self {
        let rank_weights: Vec<f32> = (1..=neighbor_count).map(|rank| 1.0 / (rank as f32).sqrt()).collect();
        let mut edges = vec![WeightedEdge::default(); list_count * neighbor_count];
        let lists = edges.par_chunks_mut(neighbor_count.max(1)).enumerate().with_min_len(TASK_ROWS / 32);
        lists.for_each(|(list, edges)| {
            let mut distances = list_neighbors(list).take(SCALE_RANK).map(|(_, rdist)| rdist.sqrt());
            let nearest = distances.next().unwrap_or_default();
            let inverse_scale = 1.0 / ((distances.last().unwrap_or(nearest) - nearest) * HALF_WEIGHT_SCALES);
            for ((edge, (vertex, rdist)), rank_weight) in
                edges.iter_mut().zip(list_neighbors(list)).zip(&rank_weights)
            {
                // `max` turns the NaN of a zero offset on a zero scale into 0.
                let offset = (((rdist.sqrt() - nearest) * inverse_scale) as f32).max(0.0);
                *edge = WeightedEdge {
                    vertex,
                    weight: rank_weight
                        * (1.0 / (1.0 + offset * offset * (offset * offset))).max(MIN_GAP_FACTOR),
                };
            }
        });
        Self { edges, neighbor_count }
    }

    pub fn get_list(&self, list: usize) -> &[WeightedEdge] {
        &self.edges[list * self.neighbor_count..][..self.neighbor_count]
    }

    /// Lists the nearest neighbors by input row. A vertex with fewer neighbors lists itself.
    pub fn list_nearest_rows(&self, vertex_rows: &[u32]) -> NearestRows {
        let list_nearest = |(vertex, &row): (usize, &u32)| {
            let edges = self.get_list(vertex);
            let get_row = |rank| {
                edges
                    .get(rank)
                    .filter(|edge: &&WeightedEdge| edge.weight > 0.0)
                    .map_or(row, |edge| vertex_rows[edge.vertex as usize])
            };
            (row, std::array::from_fn(get_row))
        };
        vertex_rows.par_iter().enumerate().with_min_len(TASK_ROWS).map(list_nearest).collect()
    }

    /// Draws batches of neighbors for each vertex from its outgoing and incoming edges, by systematic sampling
    /// in proportion to weight. An epoch then costs the same for a hub as for any other vertex.
    pub fn sample_edges(
        self,
        vertex_count: usize,
        control: &Control,
    ) -> Result<Vec<Vec<[u32; BATCH_EDGES]>>> {
        control.begin_stage("graph", vertex_count)?;
        let incoming = Csr::group_by_index(vertex_count, || {
            (0..vertex_count).take_while(|_| !control.is_cancelled()).flat_map(|vertex| {
                let reverse_edge = move |edge: &WeightedEdge| {
                    (edge.vertex as usize, WeightedEdge { vertex: vertex as u32, ..*edge })
                };
                self.get_list(vertex).iter().map(reverse_edge)
            })
        });
        control.check_cancelled()?;
        let mut batches: [Vec<_>; BATCH_COUNT] =
            std::array::from_fn(|_| vec![[0; BATCH_EDGES]; vertex_count]);
        // Consecutive epochs read the batches that are furthest apart in the sample.
        let [first, third, second, fourth] = &mut batches;
        let outputs = (first, second, third, fourth).into_par_iter().enumerate().with_min_len(TASK_ROWS / 32);
        outputs.try_for_each(|(vertex, (first, second, third, fourth))| {
            let sample = sample_systematically(vertex as u32, [self.get_list(vertex), &incoming[vertex]]);
            for (index, vertices) in sample.as_chunks::<BATCH_COUNT>().0.iter().enumerate() {
                [first[index], second[index], third[index], fourth[index]] = *vertices;
            }
            if vertex.is_multiple_of(TASK_ROWS) { control.advance(TASK_ROWS) } else { Ok(()) }
        })?;
        Ok(batches.into())
    }
}

/// Returns the vertices at equal steps of the cumulative weight of `lists`, or `own_vertex` without any weight.
fn sample_systematically(own_vertex: u32, lists: [&[WeightedEdge]; 2]) -> [u32; BATCH_COUNT * BATCH_EDGES] {
    const SAMPLE_COUNT: usize = BATCH_COUNT * BATCH_EDGES;
    let iter_edges = || lists.into_iter().flatten();
    let samples_per_weight =
        SAMPLE_COUNT as f64 / iter_edges().map(|edge| f64::from(edge.weight)).sum::<f64>();
    // Each edge is written at its first sample, where a later edge overwrites it if it has no sample.
    let (mut sample, mut cumulative_weight) = ([u32::MAX; SAMPLE_COUNT + 1], 0.0);
    iter_edges().filter(|edge| edge.weight > 0.0).for_each(|edge| {
        sample[((cumulative_weight * samples_per_weight + 0.5) as usize).min(SAMPLE_COUNT)] = edge.vertex;
        cumulative_weight += f64::from(edge.weight);
    });
    let mut previous = own_vertex;
    std::array::from_fn(|index| {
        previous = if sample[index] == u32::MAX { previous } else { sample[index] };
        previous
    })
}
