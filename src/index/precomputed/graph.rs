//! An index over a sparse graph of distances.

use std::iter::once;

use rayon::prelude::*;

use super::violations::Violations;
use crate::index::handler::ResultHandler;
use crate::input::Graph;
use crate::kernel::{Block, Float, LANES, Vector16, with_simd};
use crate::util::control::Control;
use crate::util::csr::Csr;
use crate::util::error::{Result, check_parameter};

/// A symmetric graph in which every slot also has a self-loop of distance 0.
pub(crate) struct DistanceGraph<T> {
    /// The `(neighbor slot, distance)` pairs of each slot, in ascending order of the neighbor.
    adjacency: Csr<(u32, T)>,
}

impl<T: Float> DistanceGraph<T> {
    /// Validates and symmetrizes the subgraph induced by the input rows in `permutation`.
    pub fn new(graph: Graph, permutation: &[u32], control: &Control) -> Result<Self> {
        let shape = format!("{} by {}", graph.rows(), graph.column_count);
        check_parameter(graph.rows() == graph.column_count, "a graph to cluster", "square", shape)?;
        control.begin_stage("checking distances", permutation.len())?;
        let mut row_slots = vec![None; graph.rows()];
        (0..).zip(permutation).for_each(|(slot, &row)| row_slots[row as usize] = Some(slot));
        let iter_edges = |row: u32| {
            graph
                .iter_entries(row as usize)
                .filter_map(|(column, distance)| Some((row_slots[column as usize]?, distance)))
        };
        // Cancellation truncates the entries. The incomplete lists are discarded by the check that follows.
        let mut adjacency = Csr::group_by_index(permutation.len(), || {
            (0..).zip(permutation).take_while(|_| !control.is_cancelled()).flat_map(
                |(slot, &row): (u32, _)| {
                    once((slot as usize, (slot, T::ZERO))).chain(iter_edges(row).flat_map(
                        move |(neighbor, distance)| {
                            let distance =
                                T::from_f64(if neighbor != slot && distance > 0.0 { distance } else { 0.0 });
                            [(slot as usize, (neighbor, distance)), (neighbor as usize, (slot, distance))]
                        },
                    ))
                },
            )
        });
        control.check_cancelled()?;

        let mut degrees = vec![0; permutation.len()];
        let lists = adjacency.split_lists_mut().into_par_iter().zip(&mut degrees).zip(permutation);
        let row_violations = lists.map(|((edges, degree), &row)| {
            let mut violations = Violations::default();
            let mut record_edge = |neighbor: u32, distance, transposed| {
                violations.record_entry(
                    row as usize,
                    permutation[neighbor as usize] as usize,
                    distance,
                    transposed,
                )
            };
            iter_edges(row).for_each(|(neighbor, distance)| record_edge(neighbor, distance, distance));
            *degree = merge_duplicate_edges(edges, record_edge);
            control.advance(1).map(|()| violations)
        });
        row_violations.try_reduce(Violations::default, |a, b| Ok(a.merge(b)))?.validate(graph.distances)?;
        adjacency.truncate_lists(&degrees);
        Ok(Self { adjacency })
    }

    /// The `(neighbor slot, distance)` pairs of `slot`, in ascending order of the neighbor.
    pub fn edges(&self, slot: u32) -> &[(u32, T)] {
        &self.adjacency[slot as usize]
    }

    /// Reports the edges of each query, one leaf of neighbors at a time.
    pub fn search(&self, query_slots: &[u32], handler: &mut impl ResultHandler<T>) {
        with_simd!(simd => for (lane, &slot) in query_slots.iter().enumerate() {
            for edges in self.edges(slot).chunk_by(|a, b| a.0 as usize / LANES == b.0 as usize / LANES) {
                let mut distances = Block::splat(T::INFINITY);
                for &(neighbor, distance) in edges {
                    distances[neighbor as usize % LANES] = distance;
                }
                handler.filter_and_add(simd, lane, edges[0].0 as usize / LANES, Vector16::load(simd, &distances));
            }
        })
    }
}

/// Sorts the non-empty `edges` by neighbor, moves the longest edge to each neighbor to the front, and returns
/// their count. Calls `record_duplicate(neighbor, max_distance, min_distance)` for each merge.
fn merge_duplicate_edges<T: Float>(
    edges: &mut [(u32, T)],
    mut record_duplicate: impl FnMut(u32, f64, f64),
) -> usize {
    edges.sort_unstable_by_key(|edge| edge.0);
    let mut unique_count = 1;
    for position in 1..edges.len() {
        let ((neighbor, distance), previous) = (edges[position], &mut edges[unique_count - 1]);
        if neighbor == previous.0 {
            record_duplicate(
                neighbor,
                distance.max_of(previous.1).into(),
                distance.min_of(previous.1).into(),
            );
            previous.1 = distance.max_of(previous.1);
        } else {
            edges[unique_count] = (neighbor, distance);
            unique_count += 1;
        }
    }
    unique_count
}
