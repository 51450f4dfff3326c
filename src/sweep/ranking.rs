//! Compares each cell of a grid with the adjacent cells, and chooses the best.

use std::sync::Arc;

use super::grid::{Cell, Grid, Ranking};
use super::parallel::par_map_bounded;
use super::partition::{Partition, Similarity};
use crate::hdbscan::Clustering;
use crate::hierarchy::{FlatClustering, SelectionMethod, SelectionOptions, select_clusters};
use crate::util::control::Control;
use crate::util::error::Result;
use crate::util::lazy::try_get_or_compute;
use crate::util::parallel::run_in_pool;

/// One cell under one selection method, with its similarity summed over the adjacent cells.
#[derive(Clone, Copy, Default)]
struct Candidate {
    contrast: f64,
    rand_index_sum: f64,
    jaccard_index_sum: f64,
    adjacent_count: u32,
}

impl Candidate {
    fn compute_mean(&self, sum: f64) -> f64 {
        if self.adjacent_count > 0 { sum / f64::from(self.adjacent_count) } else { 1.0 }
    }

    fn compute_quality(&self) -> f64 {
        self.contrast * self.compute_mean(self.jaccard_index_sum)
    }
}

impl Grid {
    /// The cell of the highest [`quality`](Self::quality). Ties go to the highest contrast, then to the
    /// method of the sweep, then to the first cell.
    pub fn best(&self) -> Cell {
        self.find_best(&Control::new()).expect("only cancellation can fail, and nothing shares the control")
    }

    /// [`best`](Self::best), with a handle to cancel the work or report its progress.
    pub fn find_best(&self, control: &Control) -> Result<Cell> {
        Ok(self.get_ranking(control)?.best)
    }

    /// The result of the [`best`](Self::best) cell, under that cell's selection method.
    pub fn best_clustering(&self, control: &Control) -> Result<Clustering> {
        let best = self.find_best(control)?;
        self.clustering(best.min_samples, best.min_cluster_size)?
            .recut()
            .cluster_selection_method(best.method)
            .control(control.clone())
            .run()
    }

    /// For each cell, its *contrast* times its *stability*, from 0 to 1. With
    /// [`consider_leaves`](crate::Sweep::consider_leaves), it is the larger value of the two methods.
    ///
    /// A cluster's mass is the sum over its rows of `1 - (birth / lambda)⁴`, in the terms of
    /// [`Clustering::score`]. The contrast is the sum of `mass² / (mass + 10)` over the clusters, divided by
    /// the row count, times `diversity^0.75`. The stability is the mean, over the cell's clusters and its up
    /// to four adjacent cells, of the cluster's largest Jaccard index with a cluster of the adjacent cell.
    ///
    /// The first call of this, [`best`](Self::best) or [`agreement`](Self::agreement) recomputes the labels
    /// of every cell.
    pub fn quality(&self, control: &Control) -> Result<Vec<f64>> {
        Ok(self.get_ranking(control)?.quality.clone())
    }

    /// For each cell, the mean adjusted Rand index between its labels and those of its up to four adjacent
    /// cells. It is 1 where a step in either parameter changes nothing. Noise counts as one class, and a
    /// cell without clusters has an index of 0 with every cell.
    pub fn agreement(&self, control: &Control) -> Result<Vec<f64>> {
        Ok(self.get_ranking(control)?.agreement.clone())
    }

    fn get_ranking(&self, control: &Control) -> Result<&Ranking> {
        try_get_or_compute(&self.ranking, || run_in_pool(self.row_count(), || self.rank_cells(control)))
    }

    fn rank_cells(&self, control: &Control) -> Result<Ranking> {
        let (candidates, cell_count) = (self.compare_adjacent_cells(control)?, self.cells.len());
        let get_key = |index: usize| (candidates[index].compute_quality(), candidates[index].contrast);
        let best_index = (0..candidates.len())
            .fold(0, |best, index| if get_key(index) > get_key(best) { index } else { best });
        let best = match best_index.checked_sub(cell_count) {
            None => self.cells[best_index],
            Some(cell_index) => {
                Cell::new(&self.build_clustering(cell_index, self.get_leaf_options(), control)?)
            }
        };
        let compute_quality = |cell_index: usize| {
            candidates[cell_index..]
                .iter()
                .step_by(cell_count)
                .map(Candidate::compute_quality)
                .fold(0.0, f64::max)
        };
        Ok(Ranking {
            best,
            quality: (0..cell_count).map(compute_quality).collect(),
            agreement: candidates[..cell_count]
                .iter()
                .map(|cell| cell.compute_mean(cell.rand_index_sum))
                .collect(),
        })
    }

    /// Returns the cells under the method of the sweep, and then under leaf selection if it is considered.
    fn compare_adjacent_cells(&self, control: &Control) -> Result<Vec<Candidate>> {
        let (height, width) = (self.models.len(), self.cells.len() / self.models.len());
        let method_count = 1 + usize::from(self.considers_leaves);
        control.begin_stage("agreement", width)?;
        let mut candidates = vec![Candidate::default(); method_count * self.cells.len()];
        // Only two columns of the grid hold their labels at a time.
        let mut previous_column: Vec<Vec<Partition>> = Vec::new();
        for column in 0..width {
            let partitions =
                par_map_bounded(height, |row| self.compute_partitions(row * width + column, control))?;
            let comparisons = par_map_bounded(method_count * height, |item| {
                let (method, row) = (item / height, item % height);
                let (partition, weights) = (&partitions[row][method], self.models[row].weights.as_deref());
                let adjacent = [row.checked_sub(1).map(|above| &partitions[above]), previous_column.get(row)];
                control.check_cancelled()?;
                Ok((
                    partition.contrast,
                    adjacent.map(|cell| Some(partition.compare(&cell?[method], weights))),
                ))
            })?;
            for (index, (contrast, similarities)) in (column..).step_by(width).zip(comparisons) {
                candidates[index].contrast = contrast;
                for (offset, similarity) in [width, 1].into_iter().zip(similarities) {
                    let Some(Similarity { rand_index, jaccard_indices }) = similarity else { continue };
                    for (index, jaccard_index) in [index, index - offset].into_iter().zip(jaccard_indices) {
                        candidates[index].rand_index_sum += rand_index;
                        candidates[index].jaccard_index_sum += jaccard_index;
                        candidates[index].adjacent_count += 1;
                    }
                }
            }
            previous_column = partitions;
            control.advance(1)?;
        }
        Ok(candidates)
    }

    /// Computes the cell's partition under each method, from one condensed tree.
    fn compute_partitions(&self, cell_index: usize, control: &Control) -> Result<Vec<Partition>> {
        let clustering = self.build_clustering(cell_index, self.selection, control)?;
        let mut partitions = vec![Partition::new(&clustering, &clustering.flat_clustering)];
        if self.considers_leaves {
            let (tree, options) = (&clustering.cluster_tree, self.get_leaf_options());
            let leaves =
                FlatClustering::new(tree, select_clusters(tree, &options, control)?, options.epsilon);
            partitions.push(Partition::new(&clustering, &leaves));
        }
        Ok(partitions)
    }

    fn build_clustering(
        &self,
        cell_index: usize,
        options: SelectionOptions,
        control: &Control,
    ) -> Result<Clustering> {
        let model = &self.models[cell_index / (self.cells.len() / self.models.len())];
        Clustering::new(Arc::clone(model), self.cells[cell_index].min_cluster_size, options, control)
    }

    fn get_leaf_options(&self) -> SelectionOptions {
        SelectionOptions { method: SelectionMethod::Leaf, ..self.selection }
    }
}
