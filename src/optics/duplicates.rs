//! Groups of identical rows, which the candidate graph stores once.

use std::collections::HashMap;

use super::context::OpticsContext;
use crate::kernel::Float;
use crate::mst::{Edge, MergeTree};

/// Returns, for each slot of core distance 0, the identical row with the lowest row index, and for any
/// other slot the slot itself. Identical rows have the same distance to every row, so the representative
/// is processed first. The others need one incoming edge, from it, and no outgoing edges.
pub(super) fn find_representatives<T: Float>(
    OpticsContext { index, conversion, .. }: OpticsContext<T>,
    tree: &MergeTree,
    mst_edges: &[Edge],
) -> Vec<u32> {
    // If small distances are rounded to 0, rows at distance 0 can differ in their distances to other
    // rows. A component at weight 0 is then divided by the rows' values.
    let mut groups_by_bits = HashMap::new();
    let mut find_group = |slot: u32| {
        // Under some metrics of counts, distinct rows are at distance 0 too.
        if let Some(inverted) = index.as_inverted() {
            return *groups_by_bits
                .entry(vec![inverted.coordinate_ranks[slot as usize].into()])
                .or_insert(slot);
        }
        let root = tree.find_root(slot, 0.0);
        if conversion.min_nonzero_rdist == 0.0 || index.gather_rows(&[slot]) == index.gather_rows(&[root]) {
            return root;
        }
        let bits: Vec<u64> =
            index.gather_rows(&[slot]).iter().map(|value| value.to_f64().to_bits()).collect();
        *groups_by_bits.entry(bits).or_insert(slot)
    };
    let slots = mst_edges.iter().take_while(|edge| edge.weight == 0.0).flat_map(|edge| [edge.a, edge.b]);
    // A group is identified by one of its slots, whose entry accumulates the representative.
    let memberships: Vec<(u32, u32)> = slots.map(|slot| (slot, find_group(slot))).collect();
    let mut representatives: Vec<u32> = (0..index.len() as u32).collect();
    for &(slot, group) in &memberships {
        let lowest = &mut representatives[group as usize];
        *lowest = std::cmp::min_by_key(*lowest, slot, |&slot| index.permutation[slot as usize]);
    }
    for (slot, group) in memberships {
        representatives[slot as usize] = representatives[group as usize];
    }
    representatives
}
