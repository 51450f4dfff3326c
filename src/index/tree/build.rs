//! Tree construction. Each node splits its widest axis near the midpoint, at a multiple of the leaf size.

use std::ops::Range;

use rayon::prelude::*;

use super::storage::{Split, Tree};
use crate::index::node::Node;
use crate::kernel::partition::{
    compute_left_masks, compute_min_max, count_below, partition_column, refine_pivot,
};
use crate::kernel::{Block, Float, LANES, Mask, Simd, as_flat, as_flat_mut, par_fill, with_simd};
use crate::metric::Rows;
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::parallel::TASK_ROWS;

/// A subtree of at most this many leaves is built serially, because forking would cost more than it saves.
const MAX_SERIAL_LEAVES: usize = 128;

/// The minimum number of blocks that one task partitions, for the same reason.
const MIN_PARTITION_BLOCKS: usize = 1 << 13;

/// The maximum ratio of a node's size to its smaller child's. Midpoint splits separate clusters well, but
/// on heavy-tailed data they split off one leaf at a time. A more unbalanced split is moved to this ratio.
const MAX_IMBALANCE: usize = 48;

/// The depth beyond that of a balanced tree at which median splits take over. It bounds the recursion when
/// ties keep the splits unbalanced, as with one-hot columns.
const MAX_EXTRA_DEPTH: u32 = 96;

/// The shape that bounds the rows of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BoundingVolume {
    Box,
    Ball,
}

/// A subtree under construction, with its disjoint slice of every array. Leaf indices are relative to it.
struct SubtreeBuilder<'a, T> {
    /// The index in the whole tree of the subtree's first leaf.
    first_leaf: usize,
    row_count: usize,
    /// One slice per column, followed by one of input row ids.
    columns: Vec<&'a mut [Block<T>]>,
    /// The output in leaf-major layout. Unfinished leaves serve as scratch for partitioning.
    coordinates: &'a mut [Block<T>],
    /// For each leaf, the rows that the current split moves to the left child.
    left_masks: &'a mut [Mask],
    splits: &'a mut [Split<T>],
    boxes: &'a mut [[T; 2]],
}

impl<T: Float> Tree<T> {
    /// Builds a tree over the input rows in `permutation`, and reorders `permutation` into slot order.
    pub fn new(
        rows: Rows,
        permutation: &mut [u32],
        volume: BoundingVolume,
        control: &Control,
    ) -> Result<Self> {
        let (kernel, row_count) = (rows.metric.kernel, permutation.len());
        let (dim, leaf_count) = (kernel.dim, row_count.div_ceil(LANES));
        control.begin_stage("index", leaf_count)?;
        let (coordinates, root, splits, boxes, radii) = Default::default();
        let mut tree = Self { kernel, row_count, coordinates, root, splits, boxes, radii };
        if leaf_count == 0 {
            return Ok(tree);
        }
        let mut columns = par_fill(Block::splat(T::INFINITY), leaf_count * (dim + 1));
        tree.coordinates = par_fill(Block::splat(T::INFINITY), leaf_count * dim);
        control.check_cancelled()?;
        tree.splits = vec![Split::default(); leaf_count];
        tree.boxes = par_fill([T::ZERO; 2], 2 * leaf_count * dim);
        load_columns(rows, permutation, columns.chunks_mut(leaf_count).collect(), control);
        control.check_cancelled()?;
        let builder = SubtreeBuilder {
            first_leaf: 0,
            row_count,
            columns: columns.chunks_mut(leaf_count).collect(),
            coordinates: &mut tree.coordinates,
            left_masks: &mut vec![0; leaf_count],
            splits: &mut tree.splits,
            boxes: &mut tree.boxes,
        };
        tree.root = builder.build_parallel(leaf_count.ilog2() + MAX_EXTRA_DEPTH, control)?;
        let row_ids = permutation.par_iter_mut().zip(as_flat(&columns[leaf_count * dim..]));
        row_ids.with_min_len(4 * TASK_ROWS).for_each(|(row, id)| *row = id.to_id());
        if volume == BoundingVolume::Ball {
            tree.fit_balls(control)?;
        }
        Ok(tree)
    }
}

/// Transforms the input rows `row_ids` into `columns`, whose last slice receives the ids.
fn load_columns<T: Float>(rows: Rows, row_ids: &[u32], mut columns: Vec<&mut [Block<T>]>, control: &Control) {
    if control.is_cancelled() {
        return;
    }
    let leaf_count = row_ids.len().div_ceil(LANES);
    if leaf_count > 4 * MAX_SERIAL_LEAVES {
        let (left, right) = columns.iter_mut().map(|column| column.split_at_mut(leaf_count / 2)).unzip();
        let (left_ids, right_ids) = row_ids.split_at(leaf_count / 2 * LANES);
        rayon::join(
            || load_columns(rows, left_ids, left, control),
            || load_columns(rows, right_ids, right, control),
        );
        return;
    }
    let (id_column, columns) = columns.split_last_mut().expect("the last column holds the row ids");
    as_flat_mut(id_column).iter_mut().zip(row_ids).for_each(|(id, &row)| *id = T::from_id(row));
    rows.write_columns(row_ids, columns);
}

impl<T: Float> SubtreeBuilder<'_, T> {
    fn dim(&self) -> usize {
        self.columns.len() - 1
    }

    /// Builds the whole subtree, forking at each large node, and returns its root.
    fn build_parallel(mut self, remaining_depth: u32, control: &Control) -> Result<Node> {
        let leaf_count = self.left_masks.len();
        if leaf_count <= MAX_SERIAL_LEAVES {
            let root = self.build_serial(0..leaf_count, remaining_depth);
            return control.advance(leaf_count).map(|()| root);
        }
        control.check_cancelled()?;
        let split_leaf = with_simd!(simd => self.choose_split(simd, 0..leaf_count, remaining_depth));
        let (dim, left_masks) = (self.dim(), &*self.left_masks);
        let (id_column, columns) = self.columns.split_last_mut().expect("the last column holds the row ids");
        (columns.par_iter_mut().zip(self.coordinates.par_chunks_mut(leaf_count)))
            .with_min_len(1 + MIN_PARTITION_BLOCKS / leaf_count)
            .for_each(
                |(column, scratch)| with_simd!(simd => partition_column(simd, column, left_masks, scratch)),
            );
        with_simd!(simd => partition_column(simd, id_column, left_masks, self.coordinates));

        let right = SubtreeBuilder {
            first_leaf: self.first_leaf + split_leaf,
            row_count: self.row_count - split_leaf * LANES,
            columns: self.columns.iter_mut().map(|column| split_off_tail(column, split_leaf)).collect(),
            coordinates: split_off_tail(&mut self.coordinates, split_leaf * dim),
            left_masks: split_off_tail(&mut self.left_masks, split_leaf),
            splits: split_off_tail(&mut self.splits, split_leaf),
            boxes: split_off_tail(&mut self.boxes, 2 * split_leaf * dim),
        };
        let left = SubtreeBuilder { row_count: split_leaf * LANES, splits: &mut *self.splits, ..self };
        let (left, right) = rayon::join(
            || left.build_parallel(remaining_depth - 1, control),
            || right.build_parallel(remaining_depth - 1, control),
        );
        self.splits[split_leaf - 1].children = [left?, right?];
        Ok(Node::before_leaf(self.first_leaf + split_leaf))
    }

    /// Builds the subtree over `leaves` on this thread, and returns its root.
    fn build_serial(&mut self, leaves: Range<usize>, remaining_depth: u32) -> Node {
        let dim = self.dim();
        if leaves.len() == 1 {
            let leaf = leaves.start;
            with_simd!(simd => self.compute_bounding_box(simd, leaves));
            for (block, column) in self.coordinates[leaf * dim..][..dim].iter_mut().zip(&self.columns) {
                *block = column[leaf];
            }
            return Node::from_leaf(self.first_leaf + leaf);
        }
        let split_leaf = with_simd!(simd => {
            let split_leaf = self.choose_split(simd, leaves.clone(), remaining_depth);
            let scratch = &mut self.coordinates[leaves.start * dim..];
            for column in &mut self.columns {
                partition_column(simd, &mut column[leaves.clone()], &self.left_masks[leaves.clone()], scratch);
            }
            split_leaf
        });
        let left = self.build_serial(leaves.start..split_leaf, remaining_depth - 1);
        let right = self.build_serial(split_leaf..leaves.end, remaining_depth - 1);
        self.splits[split_leaf - 1].children = [left, right];
        Node::before_leaf(self.first_leaf + split_leaf)
    }

    /// Writes the bounding box of `leaves` at the position of their first leaf, and returns its widest axis.
    #[inline(always)]
    fn compute_bounding_box<S: Simd>(&mut self, simd: S, leaves: Range<usize>) -> usize {
        let (dim, row_count) = (self.dim(), self.row_count.min(leaves.end * LANES) - leaves.start * LANES);
        let (mut widest_axis, mut max_extent) = (0, T::ZERO);
        for (axis, interval) in self.boxes[2 * leaves.start * dim..][..dim].iter_mut().enumerate() {
            *interval = compute_min_max(simd, &self.columns[axis][leaves.clone()], row_count);
            if interval[1] - interval[0] > max_extent {
                (widest_axis, max_extent) = (axis, interval[1] - interval[0]);
            }
        }
        widest_axis
    }

    /// Writes the split, the bounding box and `left_masks` of the node over `leaves`. Returns the first leaf
    /// of its right child.
    #[inline(always)]
    fn choose_split<S: Simd>(&mut self, simd: S, leaves: Range<usize>, remaining_depth: u32) -> usize {
        let (dim, axis) = (self.dim(), self.compute_bounding_box(simd, leaves.clone()));
        let box_offset = 2 * leaves.start * dim;
        let ([min, max], column) = (self.boxes[box_offset + axis], &self.columns[axis][leaves.clone()]);
        let use_median = min == max || remaining_depth <= leaves.len().next_power_of_two().ilog2();
        let mut pivot = if use_median { select_median(column) } else { min + (max - min) * T::from_f64(0.5) };
        let (mut below_count, slot_count) = (count_below(simd, column, pivot), leaves.len() * LANES);
        let count_smaller_side = |below_count: usize| below_count.min(slot_count - below_count);
        if !use_median
            && leaves.len() > MAX_IMBALANCE
            && count_smaller_side(below_count) < slot_count / MAX_IMBALANCE
        {
            // Try both sides of a tie. Splitting rows with equal values would make the child boxes overlap.
            let quantile = estimate_tail_quantile(column, 2 * below_count < slot_count);
            for candidate in [quantile, quantile.next_up()] {
                let candidate_count = count_below(simd, column, candidate);
                if count_smaller_side(candidate_count) > count_smaller_side(below_count) {
                    (pivot, below_count) = (candidate, candidate_count);
                }
            }
        }
        let left_leaf_count = if use_median {
            leaves.len() / 2
        } else {
            ((below_count + LANES / 2) / LANES).clamp(1, leaves.len() - 1)
        };
        let (value, below_count) = refine_pivot(simd, column, pivot, below_count, left_leaf_count * LANES);
        compute_left_masks(
            simd,
            column,
            value,
            left_leaf_count * LANES - below_count,
            &mut self.left_masks[leaves.clone()],
        );

        let split_leaf = leaves.start + left_leaf_count;
        self.splits[split_leaf - 1] = Split { children: Default::default(), axis: axis as u32, value };
        self.boxes.copy_within(box_offset..box_offset + dim, (2 * split_leaf - 1) * dim);
        split_leaf
    }
}

/// Truncates `slice` to `len` elements, and returns the remainder.
fn split_off_tail<'a, V>(slice: &mut &'a mut [V], len: usize) -> &'a mut [V] {
    slice.split_off_mut(len..).expect("a split is inside its node")
}

/// Returns the first value after the lower half of the leaves, in ascending order.
fn select_median<T: Float>(column: &[Block<T>]) -> T {
    *as_flat(column).to_vec().select_nth_unstable_by(column.len() / 2 * LANES, T::compare_total).1
}

/// Estimates the value that cuts `1 / MAX_IMBALANCE` of the values off the lower or the upper tail.
fn estimate_tail_quantile<T: Float>(column: &[Block<T>], is_lower_tail: bool) -> T {
    const SAMPLE_SIZE: usize = 2 * MAX_IMBALANCE;
    // The last block may contain padding.
    let values = as_flat(&column[..column.len() - 1]);
    let mut sample: [T; SAMPLE_SIZE] =
        std::array::from_fn(|index| values[index * values.len() / SAMPLE_SIZE]);
    *sample.select_nth_unstable_by(if is_lower_tail { 2 } else { SAMPLE_SIZE - 3 }, T::compare_total).1
}
