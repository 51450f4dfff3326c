//! Saving and loading a [`LabelMatch`], in the container of a model file.

use std::path::Path;

use strum::VariantArray;

use super::container::{ModelReader, ModelWriter, check_field};
use super::file::{ResultKind, read_file, write_file};
use crate::input::MAX_ROWS;
use crate::matching::{ClusterEvent, EventKind, LabelMatch};
use crate::util::error::{Error, Result, check_allocation};

/// The kind, both ids, both sizes and the overlap.
const EVENT_FIELD_COUNT: usize = 6;
/// The label of a row with a NaN.
const MIN_LABEL: i32 = -3;
/// A match adds at most [`MAX_ROWS`] ids, so that ids up to this do not overflow in any chain.
const MAX_NEXT_ID: i64 = i64::MAX / 2;
/// An upper bound on the bytes per row that saving or loading allocates, besides the file's.
const BYTES_PER_ROW: usize = 64;

impl LabelMatch {
    /// Writes the match to one file, from which a later process can continue the chain. An existing file is
    /// replaced atomically.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a file that [`save`](Self::save) wrote, from Rust or Python.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), Self::from_bytes)
    }

    /// Returns the bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        check_allocation(self.row_labels.len() * BYTES_PER_ROW, || "saving the label match".into())?;
        let (keys, key_rows): (Vec<u128>, Vec<u32>) = self.keys.iter().copied().unzip();
        let events: Vec<_> = self.events.iter().copied().map(ClusterEvent::to_fields).collect();
        let mut writer = ModelWriter::default();
        ResultKind::Match.write(&mut writer);
        writer.write_number("next_id", self.next_id);
        writer.write_array("labels", &self.row_labels);
        writer.write_array("ids", &self.ids);
        writer.write_array::<u8>("keys", bytemuck::cast_slice(&keys));
        writer.write_array("key_rows", &key_rows);
        writer.write_array("events", events.as_flattened());
        writer.serialize()
    }

    /// Reads the output of [`to_bytes`](Self::to_bytes).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let reader = ModelReader::new(bytes)?;
        if ResultKind::read(&reader)? != ResultKind::Match {
            return Err(Error::Model("is a model, not a saved label match".into()));
        }
        let next_id = reader.read_setting("next_id")?;
        check_field((0..=MAX_NEXT_ID).contains(&next_id), "next_id")?;
        check_allocation(3 * bytes.len(), || "loading the label match".into())?;
        let ids = reader.read_array("ids", None, |id| (0..next_id).contains(&id))?.into_owned();
        let mut sorted_ids = ids.clone();
        sorted_ids.sort_unstable();
        check_field(sorted_ids.is_sorted_by(|a, b| a < b), "ids")?;
        let is_valid_label = |label: i32| label >= MIN_LABEL && i64::from(label) < ids.len() as i64;
        let row_labels = reader.read_array("labels", None, is_valid_label)?.into_owned();
        check_field(row_labels.len() <= MAX_ROWS, "the number of rows")?;
        let (keys, events) = (read_keys(&reader, row_labels.len())?, read_events(&reader)?);
        Ok(Self { row_labels, ids, next_id, keys, events })
    }
}

fn read_keys(reader: &ModelReader, row_count: usize) -> Result<Vec<(u128, u32)>> {
    let rows = reader.read_array("key_rows", None, |row: u32| (row as usize) < row_count)?;
    let bytes = reader.read_array("keys", Some(rows.len() * size_of::<u128>()), |_: u8| true)?;
    let keys: Vec<_> =
        bytes.as_chunks().0.iter().map(|&key| u128::from_le_bytes(key)).zip(rows.iter().copied()).collect();
    let is_valid = [0, row_count].contains(&keys.len()) && keys.is_sorted_by(|a, b| a.0 < b.0);
    check_field(is_valid, "keys").map(|()| keys)
}

fn read_events(reader: &ModelReader) -> Result<Vec<ClusterEvent>> {
    let values = reader.read_array("events", None, |value: i64| value >= -1)?;
    let (records, remainder) = values.as_chunks::<EVENT_FIELD_COUNT>();
    let decode_event = |&[kind, previous_id, id, previous_size, size, overlap]: &[i64; EVENT_FIELD_COUNT]| {
        let [kind, previous_size, size, overlap] =
            [kind, previous_size, size, overlap].map(|value| usize::try_from(value).ok());
        let kind = *EventKind::VARIANTS.get(kind?)?;
        Some(ClusterEvent {
            kind,
            previous_id,
            id,
            previous_size: previous_size?,
            size: size?,
            overlap: overlap?,
        })
    };
    let events: Vec<_> = records.iter().map_while(decode_event).collect();
    check_field(remainder.is_empty() && events.len() == records.len(), "events").map(|()| events)
}

impl ClusterEvent {
    /// Returns the fields in order of declaration, with the position of the kind in [`EventKind`].
    pub(crate) fn to_fields(self) -> [i64; EVENT_FIELD_COUNT] {
        let Self { kind, previous_id, id, previous_size, size, overlap } = self;
        [kind as i64, previous_id, id, previous_size as i64, size as i64, overlap as i64]
    }
}
