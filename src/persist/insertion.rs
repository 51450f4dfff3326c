//! The parts of a model file that only an insertion uses. All of them are optional.

use super::container::{ModelReader, ModelWriter, check_field};
use crate::engine::Algorithm;
use crate::hdbscan::{FitRecord, Model};
use crate::mst::SpanningTree;
use crate::neighbors::{CoreNeighbors, Descent};
use crate::util::csr::Csr;
use crate::util::error::{Result, check_allocation};

/// [`CoreNeighbors`] in the file's order, with input rows instead of slots.
#[derive(Default)]
pub(super) struct NeighborArrays {
    counts: Vec<u32>,
    rows: Vec<u32>,
}

impl NeighborArrays {
    /// `slots` are the slots of the kept rows, in input order.
    pub fn new(tree: &SpanningTree, slots: &[u32]) -> Result<Self> {
        let (lists, mut arrays) = (&tree.core_neighbors.0, Self::default());
        if lists.value_count() == 0 {
            return Ok(arrays);
        }
        check_allocation(size_of::<u32>() * (lists.value_count() + slots.len()), || {
            "saving the model".into()
        })?;
        arrays.counts = slots.iter().map(|&slot| lists[slot as usize].len() as u32).collect();
        arrays.rows.reserve_exact(lists.value_count());
        for &slot in slots {
            arrays
                .rows
                .extend(lists[slot as usize].iter().map(|&neighbor| tree.permutation[neighbor as usize]));
        }
        Ok(arrays)
    }

    /// Adds these arrays and `record` to `writer`.
    pub fn write_with_record<'a>(&'a self, record: FitRecord, writer: &mut ModelWriter<'a>) {
        let FitRecord { algorithm, descent: Descent { seed, neighbors }, is_f32, omitted_weight } = record;
        writer.write_string("requested_algorithm", algorithm);
        writer.write_number("seed", seed);
        neighbors.inspect(|count| writer.write_number("n_neighbors", count));
        writer.write_string("input_is_f32", is_f32);
        writer.write_number("omitted_weight", omitted_weight);
        if !self.counts.is_empty() {
            writer.write_array("core_neighbor_counts", &self.counts);
            writer.write_array("core_neighbors", &self.rows);
        }
    }
}

/// Replaces the inferred record of `model` by the file's, and reads its core neighbors. `positions` has the
/// position of each slot among the kept rows, and `row_slots` the slot of each input row.
pub(super) fn read_insertion_state(
    reader: &ModelReader,
    model: &mut Model,
    positions: &[u32],
    row_slots: &[u32],
) -> Result<()> {
    if let Some(algorithm) = reader.read_optional_setting("requested_algorithm")? {
        check_field([Algorithm::Auto, model.engine].contains(&algorithm), "requested_algorithm")?;
        let descent = Descent {
            seed: reader.read_setting("seed")?,
            neighbors: reader.read_optional_setting("n_neighbors")?,
        };
        let omitted_weight: f64 = reader.read_setting("omitted_weight")?;
        check_field(omitted_weight >= 0.0 && omitted_weight.is_finite(), "omitted_weight")?;
        model.record =
            FitRecord { algorithm, descent, is_f32: reader.read_setting("input_is_f32")?, omitted_weight };
    }
    if reader.get_dtype("core_neighbors").is_none() {
        return Ok(());
    }
    check_allocation(2 * reader.get_byte_count("core_neighbors"), || "loading the model".into())?;
    let counts = reader.read_array("core_neighbor_counts", Some(positions.len()), |_: u32| true)?;
    let mut offsets = vec![0];
    counts.iter().for_each(|&count| offsets.push(offsets[offsets.len() - 1] + count as usize));
    let is_kept_row =
        |row: u32| row_slots.get(row as usize).is_some_and(|&slot| (slot as usize) < positions.len());
    let rows = reader.read_array("core_neighbors", offsets.last().copied(), is_kept_row)?;
    let mut lists = Csr::with_capacity(positions.len(), rows.len());
    for &position in positions {
        let neighbors = &rows[offsets[position as usize]..offsets[position as usize + 1]];
        lists.push_list(neighbors.iter().map(|&row| row_slots[row as usize]));
    }
    model.spanning_tree.core_neighbors = CoreNeighbors(lists);
    Ok(())
}
