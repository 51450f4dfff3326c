//! The spanning tree and the rows in a model file. Reading validates every invariant that queries rely on.
//!
//! The file orders per-row arrays by input row and skips omitted rows. A [`Model`] orders them by slot.

use std::sync::Arc;

use safetensors::Dtype;

use super::container::{Element, ModelReader, ModelWriter, check_field};
use super::file::ResultKind;
use super::insertion::{NeighborArrays, read_insertion_state};
use super::layout::{read_layout, write_layout};
use super::metric::{read_metric, read_positive, write_metric};
use super::sparse::{
    FITTED_PREFIX, SPARSE_METRIC_SETTING, ZERO_WEIGHT_PREFIX, read_inverted_index, read_zero_weight_entries,
    write_sparse_metric, write_sparse_rows,
};
use crate::engine::{Algorithm, AnyIndex, build_transformed_index, with_index};
use crate::hdbscan::Model;
use crate::hdbscan::predict::{NearestEdge, ZeroWeightRows};
use crate::hierarchy::NONE;
use crate::index::Index;
use crate::input::{MAX_ROWS, OwnedRows, quantize_weights};
use crate::kernel::Float;
use crate::metric::{FittedMetric, Omission, Omitted};
use crate::mst::{Edge, SpanningTree};
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};
use crate::util::union_find::UnionFind;

/// Indexed by the codes in the array `omitted_reasons`.
const OMISSION_REASONS: [Omission; 4] =
    [Omission::Nan, Omission::Infinite, Omission::ZeroNorm, Omission::ZeroWeight];
/// Peak bytes per row of [`ModelArrays::new`], excluding the row's values.
const SAVE_BYTES_PER_ROW: usize = 64;
/// Peak bytes per row of loading a model and extracting its clusters, excluding the row's values.
const LOAD_BYTES_PER_ROW: usize = 150;

/// A model's arrays, converted from slot order to the file's order.
pub(super) struct ModelArrays {
    edge_endpoints: Vec<u32>,
    edge_weights: Vec<f64>,
    core_distances: Vec<f64>,
    sample_weights: Option<Vec<f64>>,
    omitted_rows: Vec<u32>,
    omitted_reasons: Vec<u8>,
    zero_weight_neighbors: Vec<u32>,
    zero_weight_distances: Vec<f64>,
    core_neighbors: NeighborArrays,
    /// At most one of these two is not empty.
    f32_rows: Vec<f32>,
    f64_rows: Vec<f64>,
    /// The fitted rows, if the model has an inverted index.
    sparse_rows: Option<OwnedRows>,
}

impl ModelArrays {
    pub fn new(model: &Model) -> Result<Self> {
        let tree = &model.spanning_tree;
        let row_bytes = model.features.as_ref().map_or(0, |rows| rows.0.estimate_row_bytes());
        check_allocation(tree.rows() * (SAVE_BYTES_PER_ROW + row_bytes), || "saving the model".into())?;
        let slots: Vec<u32> = tree.compute_row_slots().into_iter().filter(|&slot| slot != NONE).collect();
        let gather_by_row = |by_slot: &Vec<f64>| slots.iter().map(|&slot| by_slot[slot as usize]).collect();
        let encode_reason =
            |reason| OMISSION_REASONS.iter().take_while(|&&other| other != reason).count() as u8;
        let (omitted_rows, omitted_reasons) =
            tree.omitted.0.iter().map(|&(row, reason)| (row, encode_reason(reason))).unzip();
        let (zero_weight_neighbors, zero_weight_distances) =
            model.zero_weight_rows.nearest_edges.iter().map(|edge| (edge.row, edge.weight)).unzip();
        let (f32_rows, f64_rows) = match model.features.as_deref() {
            Some((_, AnyIndex::F32(index))) => (index.gather_rows(&slots), Vec::new()),
            Some((_, AnyIndex::F64(index))) => (Vec::new(), index.gather_rows(&slots)),
            None => Default::default(),
        };
        let sparse_rows = model.get_inverted_index().map(|index| index.gather_rows(&slots));
        let get_endpoint_rows = |edge: &Edge| [edge.a, edge.b].map(|slot| tree.permutation[slot as usize]);
        Ok(Self {
            edge_endpoints: tree.edges.iter().flat_map(get_endpoint_rows).collect(),
            edge_weights: tree.edges.iter().map(|edge| edge.weight).collect(),
            core_distances: gather_by_row(&tree.slot_core_distances),
            sample_weights: model.weights.as_ref().map(gather_by_row),
            omitted_rows,
            omitted_reasons,
            zero_weight_neighbors,
            zero_weight_distances,
            core_neighbors: NeighborArrays::new(tree, &slots)?,
            f32_rows,
            f64_rows,
            sparse_rows,
        })
    }

    /// Adds the settings of `model`, and these arrays, to `writer`.
    pub fn write_model<'a>(&'a self, model: &'a Model, writer: &mut ModelWriter<'a>) {
        writer.write_string("algorithm", model.engine);
        writer.write_number("min_samples", model.min_samples);
        writer.write_number("alpha", model.alpha);
        writer.write_array("edges", &self.edge_endpoints);
        writer.write_array("edge_weights", &self.edge_weights);
        writer.write_array("core_distances", &self.core_distances);
        self.sample_weights.iter().for_each(|weights| writer.write_array("sample_weight", weights));
        writer.write_array("omitted_rows", &self.omitted_rows);
        writer.write_array("omitted_reasons", &self.omitted_reasons);
        writer.write_array("weightless_neighbors", &self.zero_weight_neighbors);
        writer.write_array("weightless_levels", &self.zero_weight_distances);
        self.core_neighbors.write_with_record(model.record, writer);
        model.layout.iter().for_each(|layout| write_layout(layout, writer));
        if let Some((index, rows)) = model.get_inverted_index().zip(self.sparse_rows.as_ref()) {
            write_sparse_metric(&index.metric, writer);
            write_sparse_rows(rows, FITTED_PREFIX, writer);
            write_sparse_rows(&model.zero_weight_rows.sparse_rows, ZERO_WEIGHT_PREFIX, writer);
        } else if let Some((metric, index)) = model.features.as_deref() {
            write_metric(metric, writer);
            match index {
                AnyIndex::F32(_) => writer.write_array("rows", &self.f32_rows),
                AnyIndex::F64(_) => writer.write_array("rows", &self.f64_rows),
            }
            writer.write_array("weightless_rows", &model.zero_weight_rows.values);
        }
    }
}

/// Distances are compared by their bits, so -0.0 is not valid.
fn is_valid_distance(value: f64) -> bool {
    value >= 0.0 && value.is_sign_positive()
}

/// Reads the model, and rebuilds its search index if it has rows.
pub(super) fn read_model(reader: &ModelReader, control: &Control) -> Result<Model> {
    let (algorithm, min_samples) = (reader.read_setting("algorithm")?, reader.read_setting("min_samples")?);
    let alpha = read_positive(reader, "alpha")?;
    check_field(algorithm != Algorithm::Auto, "algorithm")?;
    check_field(min_samples > 0, "min_samples")?;
    check_allocation(estimate_load_bytes(reader), || "loading the model".into())?;
    let core_distances = reader.read_array("core_distances", None, is_valid_distance)?;
    let kept_count = core_distances.len();
    let omitted = read_omitted_rows(reader, kept_count)?;
    let kept_rows = omitted.list_included_rows(kept_count + omitted.0.len());
    let read_indexed_rows = |dtype| read_rows(reader, dtype, kept_count, algorithm, control);
    let mut rows = match reader.read_optional_setting(SPARSE_METRIC_SETTING)? {
        Some(metric) => {
            check_field(algorithm == Algorithm::Brute, "algorithm")?;
            Some(read_inverted_index(reader, metric, kept_count, control)?)
        }
        None => reader.get_dtype("rows").map(read_indexed_rows).transpose()?,
    };

    // The new index maps each slot to a position in the file's arrays. The model needs the input row.
    let positions: Vec<u32> = rows
        .as_ref()
        .map_or_else(|| (0..kept_count as u32).collect(), |(_, index)| index.permutation().to_vec());
    let order: Vec<u32> = positions.iter().map(|&position| kept_rows[position as usize]).collect();
    if let Some((_, index)) = &mut rows {
        with_index!(index, index => index.permutation.clone_from(&order));
    }
    let gather_by_slot =
        |values: &[f64]| positions.iter().map(|&position| values[position as usize]).collect();

    let weights = read_sample_weights(reader, kept_count)?.as_deref().map(gather_by_slot);
    let mut tree = SpanningTree {
        core_neighbors: Default::default(),
        edges: Vec::new(),
        permutation: order,
        slot_core_distances: gather_by_slot(&core_distances),
        omitted,
    };
    let slots = tree.compute_row_slots();
    if ResultKind::read(reader)? != ResultKind::Dbscan {
        tree.edges = read_edges(reader, &tree.slot_core_distances, &slots)?;
    }
    let zero_weight_rows =
        read_zero_weight_rows(reader, &tree.omitted, &slots, rows.as_ref().map(|rows| &rows.0))?;
    let mut model = Model::new(tree, weights, algorithm, rows.map(Arc::new), min_samples, alpha);
    model.zero_weight_rows = zero_weight_rows;
    read_insertion_state(reader, &mut model, &positions, &slots)?;
    if let Some(layout) = read_layout(reader)? {
        // Queries and centers read the layout's row for each slot, and pass its coordinates to the index.
        let has_position = |&row: &u32| !layout.get_position(row)[0].is_nan();
        let is_consistent = model
            .input_metric()
            .is_some_and(|metric| [metric.column_count(), metric.kernel.dim] == [layout.n_components(); 2])
            && model.spanning_tree.rows() == layout.embeddings.rows()
            && model.spanning_tree.permutation.iter().all(has_position);
        check_field(is_consistent, "the layout")?;
        model.layout = Some(Arc::new(layout));
    }
    control.check_cancelled().map(|()| model)
}

/// Returns an upper bound on the bytes that loading allocates, from the sizes of the file's arrays.
fn estimate_load_bytes(reader: &ModelReader) -> usize {
    let row_count =
        reader.get_byte_count("core_distances") / size_of::<f64>() + reader.get_byte_count("omitted_reasons");
    let value_bytes: usize =
        ["rows", "weightless_rows", "map_matrix"].map(|name| reader.get_byte_count(name)).iter().sum();
    row_count * LOAD_BYTES_PER_ROW + 2 * value_bytes
}

fn read_omitted_rows(reader: &ModelReader, kept_count: usize) -> Result<Omitted> {
    let codes =
        reader.read_array("omitted_reasons", None, |code: u8| usize::from(code) < OMISSION_REASONS.len())?;
    let row_count = kept_count + codes.len();
    check_field((1..=MAX_ROWS).contains(&row_count), "the number of rows")?;
    let rows = reader.read_array("omitted_rows", Some(codes.len()), |row: u32| (row as usize) < row_count)?;
    check_field(rows.is_sorted_by(|a, b| a < b), "omitted_rows")?;
    Ok(Omitted(
        rows.iter().zip(&*codes).map(|(&row, &code)| (row, OMISSION_REASONS[usize::from(code)])).collect(),
    ))
}

/// Reads the sample weights, if any. They must already be quantized, so that their sums are exact.
fn read_sample_weights(reader: &ModelReader, kept_count: usize) -> Result<Option<Vec<f64>>> {
    if reader.get_dtype("sample_weight").is_none() {
        return Ok(None);
    }
    // Only DBSCAN keeps the rows of weight 0 in its index.
    let allows_zero = ResultKind::read(reader)? == ResultKind::Dbscan;
    let is_valid_weight = |weight: f64| weight > 0.0 || allows_zero && weight == 0.0;
    let weights = reader.read_array("sample_weight", Some(kept_count), is_valid_weight)?;
    check_field(
        quantize_weights(&weights, kept_count).is_ok_and(|quantized| quantized == *weights),
        "sample_weight",
    )?;
    Ok(Some(weights.into_owned()))
}

/// Reads the fitted metric and the transformed rows, and builds the index that `algorithm` uses.
fn read_rows(
    reader: &ModelReader,
    dtype: Dtype,
    kept_count: usize,
    algorithm: Algorithm,
    control: &Control,
) -> Result<(FittedMetric, AnyIndex<'static>)> {
    let metric = read_metric(reader, dtype == Dtype::F64)?;
    check_field(algorithm != Algorithm::BallTree || metric.kernel.norm.exponent() >= 1.0, "algorithm")?;
    let index = match dtype {
        Dtype::F64 => AnyIndex::F64(read_index(reader, &metric, kept_count, algorithm, control)?),
        _ => AnyIndex::F32(read_index(reader, &metric, kept_count, algorithm, control)?),
    };
    Ok((metric, index))
}

fn read_index<T: Float + Element>(
    reader: &ModelReader,
    metric: &FittedMetric,
    kept_count: usize,
    algorithm: Algorithm,
    control: &Control,
) -> Result<Index<'static, T>> {
    // A fit scales the rows so that the difference of any two values is finite.
    let is_in_range = |value: T| (value + value + value + value).to_f64().is_finite();
    let values = reader.read_array("rows", Some(kept_count * metric.kernel.dim), is_in_range)?;
    build_transformed_index(&values, metric, algorithm, control)
}

fn is_kept_row(slots: &[u32], row: u32) -> bool {
    slots.get(row as usize).is_some_and(|&slot| slot != NONE)
}

/// Reads the edges, and verifies that they form a sorted spanning tree of mutual reachability distances.
fn read_edges(reader: &ModelReader, core_distances: &[f64], slots: &[u32]) -> Result<Vec<Edge>> {
    let edge_count = core_distances.len().saturating_sub(1);
    let endpoints = reader.read_array("edges", Some(2 * edge_count), |row| is_kept_row(slots, row))?;
    let weights = reader.read_array("edge_weights", Some(edge_count), is_valid_distance)?;
    check_field(weights.is_sorted(), "edge_weights")?;
    let create_edge = |(rows, &weight): (&[u32], _)| Edge {
        a: slots[rows[0] as usize],
        b: slots[rows[1] as usize],
        weight,
    };
    let edges: Vec<Edge> = endpoints.chunks(2).zip(&*weights).map(create_edge).collect();
    // n - 1 edges without a cycle span all n rows.
    let mut components = UnionFind::new(core_distances.len());
    let is_tree_edge = |&Edge { a, b, weight }: &Edge| {
        weight >= core_distances[a as usize].max(core_distances[b as usize])
            && components.union(a, b).is_some()
    };
    check_field(edges.iter().all(is_tree_edge), "the spanning tree").map(|()| edges)
}

/// Reads the edge that attaches each zero-weight row to the tree, and the row's values if there is a `metric`.
fn read_zero_weight_rows(
    reader: &ModelReader,
    omitted: &Omitted,
    slots: &[u32],
    metric: Option<&FittedMetric>,
) -> Result<ZeroWeightRows> {
    let rows = omitted.select_rows(Omission::ZeroWeight);
    let is_valid_neighbor = |row| row == NONE || is_kept_row(slots, row);
    let neighbors = reader.read_array("weightless_neighbors", Some(rows.len()), is_valid_neighbor)?;
    let distances = reader.read_array("weightless_levels", Some(rows.len()), is_valid_distance)?;
    let attachments = neighbors
        .iter()
        .zip(&*distances)
        .map(|(&row, &distance)| NearestEdge { row, weight: distance })
        .collect();
    if let Some(metric) = metric.filter(|metric| metric.sparse.is_some()) {
        let sparse_rows = read_zero_weight_entries(reader, metric, rows.len())?;
        return Ok(ZeroWeightRows { rows, nearest_edges: attachments, values: Vec::new(), sparse_rows });
    }
    let read_values = |metric: &FittedMetric| {
        reader.read_array("weightless_rows", Some(rows.len() * metric.column_count()), f64::is_finite)
    };
    let values = metric.map(read_values).transpose()?.unwrap_or_default().into_owned();
    Ok(ZeroWeightRows { rows, nearest_edges: attachments, values, ..Default::default() })
}
