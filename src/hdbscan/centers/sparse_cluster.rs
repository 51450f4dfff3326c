//! The centroid and the medoid of one cluster of an inverted index.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::members::ClusterMembers;
use crate::index::{BoundHandler, InvertedIndex, LeafBounds, SparseQuery};
use crate::input::Entries;
use crate::kernel::{LANES, iter_lanes};
use crate::metric::{DistanceConversion, SparseMetric};
use crate::util::control::Control;
use crate::util::error::Result;

/// The distinct members of a cluster in slot order, so that sums over them depend neither on the input order
/// nor on whether a row is repeated or weighted.
pub(super) struct SparseCluster<'a> {
    index: &'a InvertedIndex,
    conversion: DistanceConversion,
    /// The first slot among each member's duplicates, and its input row, which is their smallest.
    slots: Vec<u32>,
    row_ids: Vec<u32>,
    /// Sample weight times probability, normalized to a sum of 1.
    member_weights: Vec<f64>,
}

impl ClusterMembers<'_> {
    /// Calls `read_cluster` with the members in the model's `slots`, whose input must be sparse under `metric`.
    pub(super) fn with_sparse_cluster<R>(
        &self,
        metric: &SparseMetric,
        slots: &[u32],
        control: &Control,
        read_cluster: impl FnOnce(SparseCluster) -> Result<R>,
    ) -> Result<R> {
        let (model, permutation) = (self.model, &self.model.spanning_tree.permutation);
        let Some(layout) = model.layout.as_deref() else {
            let index = model.get_inverted_index().expect("sparse rows have an inverted index");
            let get_weight = |slot: u32| model.weights.as_ref().map_or(1.0, |weights| weights[slot as usize]);
            let members: Vec<_> =
                slots.iter().map(|&slot| (slot, permutation[slot as usize], get_weight(slot))).collect();
            return read_cluster(SparseCluster::new(self, index, &members));
        };
        // The model's index holds the layout's coordinates, so the members get their own. A layout has no weights.
        let mut rows: Vec<u32> = slots.iter().map(|&slot| permutation[slot as usize]).collect();
        rows.sort_unstable();
        let points = layout.embeddings.as_points().expect("a layout stores sparse rows as points");
        let index = InvertedIndex::new(&metric.widen_format(points), points, &mut rows, control)?;
        let members: Vec<_> = (0..).zip(rows).map(|(slot, row)| (slot, row, 1.0)).collect();
        read_cluster(SparseCluster::new(self, &index, &members))
    }
}

impl<'a> SparseCluster<'a> {
    /// Merges the duplicates among the `(slot, input row, sample weight)` of `members`, which are in slot order.
    fn new(clusters: &ClusterMembers, index: &'a InvertedIndex, members: &[(u32, u32, f64)]) -> Self {
        let get_rank = |slot: u32| index.coordinate_ranks[slot as usize];
        let merge_duplicates = |duplicates: &[(u32, u32, f64)]| {
            let (slot, row, _) = duplicates[0];
            (slot, row, duplicates.iter().map(|member| member.2).sum::<f64>() * clusters.get_probability(row))
        };
        let (slots, row_ids, mut member_weights): (_, _, Vec<f64>) =
            members.chunk_by(|a, b| get_rank(a.0) == get_rank(b.0)).map(merge_duplicates).collect();
        let total_weight: f64 = member_weights.iter().sum();
        member_weights.iter_mut().for_each(|weight| *weight /= total_weight);
        let conversion =
            clusters.model.input_metric().map_or(DistanceConversion::IDENTITY, |metric| metric.conversion);
        Self { index, conversion, slots, row_ids, member_weights }
    }

    /// Returns the input row of the medoid.
    pub fn find_medoid_row(&self, control: &Control) -> Result<usize> {
        let medoid = self.find_medoid(control)?;
        Ok(self.row_ids[self.slots.partition_point(|&slot| slot < medoid)] as usize)
    }

    /// Computes the weighted mean. Under an angular metric, the members and the mean are normalized.
    pub fn compute_centroid(&self) -> Entries {
        let (mut sums, mut entries) = (BTreeMap::<u64, f64>::new(), Entries::new());
        for (&slot, weight) in self.slots.iter().zip(&self.member_weights) {
            self.index.read_entries(slot as usize, &mut entries);
            self.index.metric.normalize_entries(&mut entries);
            entries.iter().for_each(|&(column, value)| *sums.entry(column).or_default() += weight * value);
        }
        let mut centroid: Entries = sums.into_iter().filter(|entry| entry.1 != 0.0).collect();
        self.index.metric.normalize_entries(&mut centroid);
        centroid
    }

    /// Returns the slot of the member with the minimum weighted distance to the others: the first by
    /// coordinates, if several tie.
    fn find_medoid(&self, control: &Control) -> Result<u32> {
        // The members keep their order in this index, so a bound adds smaller terms in the order of the exact sum.
        let (rows, mut row_ids) =
            (self.index.gather_rows(&self.slots), (0..self.slots.len() as u32).collect());
        let members = InvertedIndex::new(&self.index.metric, rows.as_points(), &mut row_ids, control)?;
        let bound_costs = |queries: &mut Vec<SparseQuery>, leaf_members: &[u32]| {
            members.set_queries(leaf_members, queries);
            let mut handler =
                CostBounds { cluster: self, leaf_sums: vec![[0.0; LANES]; members.len().div_ceil(LANES)] };
            members.scan(queries, &mut handler, control);
            let sum_lane = |lane: usize| handler.leaf_sums.iter().map(|sums| sums[lane]).sum::<f64>();
            control.check_cancelled().map(|()| (0..leaf_members.len()).map(sum_lane).collect())
        };
        let bounds: Vec<Vec<f64>> =
            row_ids.par_chunks(LANES).map_init(Vec::new, bound_costs).collect::<Result<_>>()?;
        let get_rank = |slot: u32| self.index.coordinate_ranks[slot as usize];
        let mut candidates: Vec<_> = (bounds.iter().flatten().zip(&self.slots))
            .map(|(bound, &slot)| (bound.to_bits(), get_rank(slot), slot))
            .collect();
        candidates.sort_unstable();
        let (mut best, mut entries) = ((u64::MAX, 0, self.slots[0]), Entries::new());
        for candidate in candidates {
            if candidate > best {
                break;
            }
            control.check_cancelled()?;
            self.index.read_entries(candidate.2 as usize, &mut entries);
            let distances = self.compute_distances(&entries);
            let sum_leaf = |(distances, weights): (&[f64], &[f64])| {
                distances.iter().zip(weights).fold(0.0, |sum, term| sum + term.0 * term.1)
            };
            let cost: f64 =
                distances.chunks(LANES).zip(self.member_weights.chunks(LANES)).map(sum_leaf).sum();
            best = best.min((cost.to_bits(), candidate.1, candidate.2));
        }
        Ok(best.2)
    }

    /// Returns the distance from the untransformed row `center` to each member.
    pub fn compute_distances(&self, center: &Entries) -> Vec<f64> {
        let mut queries = Vec::new();
        self.index.prepare_queries(1, &|_, entries| entries.clone_from(center), &mut queries);
        let compute_distance =
            |&slot: &u32| self.conversion.rdist_to_dist(self.index.compute_rdist(&queries[0], slot as usize));
        self.slots.par_iter().with_min_len(LANES * LANES).map(compute_distance).collect()
    }

    /// Returns the center that describes the cluster. A metric of counts has no distance to a mean of rows, so
    /// its center is always the medoid.
    pub fn find_center(&self, prefers_medoid: bool, control: &Control) -> Result<Entries> {
        if !prefers_medoid && !self.index.metric.formula.is_count() {
            return Ok(self.compute_centroid());
        }
        let mut center = Entries::new();
        self.index.read_entries(self.find_medoid(control)? as usize, &mut center);
        Ok(center)
    }
}

/// Sums weighted lower bounds on the distances from each query to the members.
struct CostBounds<'a> {
    cluster: &'a SparseCluster<'a>,
    /// By leaf and query, because the order in which a scan visits the leaves varies.
    leaf_sums: Vec<[f64; LANES]>,
}

impl BoundHandler for CostBounds<'_> {
    fn get_threshold(&self, _: usize) -> f64 {
        f64::INFINITY
    }

    fn add_bounds(&mut self, lane: usize, LeafBounds { leaf, hit_mask, bounds, .. }: &LeafBounds) {
        let SparseCluster { conversion, member_weights, .. } = self.cluster;
        let get_term =
            |offset: usize| conversion.rdist_to_dist(bounds[offset]) * member_weights[leaf * LANES + offset];
        self.leaf_sums[*leaf][lane] = iter_lanes(*hit_mask).fold(0.0, |sum, offset| sum + get_term(offset));
    }
}
