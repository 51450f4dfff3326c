//! The steps that run on the client, which holds only a few numbers per row.

use std::sync::Arc;

use super::neighbor_lists::count_required_neighbors;
use super::remote_edges::{ChunkLayout, RemoteEdges, Workers};
use crate::engine::Algorithm;
use crate::hdbscan::{Clustering, Hdbscan, Model};
use crate::input::quantize_weights;
use crate::metric::DistanceConversion;
use crate::mst::boruvka::Forest;
use crate::mst::{self, Edge, MutualReachability, SpanningTree};
use crate::util::error::{Error, Result};

/// The options and the weights of a distributed fit.
pub(crate) struct Coordinator {
    options: Hdbscan,
    included_rows: Vec<u32>,
    /// Quantized, and indexed by input row.
    pub weights: Option<Vec<f64>>,
}

impl Coordinator {
    /// `options` lists the excluded rows among the `row_count` input rows.
    pub fn new(options: Hdbscan, row_count: usize) -> Result<Self> {
        let included_rows = options.search_options.excluded_rows.list_included_rows(row_count);
        let input_weights = options.search_options.weights.as_deref();
        let weights = input_weights.map(|weights| quantize_weights(weights, row_count)).transpose()?;
        // A row of weight 0 is labeled by prediction, which needs the fitted rows on the client.
        if let Some(weights) = &weights
            && let Some(row) = included_rows.iter().find(|&&row| weights[row as usize] == 0.0)
        {
            let value = format!("0 in row {row}. Remove the rows of weight 0");
            return Err(Error::parameter("sample_weight", "above 0 on a cluster", value));
        }
        Ok(Self { options, included_rows, weights })
    }

    pub fn min_samples(&self) -> usize {
        self.options.min_samples.unwrap_or(self.options.min_cluster_size)
    }

    /// See [`count_required_neighbors`].
    pub fn count_required_neighbors(&self) -> Option<usize> {
        let rows = &self.included_rows;
        count_required_neighbors(self.gather_weights(rows), rows.len(), self.min_samples())
    }

    pub(super) fn gather_weights(&self, rows: &[u32]) -> Option<Vec<f64>> {
        self.weights.as_ref().map(|weights| rows.iter().map(|&row| weights[row as usize]).collect())
    }

    /// Runs Borůvka's algorithm. Returns the tree's edges between row ids, unsorted, with the weights of
    /// [`MutualReachability`].
    pub fn find_mst_edges(&self, layout: ChunkLayout, workers: &mut dyn Workers) -> Result<Vec<Edge>> {
        let row_count = self.included_rows.len();
        if row_count < 2 {
            return Ok(Vec::new());
        }
        let self_loops = (0..row_count as u32).map(|row_id| Edge { a: row_id, b: row_id, weight: 0.0 });
        let mut forest = Forest::new(self_loops.collect());
        // Core distances are either all finite or, with too few rows, all infinite.
        if layout.core_rdists[0].is_finite() {
            let mut source =
                RemoteEdges { layout, workers, reachability: self.get_reachability(layout.conversion) };
            forest.run_rounds(&mut source, &self.options.search_options.control)?;
        }
        Ok(forest.into_spanning_tree())
    }

    /// Builds the hierarchy from the result of [`find_mst_edges`](Self::find_mst_edges), and selects clusters.
    pub fn build_clustering(
        &self,
        edges: Vec<Edge>,
        layout: ChunkLayout,
        engine: Algorithm,
    ) -> Result<Clustering> {
        let Hdbscan { min_cluster_size, selection, alpha, ref search_options, .. } = self.options;
        let ChunkLayout { permutation, core_rdists, conversion, .. } = layout;
        let tree = SpanningTree {
            core_neighbors: Default::default(),
            edges: mst::finalize_edges(edges, self.get_reachability(conversion), &search_options.control)?,
            permutation: permutation.to_vec(),
            slot_core_distances: core_rdists.iter().map(|&rdist| conversion.rdist_to_dist(rdist)).collect(),
            omitted: search_options.excluded_rows.clone(),
        };
        let model =
            Model::new(tree, self.gather_weights(permutation), engine, None, self.min_samples(), alpha);
        Clustering::new(Arc::new(model), min_cluster_size, selection, &search_options.control)
    }

    fn get_reachability(&self, conversion: DistanceConversion) -> MutualReachability {
        MutualReachability { conversion, alpha: self.options.alpha }
    }
}
