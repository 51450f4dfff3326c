//! The nearest edges of queries that are given as distances to the fitted rows.

use crate::hdbscan::model::{Model, NearestEdge};
use crate::hdbscan::reference_set::ReferenceSet;
use crate::hierarchy::NONE;
use crate::mst::SpanningTree;
use crate::neighbors::{CoreCriterion, SlotDistance};

/// Finds the edge of minimum mutual reachability to `neighbors`, and may reorder them.
pub(super) fn find_nearest_edge(model: &Model, neighbors: &mut [SlotDistance]) -> NearestEdge {
    let get_core_distance = |slot: u32| model.spanning_tree.slot_core_distances[slot as usize];
    let criterion = CoreCriterion { min_samples: model.min_samples, weights: model.weights.as_deref() };
    // A query at distance 0 from a fitted row takes that row's core distance. Its own distances may differ
    // by rounding, or lack edges that were stored in one direction, and that must not break a tie.
    let duplicates = neighbors.iter().filter(|entry| entry.0 == 0.0).map(|entry| get_core_distance(entry.1));
    let core_distance =
        duplicates.reduce(f64::min).unwrap_or_else(|| criterion.select_kth_distance(neighbors));
    find_min_edge(model, neighbors, |(distance, slot)| {
        (distance / model.alpha).max(core_distance).max(get_core_distance(slot))
    })
}

/// Finds the nearest of `neighbors` that is in `references`.
pub(super) fn find_nearest_reference(
    model: &Model,
    references: &ReferenceSet,
    neighbors: &[SlotDistance],
) -> NearestEdge {
    find_min_edge(
        model,
        neighbors,
        |(distance, slot)| if references.contains(slot) { distance } else { f64::INFINITY },
    )
}

/// Finds the finite edge of minimum weight. There are no coordinates, so ties are broken by distance, then
/// by core distance, and then by row id.
fn find_min_edge(
    model: &Model,
    neighbors: &[SlotDistance],
    compute_weight: impl Fn(SlotDistance) -> f64,
) -> NearestEdge {
    let SpanningTree { slot_core_distances: core_distances, permutation: slot_rows, .. } =
        &model.spanning_tree;
    let mut best = (f64::MAX, 0.0, 0.0, NONE);
    for &(distance, slot) in neighbors {
        let candidate = (
            compute_weight((distance, slot)),
            distance,
            core_distances[slot as usize],
            slot_rows[slot as usize],
        );
        if candidate < best {
            best = candidate;
        }
    }
    if best.3 == NONE { NearestEdge::NONE } else { NearestEdge { row: best.3, weight: best.0 } }
}
