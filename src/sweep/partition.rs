//! The labels of one cell, and their similarity to those of another.

use super::score::{DEPTH_SCALE, compute_diversity, compute_weighted_depth};
use crate::hdbscan::Clustering;
use crate::hierarchy::FlatClustering;
use crate::util::sum::sum_unordered;

/// A cluster of this mass counts half. Sampling noise produces clusters of about this mass or less.
/// Tuned with `benches/compare/tuning.py choice`, like the exponents of the contrast.
const NOISE_MASS: f64 = 10.0;
/// A larger exponent splits a dominant cluster, and a smaller one merges adjacent clusters.
const DIVERSITY_EXPONENT: f64 = 0.75;

/// A number of rows, and their total weight. Sample weights are quantized, so the total is exact.
#[derive(Clone, Copy, Default)]
struct Size {
    row_count: u64,
    weight: f64,
}

impl Size {
    fn add(&mut self, other: Self) {
        *self = Self { row_count: self.row_count + other.row_count, weight: self.weight + other.weight };
    }
}

/// A partition of the slots into classes, with noise as class 0.
pub(super) struct Partition {
    classes: Vec<u32>,
    sizes: Vec<Size>,
    /// How far the clusters persist, from 0 to 1. See [`Grid::quality`](crate::Grid::quality).
    pub contrast: f64,
}

/// The similarity of two partitions. Every value is 0 if either has no clusters.
pub(super) struct Similarity {
    /// The adjusted Rand index of the rows, with noise as one class.
    pub rand_index: f64,
    /// For each partition: the mean over its clusters of the largest Jaccard index with a cluster of the other.
    pub jaccard_indices: [f64; 2],
}

impl Partition {
    /// Labels the slots by `flat_clustering`, which is a selection from the tree of `clustering`.
    pub fn new(clustering: &Clustering, flat_clustering: &FlatClustering) -> Self {
        let (tree, model) = (&clustering.cluster_tree, &clustering.model);
        let class_count = flat_clustering.clusters.len() + 1;
        let (mut sizes, mut depth_sums) = (vec![Size::default(); class_count], vec![0_u128; class_count]);
        let classify_slot = |(slot, &row): (usize, &u32)| {
            let exit = tree.get_exit(row as usize);
            let weight = model.weights.as_ref().map_or(1.0, |weights| weights[slot]);
            let class = flat_clustering.get_label(exit).map_or(0, |label| label as usize + 1);
            sizes[class].add(Size { row_count: 1, weight });
            if class > 0 {
                let cluster = &tree.clusters[flat_clustering.clusters[class - 1] as usize];
                let ratio = cluster.birth / exit.score_lambda.min(cluster.death);
                depth_sums[class] += compute_weighted_depth((ratio * ratio) * (ratio * ratio), weight);
            }
            class as u32
        };
        let classes = model.spanning_tree.permutation.iter().enumerate().map(classify_slot).collect();

        let masses = depth_sums[1..].iter().map(|&sum| sum as f64 / DEPTH_SCALE);
        let mut discounted_masses: Vec<f64> = masses.map(|mass| mass * mass / (mass + NOISE_MASS)).collect();
        let total_weight = sizes.iter().map(|size| size.weight).sum::<f64>().max(f64::MIN_POSITIVE);
        let diversity = compute_diversity(tree, flat_clustering);
        let contrast =
            sum_unordered(&mut discounted_masses) / total_weight * libm::pow(diversity, DIVERSITY_EXPONENT);
        Self { classes, sizes, contrast }
    }

    /// Compares two partitions of the same slots, which have the sample `weights`.
    pub fn compare(&self, other: &Self, weights: Option<&[f64]>) -> Similarity {
        if self.sizes.len() == 1 || other.sizes.len() == 1 {
            return Similarity { rand_index: 0.0, jaccard_indices: [0.0; 2] };
        }
        let intersections = self.list_intersections(other, weights);
        let mut best_indices = [vec![0.0; self.sizes.len()], vec![0.0; other.sizes.len()]];
        for &(classes, size) in &intersections {
            let union_weight = self.sizes[classes[0]].weight + (other.sizes[classes[1]].weight - size.weight);
            for (indices, class) in best_indices.iter_mut().zip(classes) {
                indices[class] = f64::max(indices[class], size.weight / union_weight);
            }
        }
        Similarity {
            rand_index: compute_adjusted_rand_index([self, other], &intersections),
            jaccard_indices: best_indices
                .map(|mut indices| sum_unordered(&mut indices) / (indices.len() - 1) as f64),
        }
    }

    /// Lists each pair of classes other than noise that share rows, with the size of their intersection.
    fn list_intersections(&self, other: &Self, weights: Option<&[f64]>) -> Vec<([usize; 2], Size)> {
        // The successive slots of a class are mostly in one class of `other`, so run-length encoding each
        // class separately leaves little to sort.
        let (mut runs, mut open_runs) = (Vec::new(), vec![(0, Size::default()); self.sizes.len()]);
        for (slot, (&class, &other_class)) in self.classes.iter().zip(&other.classes).enumerate() {
            // Rows that are noise in either partition accumulate in the unused run 0, which avoids a branch.
            let mask = usize::from((class > 0) & (other_class > 0));
            let (class, other_class) = (class as usize * mask, other_class as usize * mask);
            let run = &mut open_runs[class];
            if run.0 != other_class {
                runs.push(([class, run.0], std::mem::take(&mut run.1)));
                run.0 = other_class;
            }
            run.1.add(Size { row_count: 1, weight: weights.map_or(1.0, |weights| weights[slot]) });
        }
        runs.extend(open_runs.into_iter().enumerate().map(|(class, run)| ([class, run.0], run.1)));
        runs.retain(|run| run.0[1] > 0);
        runs.sort_unstable_by_key(|run| run.0);
        runs.dedup_by(|next, previous| {
            previous.1.add(if next.0 == previous.0 { next.1 } else { Size::default() });
            next.0 == previous.0
        });
        runs
    }
}

/// Computes the adjusted Rand index (Hubert and Arabie 1985) from exact integer pair counts.
fn compute_adjusted_rand_index(partitions: [&Partition; 2], intersections: &[([usize; 2], Size)]) -> f64 {
    let count_pairs = |size: &u64| size * size.saturating_sub(1) / 2;
    let mut counts =
        partitions.map(|partition| partition.sizes.iter().map(|size| size.row_count).collect::<Vec<_>>());
    let [pairs_in_a, pairs_in_b] = [0, 1].map(|side| counts[side].iter().map(count_pairs).sum::<u64>());
    // Removing the intersections leaves each cluster's rows that are noise in the other partition.
    let mut pairs_in_both = 0;
    for (classes, size) in intersections {
        pairs_in_both += count_pairs(&size.row_count);
        (0..2).for_each(|side| counts[side][classes[side]] -= size.row_count);
    }
    counts[0][0] -= counts[1][1..].iter().sum::<u64>();
    pairs_in_both += counts[0].iter().chain(&counts[1][1..]).map(count_pairs).sum::<u64>();
    if pairs_in_both == pairs_in_a.max(pairs_in_b) {
        return 1.0;
    }
    let all_pairs = count_pairs(&(partitions[0].classes.len() as u64));
    let expected_pairs = pairs_in_a as f64 * pairs_in_b as f64 / all_pairs as f64;
    (pairs_in_both as f64 - expected_pairs)
        / (f64::midpoint(pairs_in_a as f64, pairs_in_b as f64) - expected_pairs)
}
