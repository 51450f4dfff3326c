//! Assigns each border row to the component of its nearest core row.

use super::components::NO_COMPONENT;
use super::core_rows::LeafCoreStatus;
use crate::index::{Index, RangeQuery, RangeSearch, Ranks};
use crate::kernel::{Float, LANES, iter_lanes};
use crate::metric::DistanceConversion;
use crate::util::control::Control;
use crate::util::error::Result;

/// Writes to `components` the component of each non-core row that has a core row at an rdist below
/// `threshold`.
pub(super) fn assign_border_rows<T: Float>(
    index: &Index<T>,
    statuses: &[LeafCoreStatus],
    components: &mut [[u32; LANES]],
    conversion: DistanceConversion,
    threshold: T,
    control: &Control,
) -> Result<()> {
    let get_candidate_mask = |status: &LeafCoreStatus| status.has_neighbor_mask & !status.core_mask;
    if statuses.iter().all(|status| get_candidate_mask(status) == 0) {
        return Ok(());
    }
    control.begin_stage("border rows", index.leaf_count())?;
    let components = components.as_flattened_mut();
    let core_ranks = Ranks::new(index, |slot| (components[slot] != NO_COMPONENT).then_some(0));
    let assignments = index.par_search(None, &mut vec![(); index.leaf_count()], control, |searcher, _| {
        let candidates = searcher.leaves.clone().flat_map(|leaf| {
            iter_lanes(get_candidate_mask(&statuses[leaf])).map(move |lane| (leaf * LANES + lane) as u32)
        });
        let queries: Vec<_> =
            candidates.map(|slot| RangeQuery { slot, threshold, window: Ranks::ALL }).collect();
        let (mut range_search, mut assignments) = (RangeSearch::new(usize::MAX), Vec::new());
        for batch in queries.chunks(LANES) {
            for (query, hits) in batch.iter().zip(range_search.run_queries(searcher, &core_ranks, batch)) {
                let Some(&(mut core_slot, _)) = hits.first() else { continue };
                // Distances matter only if the hits are in different components.
                if hits.iter().any(|hit| components[hit.0 as usize] != components[core_slot as usize]) {
                    core_slot = find_nearest_hit(index, hits, conversion);
                }
                assignments.push((query.slot, components[core_slot as usize]));
            }
        }
        assignments
    })?;
    assignments.into_iter().flatten().for_each(|(slot, component)| components[slot as usize] = component);
    Ok(())
}

/// Returns the nearest slot of `hits`, which must not be empty. Equal distances are ordered by the rows'
/// coordinates, and then by input row, which is all that precomputed distances have.
fn find_nearest_hit<T: Float>(index: &Index<T>, hits: &[(u32, T)], conversion: DistanceConversion) -> u32 {
    let (mut nearest, mut min_distance) = (hits[0].0, f64::INFINITY);
    for &(slot, rdist) in hits {
        let distance = conversion.rdist_to_dist(rdist);
        let is_tie = distance == min_distance;
        if distance < min_distance || is_tie && index.compare_rows(slot, nearest).is_lt() {
            (nearest, min_distance) = (slot, distance);
        }
    }
    nearest
}
