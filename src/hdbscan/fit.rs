//! The HDBSCAN pipeline: index, core distances, minimum spanning tree, condensed tree, flat clusters.
//!
//! The generic public methods only convert their argument, so the pipeline is compiled once, in this crate.

use std::sync::Arc;

use super::clustering::Clustering;
use super::fit_record::FitRecord;
use super::model::Model;
use super::options::Hdbscan;
use crate::engine::{Algorithm, PreparedIndex, with_index};
use crate::input::Data;
use crate::mst::{SpanningTree, build_mst};
use crate::neighbors::CoreDistances;
use crate::util::error::Result;
use crate::util::parallel::run_in_pool;

impl Hdbscan {
    /// Clusters `data`.
    pub fn fit<'a>(&self, data: impl Into<Data<'a>>) -> Result<Clustering> {
        self.fit_data(data.into())
    }

    /// Computes only the minimum spanning tree of mutual reachability.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 5.0], 1)?;
    /// let tree = rhdb::Hdbscan::new().min_samples(1).spanning_tree(points)?;
    /// assert_eq!((tree.edges(), tree.weights()), (vec![[0, 1], [1, 2]], vec![1.0, 4.0]));
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn spanning_tree<'a>(&self, data: impl Into<Data<'a>>) -> Result<SpanningTree> {
        Ok(self.build_model(data.into())?.spanning_tree)
    }

    /// Computes only the core distances, as [`SpanningTree::core_distances`] returns them.
    ///
    /// ```
    /// let points = rhdb::Points::new(&[0.0, 1.0, 5.0], 1)?;
    /// assert_eq!(rhdb::Hdbscan::new().min_samples(2).core_distances(points)?, [1.0, 1.0, 4.0]);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn core_distances<'a>(&self, data: impl Into<Data<'a>>) -> Result<Vec<f64>> {
        self.compute_core_distances(data.into())
    }

    fn fit_data(&self, data: Data) -> Result<Clustering> {
        let control = &self.search_options.control;
        run_in_pool(data.rows(), || {
            let model = self.build_model(data)?.attach_zero_weight_rows(data, control)?;
            control.begin_stage("hierarchy", 1)?;
            let clustering =
                Clustering::new(Arc::new(model), self.min_cluster_size, self.selection, control)?;
            control.advance(1).map(|()| clustering)
        })
    }

    /// Runs the stages that depend on neither `min_cluster_size` nor the selection parameters.
    pub(super) fn build_model(&self, data: Data) -> Result<Model> {
        self.check_parameters()?;
        run_in_pool(data.rows(), || {
            let prepared = PreparedIndex::new(data, &self.search_options)?;
            let spanning_tree =
                build_mst(&prepared, self.get_min_samples(), self.alpha, &self.search_options)?;
            let PreparedIndex { index, algorithm: engine, metric, weights, .. } = prepared;
            let features = metric.zip(index.into_owned()).map(Arc::new);
            let record = FitRecord::new(data, &self.search_options, &spanning_tree.omitted);
            let model =
                Model::new(spanning_tree, weights, engine, features, self.get_min_samples(), self.alpha);
            Ok(Model { record, ..model })
        })
    }

    fn compute_core_distances(&self, data: Data) -> Result<Vec<f64>> {
        if self.search_options.algorithm == Algorithm::NnDescent {
            // NN-descent extends its neighbor lists while it builds the tree, which changes core distances.
            return Ok(self.build_model(data)?.spanning_tree.core_distances());
        }
        self.check_parameters()?;
        run_in_pool(data.rows(), || {
            let prepared = PreparedIndex::new(data, &self.search_options)?;
            let (weights, control) = (prepared.weights.as_deref(), &self.search_options.control);
            let by_slot = with_index!(&prepared.index, index => {
                CoreDistances::compute(index, self.get_min_samples(), weights, control)?
                    .to_distances(index, prepared.conversion())
            });
            Ok(prepared.omitted.scatter_to_rows(prepared.index.permutation(), &by_slot, f64::INFINITY))
        })
    }
}
