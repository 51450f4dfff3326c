//! Builds the condensed tree from sorted edges: each row's exit, and each cluster's lambdas and stability.

use std::borrow::Cow;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use rayon::prelude::*;

use super::dendrogram::{ClusterNode, PREFETCH_DISTANCE, PrunedDendrogram, SegmentClusters};
use super::input::HierarchyInput;
use super::tree::{Cluster, ClusterTree, NONE};
use crate::kernel::prefetch;
use crate::mst::Edge;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// Below this distance, a lambda times a total weight could overflow.
const MIN_UNSCALED_DISTANCE: f64 = 1e-250;
/// Lambdas are then scaled by 2 to this power, which keeps even that of the smallest subnormal below 1e250.
const LAMBDA_SCALE_EXPONENT: i32 = -256;
/// The number of joins whose clusters are looked up together, so that their cache misses overlap.
const JOIN_BATCH_SIZE: usize = 4 * PREFETCH_DISTANCE;

/// Builds the tree of all clusters that weigh at least `min_cluster_size`.
pub(crate) fn condense_tree(
    input: HierarchyInput,
    min_cluster_size: usize,
    control: &Control,
) -> Result<ClusterTree> {
    let total_weight = input.weights.map_or(input.vertex_count() as f64, |weights| weights.iter().sum());
    // The root exists even if it is too small to be selected.
    let min_size = total_weight.min(min_cluster_size as f64);
    let edges = add_self_loops(input, min_size);
    let min_distance =
        edges.get(edges.partition_point(|edge| edge.weight == 0.0)).map_or(1.0, |edge| edge.weight);
    let lambda_scale =
        if min_distance < MIN_UNSCALED_DISTANCE { libm::scalbn(1.0, LAMBDA_SCALE_EXPONENT) } else { 1.0 };

    let dendrogram = PrunedDendrogram::new(HierarchyInput { edges: &edges, ..input }, min_size, control)?;
    let (nodes, segment_clusters) = dendrogram.collapse_ties();
    let compute_clusters =
        || compute_stabilities(&nodes, &segment_clusters, &edges, &dendrogram, lambda_scale, control);
    let compute_exits = || compute_row_exits(input, &segment_clusters, &dendrogram, control);
    let (clusters, exits) = if edges.len() > TASK_ROWS {
        rayon::join(compute_clusters, compute_exits)
    } else {
        (compute_clusters(), compute_exits())
    };
    let (mut clusters, (row_parents, row_distances)) = (clusters?, exits?);

    // The extra entry receives the rows without a cluster, which avoids a branch.
    let mut min_rows = vec![NONE; clusters.len() + 1];
    for (row, &cluster) in row_parents.iter().enumerate().rev() {
        min_rows[clusters.len().min(cluster as usize)] = row as u32;
    }
    clusters.iter_mut().zip(min_rows).for_each(|(cluster, row)| cluster.min_row = row);
    let row_lambdas = Vec::new();
    let mut tree =
        ClusterTree { clusters, row_parents, row_distances, row_lambdas, lambda_scale, min_cluster_size };
    tree.aggregate_subtrees();
    Ok(tree)
}

/// Adds a self-loop at the core distance of each vertex that is large enough to be a cluster alone.
/// Repeated copies of its row would be connected at that distance.
fn add_self_loops(input: HierarchyInput<'_>, min_size: f64) -> Cow<'_, [Edge]> {
    let mut edges = Cow::from(input.edges);
    if input.weights.is_some() || input.vertex_count() == 1 {
        let large_vertices = (0..input.vertex_count()).filter(|&vertex| input.get_weight(vertex) >= min_size);
        edges.to_mut().extend(large_vertices.map(|vertex| Edge {
            a: vertex as u32,
            b: vertex as u32,
            weight: input.core_distances[vertex],
        }));
        edges.to_mut().sort_by_key(|edge| edge.weight.to_bits());
    }
    edges
}

/// Computes each input row's deepest cluster and the distance at which the row leaves it.
/// It reads vertices sequentially and scatters to rows, because a store that misses the cache does not stall.
fn compute_row_exits(
    input: HierarchyInput,
    segment_clusters: &SegmentClusters,
    dendrogram: &PrunedDendrogram,
    control: &Control,
) -> Result<(Vec<u32>, Vec<f64>)> {
    let all_rows = (0..input.row_count).into_par_iter().with_min_len(2 * TASK_ROWS);
    let parents: Vec<AtomicU32> = all_rows.clone().map(|_| NONE.into()).collect();
    let distances: Vec<AtomicU64> = all_rows.map(|_| f64::INFINITY.to_bits().into()).collect();
    input.vertex_rows.par_chunks(TASK_ROWS).enumerate().try_for_each(|(chunk, rows)| {
        for (offset, &row) in rows.iter().enumerate() {
            if let Some(&upcoming_row) = rows.get(offset + PREFETCH_DISTANCE) {
                prefetch(&parents[upcoming_row as usize]);
                prefetch(&distances[upcoming_row as usize]);
            }
            let (segment, distance) = dendrogram.find_first_segment(chunk * TASK_ROWS + offset);
            parents[row as usize].store(segment_clusters.get_cluster(segment, distance), Relaxed);
            distances[row as usize].store(distance.to_bits(), Relaxed);
        }
        control.check_cancelled()
    })?;
    let distances = distances.into_iter().map(|bits| f64::from_bits(bits.into_inner()));
    Ok((parents.into_iter().map(AtomicU32::into_inner).collect(), distances.collect()))
}

/// Sums the weight that leaves one cluster, in descending order of distance. All the weight at one distance
/// is a single term of the stability, so rounding does not depend on the order of tied edges.
#[derive(Clone, Copy)]
struct StabilityAccumulator {
    cluster: Cluster,
    /// The distance of the current term.
    distance: f64,
    /// The weight of the current term.
    pending_weight: f64,
}

impl StabilityAccumulator {
    /// Records that `weight` leaves the cluster at `distance`.
    #[inline]
    fn add_exit(&mut self, distance: f64, weight: f64, lambda_scale: f64) {
        if distance != self.distance {
            self.flush_term();
            self.distance = distance;
            self.cluster.death = if distance > 0.0 {
                lambda_scale / distance
            } else {
                self.compute_duplicate_lambda(lambda_scale)
            };
        }
        self.pending_weight += weight;
    }

    /// Returns the lambda at which duplicates leave: the cluster's last finite lambda. A cluster of only
    /// duplicates has none, and ends at twice its birth, or at lambda 1 if its birth is 0.
    #[cold]
    fn compute_duplicate_lambda(&self, lambda_scale: f64) -> f64 {
        let candidates = [self.cluster.death, 2.0 * self.cluster.birth];
        candidates.into_iter().find(|&lambda| lambda > 0.0).unwrap_or(lambda_scale)
    }

    #[inline]
    fn flush_term(&mut self) {
        let weight = std::mem::take(&mut self.pending_weight);
        self.cluster.stability += weight * (self.cluster.death - self.cluster.birth);
        self.cluster.size += weight;
    }

    /// Adds the last term, and sets `peak_lambda` to `death`. If the last rows are duplicates, whose lambda
    /// would be infinite, it is multiplied by the cluster's weight over that of its other rows, so that the
    /// duplicates rank above them.
    fn finish_cluster(&mut self) {
        let earlier_exit_weight = self.cluster.size;
        self.flush_term();
        let has_duplicate_peak = self.distance == 0.0 && earlier_exit_weight > 0.0;
        let factor = if has_duplicate_peak { self.cluster.size / earlier_exit_weight } else { 1.0 };
        self.cluster.peak_lambda = self.cluster.death * factor;
    }
}

/// Computes each cluster's birth, death, peak lambda, size and stability.
fn compute_stabilities(
    nodes: &[ClusterNode],
    segment_clusters: &SegmentClusters,
    edges: &[Edge],
    dendrogram: &PrunedDendrogram,
    lambda_scale: f64,
    control: &Control,
) -> Result<Vec<Cluster>> {
    let make_accumulator = |node: &ClusterNode| {
        let birth =
            nodes.get(node.parent as usize).map_or(0.0, |parent| lambda_scale / parent.death_distance);
        let cluster = Cluster { parent: node.parent, birth, ..Cluster::default() };
        StabilityAccumulator { cluster, distance: f64::NAN, pending_weight: 0.0 }
    };
    let mut accumulators: Vec<_> = nodes.iter().map(make_accumulator).collect();
    for joins in dendrogram.joins.rchunks(JOIN_BATCH_SIZE) {
        let mut exits = [(0, 0.0); JOIN_BATCH_SIZE];
        for (exit, join) in exits.iter_mut().zip(joins.iter().rev()) {
            let distance = edges[join.edge as usize].weight;
            *exit = (segment_clusters.get_cluster(join.segment, distance) as usize, distance);
            prefetch(&accumulators[exit.0].cluster.death);
            prefetch(&accumulators[exit.0].pending_weight);
        }
        for (&(cluster, distance), join) in exits.iter().zip(joins.iter().rev()) {
            accumulators[cluster].add_exit(distance, join.size, lambda_scale);
        }
        control.check_cancelled()?;
    }
    // Children are finished first, and their weight leaves the parent at its death.
    for (id, node) in nodes.iter().enumerate().rev() {
        accumulators[id].finish_cluster();
        if let Some(parent) = nodes.get(node.parent as usize) {
            let size = accumulators[id].cluster.size;
            accumulators[node.parent as usize].add_exit(parent.death_distance, size, lambda_scale);
        }
    }
    Ok(accumulators.into_iter().map(|accumulator| accumulator.cluster).collect())
}
