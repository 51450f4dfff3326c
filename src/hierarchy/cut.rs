//! A flat cut of the hierarchy at one distance: DBSCAN*.

use super::input::HierarchyInput;
use super::tree::NONE;
use crate::util::union_find::UnionFind;

/// Labels each input row by its connected component under the edges of weight at most `distance`.
/// Non-core rows, and components that weigh less than `min_cluster_size`, are labeled -1.
pub(crate) fn cut_at_distance(input: HierarchyInput, distance: f64, min_cluster_size: usize) -> Vec<i64> {
    // An infinite weight stands for a missing edge, which even an infinite distance does not include.
    let distance = distance.min(f64::MAX);
    let vertex_count = input.vertex_count();
    let mut components = UnionFind::new(vertex_count);
    for edge in input.edges.iter().take_while(|edge| edge.weight <= distance) {
        components.union(edge.a, edge.b);
    }
    let (mut sizes, mut min_rows) = (vec![0.0_f64; vertex_count], vec![NONE; vertex_count]);
    for vertex in (0..vertex_count).filter(|&vertex| input.core_distances[vertex] <= distance) {
        let root = components.find(vertex as u32) as usize;
        sizes[root] += input.get_weight(vertex);
        min_rows[root] = min_rows[root].min(input.vertex_rows[vertex]);
    }
    let mut roots: Vec<usize> =
        (0..vertex_count).filter(|&root| sizes[root] >= min_cluster_size as f64).collect();
    roots.sort_unstable_by_key(|&root| (!sizes[root].to_bits(), min_rows[root]));
    let (mut root_labels, mut labels) = (vec![-1; vertex_count], vec![-1; input.row_count]);
    (0..).zip(roots).for_each(|(label, root)| root_labels[root] = label);
    for (vertex, &row) in (0..).zip(input.vertex_rows) {
        labels[row as usize] = root_labels[components.find(vertex) as usize];
    }
    labels
}
