//! The last stage of DBSCAN: components indexed by slot become labels indexed by input row.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use rayon::prelude::*;

use super::core_rows::LeafCoreStatus;
use crate::kernel::{LANES, iter_lanes};
use crate::metric::Omitted;
use crate::util::parallel::TASK_ROWS;

/// The label and the core flag of each input row.
pub(super) struct PackedLabels {
    /// Each entry is `(label + 1) << 1 | is_core`.
    entries: Vec<u32>,
    pub cluster_count: usize,
}

impl PackedLabels {
    pub fn row_count(&self) -> usize {
        self.entries.len()
    }

    pub fn is_core(&self, row: u32) -> bool {
        self.entries[row as usize] & 1 == 1
    }

    pub fn unpack_labels(&self, omitted: &Omitted) -> Vec<i64> {
        let entries = self.entries.par_iter().with_min_len(TASK_ROWS);
        let mut labels: Vec<i64> = entries.map(|entry| i64::from(entry >> 1) - 1).collect();
        omitted.mark_labels(&mut labels);
        labels
    }

    pub fn unpack_core_mask(&self) -> Vec<bool> {
        self.entries.par_iter().with_min_len(TASK_ROWS).map(|entry| entry & 1 == 1).collect()
    }

    /// Relabels the clusters that weigh less than `min_size` as noise. The others keep their order.
    /// `weights` is indexed by slot, like `permutation`.
    pub fn remove_small_clusters(&mut self, min_size: usize, permutation: &[u32], weights: Option<&[f64]>) {
        // Both tables are indexed by the label plus 1.
        let mut sizes = vec![0.0; self.cluster_count + 1];
        match weights {
            None => self.entries.iter().for_each(|entry| sizes[*entry as usize >> 1] += 1.0),
            Some(weights) => (permutation.iter().zip(weights))
                .for_each(|(&row, weight)| sizes[self.entries[row as usize] as usize >> 1] += weight),
        }
        let (mut new_entries, mut kept_count) = (vec![0_u32; sizes.len()], 0);
        for index in (1..sizes.len()).filter(|&index| sizes[index] >= min_size as f64) {
            kept_count += 1;
            new_entries[index] = kept_count << 1;
        }
        self.cluster_count = kept_count as usize;
        let entries = self.entries.par_iter_mut().with_min_len(TASK_ROWS);
        entries.for_each(|entry| *entry = new_entries[*entry as usize >> 1] | *entry & 1);
    }
}

/// Numbers the components in order of their lowest core rows, and scatters the labels to the input rows.
/// `permutation` is the input row in each slot. Rows without a slot are labeled -1.
pub(super) fn assign_labels(
    permutation: &[u32],
    row_count: usize,
    statuses: &[LeafCoreStatus],
    components: &[[u32; LANES]],
) -> PackedLabels {
    // Indexed by component. Each entry holds the lowest core row until the sort, and the label after it.
    let component_labels: Vec<AtomicU32> =
        permutation.par_iter().with_min_len(TASK_ROWS).map(|_| AtomicU32::new(u32::MAX)).collect();
    let mut roots: Vec<u32> = (permutation.par_chunks(LANES).zip(components).zip(statuses))
        .with_min_len(TASK_ROWS / LANES)
        .fold(Vec::new, |mut roots, ((rows, components), status)| {
            for lane in iter_lanes(status.core_mask) {
                let min_row = &component_labels[components[lane] as usize];
                // Exactly one thread replaces the initial value, so each component is listed once.
                if rows[lane] < min_row.load(Relaxed) && min_row.fetch_min(rows[lane], Relaxed) == u32::MAX {
                    roots.push(components[lane]);
                }
            }
            roots
        })
        .flatten_iter()
        .collect();
    roots.sort_by_cached_key(|&root| component_labels[root as usize].load(Relaxed));
    (0..).zip(&roots).for_each(|(label, &root)| component_labels[root as usize].store(label, Relaxed));

    // One thread scatters faster than two that share cache lines.
    let mut packed = vec![0_u32; row_count];
    for ((rows, components), status) in permutation.chunks(LANES).zip(components).zip(statuses) {
        for (lane, (&row, &component)) in rows.iter().zip(components).enumerate() {
            let label = component_labels.get(component as usize).map_or(0, |label| label.load(Relaxed) + 1);
            packed[row as usize] = label << 1 | u32::from(status.dense_mask >> lane & 1);
        }
    }
    PackedLabels { entries: packed, cluster_count: roots.len() }
}
