//! Validated query rows, and the scheduling of their searches in groups of [`LANES`].

use rayon::prelude::*;

use super::nearest_edge::NearestEdgeHandler;
use super::precomputed::{find_nearest_edge, find_nearest_reference};
use crate::engine::{Algorithm, with_index};
use crate::hdbscan::model::{Model, NearestEdge};
use crate::hdbscan::reference_set::ReferenceSet;
use crate::hierarchy::NONE;
use crate::index::{Index, Searcher};
use crate::input::{Data, Entries};
use crate::kernel::{Block, Float, LANES};
use crate::metric::{Omission, Omitted, Rows};
use crate::neighbors::{PrecomputedQueries, SlotDistance, TopK};
use crate::util::control::Control;
use crate::util::error::{Error, Result};

/// The maximum number of queries per search task. More amortize its scratch buffers; fewer balance the load.
const MAX_TASK_QUERIES: usize = 8 * LANES;
/// Small batches are split into this many tasks per thread, for load balancing.
const TASKS_PER_THREAD: usize = 4;
/// The number of queries per task that finds their start leaves, which costs much less than a search.
const LEAF_LOOKUP_TASK_QUERIES: usize = 8 * MAX_TASK_QUERIES;

/// The remedy for a query of the fitted rows that needs their distances, which the model does not store.
pub(super) const PASS_DISTANCES_REMEDY: &str = "Pass the distances as the query rows";

pub(super) enum QuerySource<'a> {
    NewRows(Rows<'a>),
    /// The row-major coordinates of new rows in the model's layout.
    PlacedRows(Vec<f32>),
    /// The slot of each fitted row, or [`NONE`].
    FittedRows(Vec<u32>),
    Precomputed(PrecomputedQueries<'a>),
}

pub(super) struct QueryBatch<'a> {
    pub model: &'a Model,
    pub source: QuerySource<'a>,
    pub row_count: usize,
    /// The rows that are invalid under the metric.
    pub omitted: Omitted,
    pub control: &'a Control,
}

/// One query row and the destination of its result.
pub(super) struct QueryItem<O> {
    start_leaf: u32,
    pub row: u32,
    pub output: O,
}

impl<'a> QueryBatch<'a> {
    /// Validates `data` as new rows for `model`.
    pub fn new(model: &'a Model, data: Data<'a>, control: &'a Control) -> Result<Self> {
        let (source, omitted) = match (model.features.as_deref(), data) {
            (None, _) => (
                QuerySource::Precomputed(PrecomputedQueries::new(
                    model.spanning_tree.compute_row_slots(),
                    data,
                )?),
                Omitted::default(),
            ),
            (Some((metric, _)), Data::Points(points)) => match &model.layout {
                Some(layout) => {
                    let (coordinates, omitted) = layout.place_rows(&points.into(), control)?;
                    (QuerySource::PlacedRows(coordinates), omitted)
                }
                None => (QuerySource::NewRows(Rows { points, metric }), metric.validate_queries(points)?),
            },
            (Some(_), Data::Graph(_)) => {
                let message =
                    "the model was fitted on feature vectors, but the new rows are a graph. Pass Points";
                return Err(Error::Data(message.into()));
            }
        };
        Ok(Self { model, source, row_count: data.rows(), omitted, control })
    }

    /// The batch of the rows that `model` was fitted on. Zero-weight rows are valid queries.
    pub fn from_fitted_rows(model: &'a Model, control: &'a Control) -> Self {
        let invalid_rows =
            model.spanning_tree.omitted.0.iter().filter(|entry| entry.1 != Omission::ZeroWeight);
        let (source, omitted) = (
            QuerySource::FittedRows(model.spanning_tree.compute_row_slots()),
            Omitted(invalid_rows.copied().collect()),
        );
        Self { model, source, row_count: model.spanning_tree.rows(), omitted, control }
    }

    /// Finds the edge that attaches each row to the spanning tree.
    pub fn find_nearest_edges(&self) -> Result<Vec<NearestEdge>> {
        if let QuerySource::FittedRows(slots) = &self.source {
            let make_self_loop = |(row, &slot)| {
                if slot == NONE { NearestEdge::NONE } else { NearestEdge { row, weight: 0.0 } }
            };
            let mut edges: Vec<NearestEdge> = (0..).zip(slots).map(make_self_loop).collect();
            self.model.zero_weight_rows.iter().for_each(|(row, edge)| edges[row as usize] = edge);
            return Ok(edges);
        }
        let mut edges = self.search_edges(None, &|_| true)?;
        // An approximate fit may have missed a row's minimum edge. A query that duplicates a fitted row
        // attaches to that row, so that it gets the fitted outputs.
        if self.model.engine == Algorithm::NnDescent {
            self.attach_duplicates(&self.model.build_reference_subset(|_| true), &mut edges)?;
        }
        Ok(edges)
    }

    /// Replaces the edge of each query that is at distance 0 from a row of `references` by an edge to it.
    pub fn attach_duplicates(&self, references: &ReferenceSet, edges: &mut [NearestEdge]) -> Result<()> {
        let nearest_rows = self.search_edges(Some(references), &|_| true)?;
        let duplicates = edges.iter_mut().zip(nearest_rows).filter(|(_, nearest)| nearest.weight == 0.0);
        duplicates.for_each(|(edge, nearest)| *edge = nearest);
        Ok(())
    }

    /// Replaces each noise label by the label of the nearest of the clusters' `members`.
    pub fn label_noise(
        &self,
        members: &ReferenceSet,
        fitted_labels: &[i64],
        labels: &mut [i64],
    ) -> Result<()> {
        let edges = self.search_edges(Some(members), &|row| labels[row] < 0)?;
        for (label, edge) in labels.iter_mut().zip(edges).filter(|(_, edge)| edge.row != NONE) {
            *label = fitted_labels[edge.row as usize];
        }
        Ok(())
    }

    /// Finds an edge for each query row that satisfies `is_selected`: to the nearest row of `subset`, or
    /// without a subset to the fitted row of minimum mutual reachability.
    pub fn search_edges(
        &self,
        subset: Option<&ReferenceSet>,
        is_selected: &dyn Fn(usize) -> bool,
    ) -> Result<Vec<NearestEdge>> {
        let (model, mut edges) = (self.model, vec![NearestEdge::NONE; self.row_count]);
        let items = self.make_items(edges.iter_mut(), is_selected);
        if let QuerySource::Precomputed(queries) = &self.source {
            self.for_each_precomputed_row("prediction", queries, items, |item, neighbors| {
                *item.output = match subset {
                    Some(references) => find_nearest_reference(model, references, neighbors),
                    None => find_nearest_edge(model, neighbors),
                }
            })?;
        } else {
            let (_, index) = model.get_features("assign_noise for the fitted rows", PASS_DISTANCES_REMEDY)?;
            with_index!(index, index => self.search_index(index, subset, items)?);
        }
        Ok(edges)
    }

    /// [`search_edges`](Self::search_edges) for feature vectors.
    fn search_index<T: Float>(
        &self,
        index: &Index<T>,
        subset: Option<&ReferenceSet>,
        mut items: Vec<QueryItem<&mut NearestEdge>>,
    ) -> Result<()> {
        let (model, mut reachability) = (self.model, self.model.mutual_reachability());
        if subset.is_some() {
            // With all core distances 0 and alpha 1, mutual reachability is the plain distance.
            reachability.alpha = 1.0;
        } else if model
            .spanning_tree
            .slot_core_distances
            .first()
            .is_none_or(|distance| distance.is_infinite())
        {
            // The fitted rows weigh less than `min_samples`, so every core distance is infinite.
            return Ok(());
        }
        let references = subset.unwrap_or_else(|| model.get_reference_set());
        self.sort_by_leaf(index, &mut items);
        self.run_tasks("prediction", items, |items| {
            let mut searcher = index.create_searcher(self.control);
            let mut top_k = TopK::new(index, model.min_samples, model.weights.as_deref());
            let mut handler = NearestEdgeHandler::new(index, references, reachability);
            self.for_each_group(index, &mut searcher, items, |searcher, items| {
                let core_rdists =
                    if subset.is_some() { Block::splat(T::ZERO) } else { top_k.search_kth_rdists(searcher) };
                handler.search_edges(searcher, &core_rdists[..items.len()]);
                items
                    .iter_mut()
                    .enumerate()
                    .for_each(|(lane, item)| *item.output = handler.get_best_edge(lane));
            });
            Ok(())
        })
    }

    /// Pairs each valid row that satisfies `is_selected` with its entry of `outputs`, which has one per row.
    pub fn make_items<O>(
        &self,
        outputs: impl Iterator<Item = O>,
        is_selected: &dyn Fn(usize) -> bool,
    ) -> Vec<QueryItem<O>> {
        let mut omitted = self.omitted.0.iter().peekable();
        let items = (0..).zip(outputs).map(|(row, output)| QueryItem { start_leaf: 0, row, output });
        items
            .filter(|item| {
                omitted.next_if(|entry| entry.0 == item.row).is_none() && is_selected(item.row as usize)
            })
            .collect()
    }

    /// Sorts the queries by a nearby leaf, so that the queries of one group visit the same nodes.
    pub fn sort_by_leaf<T: Float, O: Send>(&self, index: &Index<T>, items: &mut [QueryItem<O>]) {
        if items.len() < 2 || index.len() == 0 || index.as_inverted().is_some() {
            return;
        }
        items.par_chunks_mut(LEAF_LOOKUP_TASK_QUERIES).filter(|_| !self.control.is_cancelled()).for_each(
            |items| {
                let mut row = vec![T::ZERO; index.dim()];
                for item in items {
                    self.write_transformed_row(index, item.row, &mut row);
                    item.start_leaf = index.find_start_leaf(&row) as u32;
                }
            },
        );
        items.par_sort_unstable_by_key(|item| item.start_leaf);
    }

    /// Runs `task` on chunks of `items` in parallel, as the progress stage `stage`.
    pub fn run_tasks<O: Send>(
        &self,
        stage: &'static str,
        mut items: Vec<QueryItem<O>>,
        task: impl Fn(&mut [QueryItem<O>]) -> Result<()> + Sync,
    ) -> Result<()> {
        self.control.begin_stage(stage, items.len())?;
        let chunk_size = items.len().div_ceil(TASKS_PER_THREAD * rayon::current_num_threads());
        items.par_chunks_mut(chunk_size.next_multiple_of(LANES).clamp(LANES, MAX_TASK_QUERIES)).try_for_each(
            |items| {
                task(items)?;
                self.control.advance(items.len())
            },
        )
    }

    /// Calls `process_row` in parallel for each item, with its finite distances to the fitted rows.
    pub fn for_each_precomputed_row<O: Send>(
        &self,
        stage: &'static str,
        queries: &PrecomputedQueries,
        items: Vec<QueryItem<O>>,
        process_row: impl Fn(&mut QueryItem<O>, &mut [SlotDistance]) + Sync,
    ) -> Result<()> {
        self.run_tasks(stage, items, |items| {
            let mut neighbors = Vec::new();
            items.iter_mut().try_for_each(|item| {
                queries.read_row(item.row, &mut neighbors)?;
                process_row(item, &mut neighbors);
                self.control.check_cancelled()
            })
        })
    }

    /// Calls `search_group` for up to [`LANES`] items at a time, which are the queries of `searcher`.
    pub fn for_each_group<T: Float, O>(
        &self,
        index: &Index<T>,
        searcher: &mut Searcher<T>,
        items: &mut [QueryItem<O>],
        mut search_group: impl FnMut(&mut Searcher<T>, &mut [QueryItem<O>]),
    ) {
        if index.as_inverted().is_some() {
            for items in items.chunks_mut(LANES) {
                searcher.set_sparse_queries(items.len(), &|lane, entries| {
                    self.read_entries(items[lane].row, entries)
                });
                search_group(searcher, items);
            }
            return;
        }
        let rows = self.transform_rows(index, items);
        for (items, rows) in items.chunks_mut(LANES).zip(rows.chunks(LANES * index.dim())) {
            searcher.set_external_queries(rows);
            search_group(searcher, items);
        }
    }

    /// Returns the rows of `items` in the coordinates of the index, row-major.
    pub fn transform_rows<T: Float, O>(&self, index: &Index<T>, items: &[QueryItem<O>]) -> Vec<T> {
        let mut rows = vec![T::ZERO; items.len() * index.dim()];
        for (item, row) in items.iter().zip(rows.chunks_mut(index.dim())) {
            self.write_transformed_row(index, item.row, row);
        }
        rows
    }

    /// Writes query `row` as the model's inverted index reads it.
    pub fn read_entries(&self, row: u32, entries: &mut Entries) {
        match (&self.source, self.model.get_inverted_index()) {
            (QuerySource::NewRows(rows), _) => rows.read_entries(row, entries),
            (QuerySource::FittedRows(slots), Some(index)) => {
                self.model.read_fitted_entries(index, row, slots[row as usize], entries)
            }
            _ => unreachable!("the model has no inverted index"),
        }
    }

    /// Writes query `row` to `output` in the coordinates of the index.
    fn write_transformed_row<T: Float>(&self, index: &Index<T>, row: u32, output: &mut [T]) {
        match (&self.source, self.model.features.as_deref()) {
            (QuerySource::NewRows(rows), _) => rows.write_row(row, output),
            (QuerySource::PlacedRows(coordinates), Some((metric, _))) => {
                metric.transform.apply(&coordinates[row as usize * index.dim()..][..index.dim()], output)
            }
            (QuerySource::FittedRows(slots), Some((metric, _))) => match slots[row as usize] {
                NONE => metric.transform.apply(self.model.zero_weight_rows.get_coordinates(row), output),
                slot => index.reconstruct_row(slot as usize, output),
            },
            _ => unreachable!("a model of precomputed distances has no index"),
        }
        Rows::replace_overflow(output);
    }
}
