//! An index that finds a query's distance to the nearest member of every cluster.

use rayon::prelude::*;

use crate::engine::{Algorithm, build_transformed_index};
use crate::index::{Index, RowGroups};
use crate::kernel::distance::{DistanceKernel, GenericKernel, with_kernel};
use crate::kernel::{Block, Float, LANES, Norm, Vector16, with_simd};
use crate::metric::FittedMetric;
use crate::neighbors::TopK;
use crate::util::control::Control;
use crate::util::error::Result;

/// Up to this many Euclidean members, a scan is faster than the traversal of a tree.
const MAX_SCAN_ROWS: usize = 96;

/// A [`ClusterIndex`] in the float type of the model's index.
pub(crate) enum AnyClusterIndex {
    F32(ClusterIndex<f32>),
    F64(ClusterIndex<f64>),
}

pub(crate) enum ClusterIndex<T: 'static> {
    /// A copy of each cluster's members.
    Copies(GenericKernel, Vec<MemberRows<T>>),
    /// Int8 codes of the members, for Euclidean rows on which the fit found trees too slow.
    Codes(RowGroups<T>),
}

pub(crate) enum MemberRows<T: 'static> {
    /// Row-major.
    Flat(Vec<T>),
    Tree(Box<Index<'static, T>>),
}

impl<T: Float> ClusterIndex<T> {
    /// Indexes the rows of `index` in each list of `member_slots`.
    pub fn new(
        index: &Index<T>,
        metric: &FittedMetric,
        member_slots: &[Vec<u32>],
        control: &Control,
    ) -> Result<Self> {
        if let Some(brute_index) = index.as_all_pairs()
            && let Some(groups) = RowGroups::new(brute_index, member_slots, control)?
        {
            return Ok(Self::Codes(groups));
        }
        let copy_members = |slots: &Vec<u32>| {
            let rows = index.gather_rows(slots);
            if slots.len() <= MAX_SCAN_ROWS && metric.kernel.norm == Norm::SquaredL2 {
                return Ok(MemberRows::Flat(rows));
            }
            Ok(MemberRows::Tree(build_transformed_index(&rows, metric, Algorithm::KdTree, control)?.into()))
        };
        Ok(Self::Copies(metric.kernel, member_slots.par_iter().map(copy_members).collect::<Result<_>>()?))
    }

    /// Returns the smallest rdist from each of the transformed, row-major `queries` to each cluster, as one
    /// block per leaf of queries and cluster, in that order. It is unspecified for a query's entry of `own_labels`.
    pub fn find_min_rdists(
        &self,
        index: &Index<T>,
        queries: &[T],
        own_labels: &[Option<usize>],
        control: &Control,
    ) -> Result<Vec<Block<T>>> {
        let (kernel, clusters) = match self {
            Self::Copies(kernel, clusters) => (*kernel, clusters),
            Self::Codes(groups) => {
                let brute_index = index.as_all_pairs().expect("the codes were built from this index");
                return groups.find_min_rdists(brute_index, queries, own_labels, control);
            }
        };
        let mut min_rdists = vec![Block::default(); own_labels.len().div_ceil(LANES) * clusters.len()];
        let (mut top_k, leaves) = (TopK::new(index, 1, None), queries.chunks(LANES * kernel.dim));
        let columns: Vec<_> = leaves.clone().map(|rows| transpose_leaf(rows, kernel.dim)).collect();
        for (label, members) in clusters.iter().enumerate() {
            let outputs = min_rdists[label..].iter_mut().step_by(clusters.len());
            match members {
                MemberRows::Flat(rows) => outputs
                    .zip(&columns)
                    .for_each(|(output, columns)| *output = scan_rows(kernel, columns, rows)),
                MemberRows::Tree(tree) => {
                    let mut searcher = tree.create_searcher(control);
                    for ((output, rows), own_labels) in
                        outputs.zip(leaves.clone()).zip(own_labels.chunks(LANES))
                    {
                        if own_labels.iter().any(|&own_label| own_label != Some(label)) {
                            searcher.set_external_queries(rows);
                            *output = top_k.search_kth_rdists(&mut searcher);
                        }
                    }
                }
            }
        }
        control.check_cancelled().map(|()| min_rdists)
    }
}

/// Converts up to 16 row-major `rows` to one block per column.
fn transpose_leaf<T: Float>(rows: &[T], dim: usize) -> Vec<Block<T>> {
    let get_value = |lane: usize, column: usize| rows.get(lane * dim + column).copied().unwrap_or(T::ZERO);
    (0..dim).map(|column| Block(std::array::from_fn(|lane| get_value(lane, column)))).collect()
}

/// Returns the smallest rdist from each of 16 queries, stored as `columns`, to the row-major `rows`.
fn scan_rows<T: Float>(generic_kernel: GenericKernel, columns: &[Block<T>], rows: &[T]) -> Block<T> {
    with_kernel!(generic_kernel, kernel => with_simd!(simd => {
        let (columns, mut min_rdists) = (&columns[..kernel.dim()], Vector16::splat(simd, T::INFINITY));
        for row in rows.chunks_exact(kernel.dim()) {
            min_rdists = min_rdists.min(kernel.compute_rdists(simd, #[inline(always)] |column| {
                Vector16::load(simd, &columns[column]) - Vector16::splat(simd, row[column])
            }));
        }
        min_rdists.to_block()
    }))
}
