//! Attaches the rows of weight 0, which the fit excludes, as new rows.

use super::batch::QueryBatch;
use super::precomputed::find_nearest_edge;
use crate::hdbscan::model::{Model, NearestEdge, ZeroWeightRows};
use crate::hierarchy::NONE;
use crate::input::{Data, Graph, OwnedRows, Points};
use crate::metric::Omission;
use crate::neighbors::SlotDistance;
use crate::util::control::Control;
use crate::util::error::Result;

impl Model {
    /// Attaches the zero-weight rows of `data`, the input of the fit, as prediction attaches new rows.
    pub fn attach_zero_weight_rows(mut self, data: Data, control: &Control) -> Result<Self> {
        let rows = self.spanning_tree.omitted.select_rows(Omission::ZeroWeight);
        if rows.is_empty() {
            return Ok(self);
        }
        let mut sparse_rows = OwnedRows::default();
        let (edges, values) = match data {
            Data::Graph(graph) => (find_edges_in_graph(&self, graph, &rows), Vec::new()),
            Data::Points(points) if self.get_inverted_index().is_some() => {
                let read_entries = |&row: &u32, entries: &mut _| points.read_entries(row as usize, entries);
                sparse_rows =
                    OwnedRows::collect_rows(points.get_format(), points.columns(), &rows, read_entries);
                (
                    QueryBatch::new(&self, sparse_rows.as_points().into(), control)?.find_nearest_edges()?,
                    Vec::new(),
                )
            }
            Data::Points(points) => {
                let values = rows.iter().flat_map(|&row| points.iter_row(row as usize)).collect();
                return self.attach_zero_weight_values(values, points.columns(), control);
            }
        };
        self.zero_weight_rows = ZeroWeightRows { rows, nearest_edges: edges, values, sparse_rows };
        Ok(self)
    }

    /// Attaches the zero-weight rows, given their dense, row-major input `values`.
    pub fn attach_zero_weight_values(
        mut self,
        values: Vec<f64>,
        column_count: usize,
        control: &Control,
    ) -> Result<Self> {
        if !values.is_empty() {
            let rows = self.spanning_tree.omitted.select_rows(Omission::ZeroWeight);
            let batch = QueryBatch::new(&self, Points::new(&values, column_count)?.into(), control)?;
            let nearest_edges = batch.find_nearest_edges()?;
            let values = if self.features.is_some() { values } else { Vec::new() };
            self.zero_weight_rows =
                ZeroWeightRows { rows, nearest_edges, values, ..ZeroWeightRows::default() };
        }
        Ok(self)
    }
}

/// Finds the nearest edge of each of the sorted `rows`. As in the fit, an entry of `graph` counts in both
/// directions, and the larger distance applies if both are stored.
fn find_edges_in_graph(model: &Model, graph: Graph, rows: &[u32]) -> Vec<NearestEdge> {
    let (slots, mut neighbor_lists) =
        (model.spanning_tree.compute_row_slots(), vec![Vec::<SlotDistance>::new(); rows.len()]);
    for (row, range) in (0..).zip(graph.offsets.windows(2)) {
        for entry in range[0]..range[1] {
            // Adding 0 turns -0 into +0, because distances are compared by their bits.
            let (column, distance) = (graph.neighbors[entry], graph.distances.get(entry).max(0.0) + 0.0);
            for (source, target) in [(row, column), (column, row)] {
                if slots[source as usize] == NONE
                    && slots[target as usize] != NONE
                    && let Ok(position) = rows.binary_search(&source)
                {
                    neighbor_lists[position].push((distance, slots[target as usize]));
                }
            }
        }
    }
    let find_edge = |mut neighbors: Vec<SlotDistance>| {
        neighbors.sort_unstable_by_key(|&(distance, slot)| (slot, !distance.to_bits()));
        neighbors.dedup_by_key(|neighbor| neighbor.1);
        find_nearest_edge(model, &mut neighbors)
    };
    neighbor_lists.into_iter().map(find_edge).collect()
}
