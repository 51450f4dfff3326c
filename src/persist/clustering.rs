//! Saving and loading a [`Clustering`]: its model, its selection options and the caller's metadata.

use std::path::Path;
use std::sync::Arc;

use super::container::{ModelReader, ModelWriter, check_field, create_corrupt_error};
use super::file::{ResultKind, UserMetadata, read_file, write_file, write_metadata};
use super::model::{ModelArrays, read_model};
use crate::hdbscan::Clustering;
use crate::hierarchy::{NONE, SelectionOptions, Supervision};
use crate::util::control::Control;
use crate::util::error::Result;
/// The value of `n_clusters_rule`. A file without that setting uses the rule of format version 1.
const COUNT_RULE: &str = "gain";

impl Clustering {
    /// Writes the clustering, including the fitted rows, to one file. This and every later version can
    /// [`load`](Self::load) it, from Rust or Python. An existing file is replaced atomically.
    ///
    /// ```
    /// use rhdb::{Clustering, Hdbscan, Points};
    ///
    /// let points = Points::new(&[0.0, 1.0, 2.0, 20.0, 21.0, 22.0], 1)?;
    /// let path = std::env::temp_dir().join(format!("example-{}.rhdb", std::process::id()));
    /// Hdbscan::new().min_cluster_size(3).fit(points)?.save(&path)?;
    /// assert_eq!(Clustering::load(&path)?.predict(points)?.labels, [0, 0, 0, 1, 1, 1]);
    /// # std::fs::remove_file(path).ok();
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a file that [`save`](Self::save) wrote. Returns [`Error::Model`](crate::Error::Model) if it is truncated, corrupt
    /// or of a newer format version.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), |bytes| Self::from_bytes(bytes, &Control::new()))
    }

    /// Returns the bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode_clustering(self, &UserMetadata::new())
    }

    /// Reads the output of [`to_bytes`](Self::to_bytes). `control` can cancel the call.
    pub fn from_bytes(bytes: &[u8], control: &Control) -> Result<Self> {
        read_clustering(&ModelReader::new(bytes)?, control)
    }
}

pub(crate) fn encode_clustering(clustering: &Clustering, metadata: &UserMetadata) -> Result<Vec<u8>> {
    encode_with_settings(clustering, metadata, |_| {})
}

/// Encodes `clustering` with the additional settings that `write_settings` writes.
pub(super) fn encode_with_settings(
    clustering: &Clustering,
    metadata: &UserMetadata,
    write_settings: impl FnOnce(&mut ModelWriter),
) -> Result<Vec<u8>> {
    let arrays = ModelArrays::new(&clustering.model)?;
    let mut writer = ModelWriter::default();
    arrays.write_model(&clustering.model, &mut writer);
    writer.write_number("min_cluster_size", clustering.min_cluster_size());
    write_selection(&clustering.selection, &mut writer);
    write_supervision(&clustering.supervision, &mut writer);
    write_settings(&mut writer);
    write_metadata(metadata, &mut writer);
    writer.serialize()
}

pub(super) fn read_clustering(reader: &ModelReader, control: &Control) -> Result<Clustering> {
    let kind = ResultKind::read(reader)?;
    kind.check_loader(kind == ResultKind::Hdbscan)?;
    let (min_cluster_size, selection) = (reader.read_setting("min_cluster_size")?, read_selection(reader)?);
    check_field(min_cluster_size >= 2, "min_cluster_size")?;
    let model = Arc::new(read_model(reader, control)?);
    let supervision = read_supervision(reader, model.spanning_tree.rows())?;
    Clustering::with_supervision(model, min_cluster_size, selection, supervision, control)
}

fn write_selection(selection: &SelectionOptions, writer: &mut ModelWriter) {
    // The pattern is exhaustive, so that a new option cannot be omitted from the file.
    let SelectionOptions {
        method,
        epsilon,
        epsilon_max,
        persistence,
        max_cluster_size,
        allow_single_cluster,
        n_clusters,
        has_legacy_count_rule,
    } = *selection;
    writer.write_string("cluster_selection_method", method.as_str());
    writer.write_number("cluster_selection_epsilon", epsilon);
    epsilon_max.inspect(|distance| writer.write_number("cluster_selection_epsilon_max", distance));
    writer.write_number("cluster_selection_persistence", persistence);
    n_clusters.inspect(|count| writer.write_number("n_clusters", count));
    if n_clusters.is_some() && !has_legacy_count_rule {
        writer.write_string("n_clusters_rule", COUNT_RULE);
    }
    max_cluster_size.inspect(|size| writer.write_number("max_cluster_size", size));
    writer.write_string("allow_single_cluster", allow_single_cluster);
}

fn write_supervision<'a>(supervision: &'a Supervision, writer: &mut ModelWriter<'a>) {
    if let Some(classes) = &supervision.classes {
        writer.write_array("known_labels", classes);
    }
    if !supervision.cannot_link.is_empty() {
        writer.write_array("cannot_link", supervision.cannot_link.as_flattened());
    }
}

fn read_supervision(reader: &ModelReader, row_count: usize) -> Result<Supervision> {
    let mut supervision = Supervision::default();
    if reader.get_dtype("known_labels").is_some() {
        let is_valid = |class: u32| class == NONE || (class as usize) < row_count;
        let classes = reader.read_array("known_labels", None, is_valid)?;
        check_field(classes.len() <= row_count, "known_labels")?;
        supervision.classes = Some(classes.into());
    }
    if reader.get_dtype("cannot_link").is_some() {
        let rows = reader.read_array("cannot_link", None, |row: u32| (row as usize) < row_count)?;
        let (pairs, remainder) = rows.as_chunks();
        check_field(remainder.is_empty() && pairs.iter().all(|[a, b]| a != b), "cannot_link")?;
        supervision.cannot_link = pairs.into();
    }
    Ok(supervision)
}

fn read_selection(reader: &ModelReader) -> Result<SelectionOptions> {
    let count_rule: Option<String> = reader.read_optional_setting("n_clusters_rule")?;
    check_field(count_rule.as_ref().is_none_or(|rule| rule == COUNT_RULE), "n_clusters_rule")?;
    let selection = SelectionOptions {
        method: reader.read_setting("cluster_selection_method")?,
        epsilon: reader.read_setting("cluster_selection_epsilon")?,
        epsilon_max: reader.read_optional_setting("cluster_selection_epsilon_max")?,
        persistence: reader.read_optional_setting("cluster_selection_persistence")?.unwrap_or_default(),
        n_clusters: reader.read_optional_setting("n_clusters")?,
        has_legacy_count_rule: count_rule.is_none(),
        max_cluster_size: reader.read_optional_setting("max_cluster_size")?,
        allow_single_cluster: reader.read_setting("allow_single_cluster")?,
    };
    selection.check_parameters().map(|()| selection).map_err(create_corrupt_error)
}
