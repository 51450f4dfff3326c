//! Saving and loading a [`DbscanClusters`]: its model, its settings and its labels.

use std::path::Path;
use std::sync::Arc;

use super::container::{ModelReader, ModelWriter, check_field};
use super::file::{ResultKind, UserMetadata, read_file, write_file, write_metadata};
use super::model::{ModelArrays, read_model};
use crate::dbscan::{DbscanClusters, DbscanModel, DbscanSettings, LabeledModel};
use crate::hdbscan::ClusterMembers;
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

/// The label in a file of every row that is in no cluster.
const NOISE_CODE: u32 = u32::MAX;

impl DbscanClusters {
    /// Writes the result, including the fitted rows, to one file, as
    /// [`Clustering::save`](crate::Clustering::save) does.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a file that [`save`](Self::save) wrote. Returns [`Error::Model`](crate::Error::Model) if it is
    /// truncated, corrupt, of a newer format version, or a [`Clustering`](crate::Clustering).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), |bytes| Self::from_bytes(bytes, &Control::new()))
    }

    /// Returns the bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode_dbscan(&self.model, &UserMetadata::new())
    }

    /// Reads the output of [`to_bytes`](Self::to_bytes). `control` can cancel the call.
    ///
    /// ```
    /// use rhdb::{Control, Dbscan, DbscanClusters, Points};
    ///
    /// let clusters = Dbscan::new(1.0).min_samples(2).fit(Points::new(&[0.0, 1.0, 9.0], 1)?)?;
    /// assert_eq!(DbscanClusters::from_bytes(&clusters.to_bytes()?, &Control::new())?, clusters);
    /// # Ok::<(), rhdb::Error>(())
    /// ```
    pub fn from_bytes(bytes: &[u8], control: &Control) -> Result<Self> {
        read_dbscan(&ModelReader::new(bytes)?, control)
    }
}

pub(crate) fn encode_dbscan(dbscan: &DbscanModel, metadata: &UserMetadata) -> Result<Vec<u8>> {
    let ClusterMembers { model, labels, .. } = dbscan.get_members();
    let arrays = ModelArrays::new(model)?;
    check_allocation(labels.len() * size_of::<u32>(), || "saving the model".into())?;
    let codes: Vec<u32> = labels.iter().map(|&label| label.try_into().unwrap_or(NOISE_CODE)).collect();
    let DbscanSettings { eps, min_cluster_size, has_border_rows, graph_checksum } = dbscan.settings;
    let mut writer = ModelWriter::default();
    (if has_border_rows { ResultKind::Dbscan } else { ResultKind::Cut }).write(&mut writer);
    arrays.write_model(model, &mut writer);
    writer.write_number("eps", eps);
    min_cluster_size.inspect(|size| writer.write_number("min_cluster_size", size));
    graph_checksum.inspect(|checksum| writer.write_number("graph_crc32", checksum));
    writer.write_array("labels", &codes);
    write_metadata(metadata, &mut writer);
    writer.serialize()
}

pub(super) fn read_dbscan(reader: &ModelReader, control: &Control) -> Result<DbscanClusters> {
    let kind = ResultKind::read(reader)?;
    kind.check_loader(matches!(kind, ResultKind::Dbscan | ResultKind::Cut))?;
    let settings = DbscanSettings {
        eps: reader.read_setting("eps")?,
        min_cluster_size: reader.read_optional_setting("min_cluster_size")?,
        has_border_rows: kind == ResultKind::Dbscan,
        graph_checksum: reader.read_optional_setting("graph_crc32")?,
    };
    check_field(settings.eps >= 0.0, "eps")?;
    let model = Arc::new(read_model(reader, control)?);
    let row_count = model.spanning_tree.rows();
    let is_valid_code = |code: u32| code == NOISE_CODE || (code as usize) < row_count;
    let codes = reader.read_array("labels", Some(row_count), is_valid_code)?;
    let mut labels: Vec<i64> =
        codes.iter().map(|&code| if code == NOISE_CODE { -1 } else { code.into() }).collect();
    model.spanning_tree.omitted.mark_labels(&mut labels);
    let clusters = DbscanClusters::from_labels(LabeledModel { model, labels }, settings);
    // The center of a cluster requires a member of positive weight.
    let slots_by_label = clusters.model.get_members().group_slots_by_label();
    check_field(slots_by_label.iter().all(|slots| !slots.is_empty()), "labels").map(|()| clusters)
}
