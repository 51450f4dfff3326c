//! The single-linkage dendrogram, restricted to components of at least the minimum cluster size.
//!
//! One pass over the sorted edges builds it, merging tied edges one at a time.
//! [`PrunedDendrogram::collapse_ties`] then removes the nodes that exist only because of that order.

use std::hint::select_unpredictable;

use rayon::prelude::*;

use super::input::HierarchyInput;
use super::tree::NONE;
use crate::kernel::{par_fill, prefetch};
use crate::mst::Edge;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// The prefetch distance in loop iterations. The passes are bound by memory latency: a shorter distance
/// hides less of it, and a longer one risks eviction before use.
pub(super) const PREFETCH_DISTANCE: usize = 16;

/// A vertex in the union-find forest of small components. A root stays a root once it has joined a segment.
#[derive(Clone, Copy)]
struct DendrogramVertex {
    parent: u32,
    /// The segment that this root has joined, or [`NONE`].
    segment: u32,
    /// The component's weight until it joins a segment, and afterwards the distance at which it joined.
    size_or_distance: f64,
}

/// A large component, from the distance at which it forms until it merges with another large component.
#[derive(Clone, Copy)]
struct Segment {
    start_distance: f64,
    parent: u32,
    /// The `start_distance` of `parent`. It is NaN for the last segment, so that no distance equals it.
    end_distance: f64,
}

/// Records that `edge` added small components of total weight `size` to `segment`.
#[derive(Clone, Copy, Default)]
pub(super) struct SegmentJoin {
    pub edge: u32,
    pub segment: u32,
    pub size: f64,
}

/// The position of a cluster in the hierarchy, before its statistics are computed.
pub(super) struct ClusterNode {
    pub parent: u32,
    /// The distance at which the cluster splits or loses its last rows.
    pub death_distance: f64,
}

pub(super) struct PrunedDendrogram {
    vertices: Vec<DendrogramVertex>,
    segments: Vec<Segment>,
    /// A union-find forest over the segments: each entry is the segment itself or one of its ancestors.
    segment_ancestors: Vec<u32>,
    /// In the order of their edges.
    pub joins: Vec<SegmentJoin>,
}

impl PrunedDendrogram {
    /// Merges along `input.edges`. A vertex that weighs at least `min_size` must have a self-loop at its
    /// core distance.
    pub fn new(input: HierarchyInput, min_size: f64, control: &Control) -> Result<Self> {
        let edges = input.edges;
        let make_singleton = |vertex| DendrogramVertex {
            parent: vertex as u32,
            segment: NONE,
            size_or_distance: input.get_weight(vertex),
        };
        // Initializing in parallel distributes the page faults, which would be a third of the serial pass.
        let vertex_ids = (0..input.vertex_count()).into_par_iter().with_min_len(TASK_ROWS);
        let vertices = vertex_ids.map(make_singleton).collect();
        let (joins, mut join_count) = (par_fill(SegmentJoin::default(), edges.len()), 0);
        let mut dendrogram = Self { vertices, segments: Vec::new(), segment_ancestors: Vec::new(), joins };
        for (index, &edge) in edges.iter().enumerate() {
            if let Some(upcoming) = edges.get(index + 2 * PREFETCH_DISTANCE) {
                // This vertex was prefetched earlier, so its parent can be read without a stall.
                let prefetch_parent = dendrogram.vertices[edges[index + PREFETCH_DISTANCE].b as usize].parent;
                [upcoming.a, upcoming.b, prefetch_parent]
                    .into_iter()
                    .for_each(|vertex| prefetch(&dendrogram.vertices[vertex as usize]));
            }
            if let Some((segment, size)) = dendrogram.merge_endpoints(edge, min_size) {
                dendrogram.joins[join_count] = SegmentJoin { edge: index as u32, segment, size };
                join_count += 1;
            }
            control.check_cancelled()?;
        }
        dendrogram.joins.truncate(join_count);
        Ok(dendrogram)
    }

    /// Merges the components at the ends of an edge. If that adds small components to a segment, returns
    /// the segment and their weight.
    #[inline(always)]
    fn merge_endpoints(
        &mut self,
        Edge { a, b, weight: distance }: Edge,
        min_size: f64,
    ) -> Option<(u32, f64)> {
        let (a, b) = (self.find_root(a as usize), self.find_root(b as usize));
        let (first, second) = (self.vertices[a], self.vertices[b]);
        match (first.segment, second.segment) {
            // Two small components, or a self-loop.
            (NONE, NONE) => {
                let size = first.size_or_distance + if a == b { 0.0 } else { second.size_or_distance };
                let (root, child) =
                    if first.size_or_distance > second.size_or_distance { (a, b) } else { (b, a) };
                self.vertices[child].parent = root as u32;
                self.vertices[root].size_or_distance = size;
                if size < min_size {
                    return None;
                }
                let segment = self.start_segment(distance);
                Some(self.join_segment(root, segment, distance))
            }
            // One small and one large component.
            (left, right) if left.max(right) == NONE => {
                Some(self.join_segment(select_unpredictable(left == NONE, a, b), left.min(right), distance))
            }
            _ if a == b => None,
            // Two large components.
            (left, right) => {
                let parent = self.start_segment(distance);
                for child in [self.find_top_segment(left), self.find_top_segment(right)] {
                    self.segment_ancestors[child as usize] = parent;
                    let child = &mut self.segments[child as usize];
                    (child.parent, child.end_distance) = (parent, distance);
                }
                None
            }
        }
    }

    /// Needs no path compression: the union is by size, and a component stops growing at `min_size`.
    #[inline(always)]
    fn find_root(&self, mut vertex: usize) -> usize {
        vertex = self.vertices[self.vertices[vertex].parent as usize].parent as usize;
        while self.vertices[vertex].parent as usize != vertex {
            vertex = self.vertices[vertex].parent as usize;
        }
        vertex
    }

    /// Finds the ancestor of `segment` that has not ended yet, with path halving.
    #[inline(always)]
    fn find_top_segment(&mut self, mut segment: u32) -> u32 {
        loop {
            let parent = self.segment_ancestors[segment as usize];
            let grandparent = self.segment_ancestors[parent as usize];
            self.segment_ancestors[segment as usize] = grandparent;
            if grandparent == parent {
                return parent;
            }
            segment = grandparent;
        }
    }

    fn start_segment(&mut self, start_distance: f64) -> u32 {
        let segment = self.segments.len() as u32;
        self.segments.push(Segment { start_distance, parent: NONE, end_distance: f64::NAN });
        self.segment_ancestors.push(segment);
        segment
    }

    /// Adds the small component `root` to the top ancestor of `segment`. Returns that and the added weight.
    #[inline(always)]
    fn join_segment(&mut self, root: usize, segment: u32, distance: f64) -> (u32, f64) {
        let segment = self.find_top_segment(segment);
        let vertex = &mut self.vertices[root];
        vertex.segment = segment;
        (segment, std::mem::replace(&mut vertex.size_or_distance, distance))
    }

    /// Returns the first segment that contains `vertex`, and the distance at which the vertex joined it.
    #[inline]
    pub fn find_first_segment(&self, vertex: usize) -> (u32, f64) {
        let root = self.vertices[self.find_root(vertex)];
        (root.segment, root.size_or_distance)
    }

    /// Returns the clusters, parents first, and the map from segments to clusters.
    ///
    /// A segment that ends at its start distance existed only between two tied edges, so it collapses into
    /// its parent. A segment that then has one child is not a split, and is the same cluster as that child.
    pub fn collapse_ties(&self) -> (Vec<ClusterNode>, SegmentClusters) {
        let segment_count = self.segments.len();
        let (mut representatives, mut child_counts) = (vec![0; segment_count], vec![0_u32; segment_count]);
        for (id, segment) in self.segments.iter().enumerate().rev() {
            let is_collapsed = segment.end_distance == segment.start_distance;
            representatives[id] = if is_collapsed { representatives[segment.parent as usize] } else { id };
            if !is_collapsed && segment.parent != NONE {
                child_counts[representatives[segment.parent as usize]] += 1;
            }
        }
        let (mut nodes, mut entries) = (Vec::new(), vec![SegmentCluster::default(); segment_count]);
        for (id, segment) in self.segments.iter().enumerate().rev() {
            let parent_cluster = entries.get(segment.parent as usize).map_or(NONE, |entry| entry.cluster);
            let mut cluster = parent_cluster;
            if parent_cluster == NONE
                || representatives[id] == id && child_counts[representatives[segment.parent as usize]] > 1
            {
                cluster = nodes.len() as u32;
                nodes.push(ClusterNode { parent: parent_cluster, death_distance: segment.start_distance });
            }
            nodes[cluster as usize].death_distance = segment.start_distance;
            entries[id] = SegmentCluster { end_distance: segment.end_distance, cluster, parent_cluster };
        }
        (nodes, SegmentClusters(entries))
    }
}

#[derive(Clone, Copy, Default)]
struct SegmentCluster {
    end_distance: f64,
    cluster: u32,
    /// The cluster of the parent segment.
    parent_cluster: u32,
}

/// The map from dendrogram segments to clusters.
pub(super) struct SegmentClusters(Vec<SegmentCluster>);

impl SegmentClusters {
    /// Returns the cluster of the rows that joined `segment` at `distance`. Rows that joined exactly at its
    /// end distance tie with the split, so they belong to the parent.
    #[inline]
    pub fn get_cluster(&self, segment: u32, distance: f64) -> u32 {
        let entry = self.0[segment as usize];
        if distance == entry.end_distance { entry.parent_cluster } else { entry.cluster }
    }
}
