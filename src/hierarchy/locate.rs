//! Finds where a new row leaves the condensed tree, given its edge to a fitted row.

use std::sync::OnceLock;

use super::tree::{ClusterTree, NONE, RowExit};

/// Skew-binary jump pointers for one [`ClusterTree`], built on first use. They reach any ancestor in a
/// logarithmic number of steps.
#[derive(Default)]
pub(crate) struct JumpPointers(OnceLock<Vec<u32>>);

impl ClusterTree {
    /// Returns the exit of a new row whose edge to the fitted row `neighbor` has weight `edge_weight`.
    ///
    /// Its lambda is the smaller of the edge's and the neighbor's. It leaves the deepest cluster that
    /// contains the neighbor and is born below that lambda.
    #[inline]
    pub fn locate_new_row(&self, jump_pointers: &JumpPointers, neighbor: u32, edge_weight: f64) -> RowExit {
        if neighbor == NONE || edge_weight == f64::INFINITY {
            return RowExit::EXCLUDED;
        }
        let neighbor_exit = self.get_exit(neighbor as usize);
        if edge_weight <= neighbor_exit.distance {
            return neighbor_exit;
        }
        let jumps = jump_pointers.0.get_or_init(|| self.build_jump_pointers());
        let (lambda, mut cluster) = (self.lambda_scale / edge_weight, neighbor_exit.cluster);
        let is_born_after_exit = |id: u32| id > 0 && self.clusters[id as usize].birth >= lambda;
        while is_born_after_exit(cluster) {
            let jump = jumps[cluster as usize];
            cluster = if is_born_after_exit(jump) { jump } else { self.clusters[cluster as usize].parent };
        }
        RowExit {
            cluster,
            distance: edge_weight,
            lambda: lambda.min(neighbor_exit.lambda),
            score_lambda: lambda.min(neighbor_exit.score_lambda),
        }
    }

    /// A cluster's pointer spans its parent's next two jumps if they are equally long, and otherwise
    /// points to the parent.
    fn build_jump_pointers(&self) -> Vec<u32> {
        let (mut jumps, mut depths) = (vec![0], vec![0_u32]);
        for cluster in &self.clusters[1..] {
            let parent = cluster.parent as usize;
            let (first, second) = (jumps[parent] as usize, jumps[jumps[parent] as usize] as usize);
            let has_equal_jumps = depths[parent] - depths[first] == depths[first] - depths[second];
            jumps.push(if has_equal_jumps { second as u32 } else { cluster.parent });
            depths.push(depths[parent] + 1);
        }
        jumps
    }
}
