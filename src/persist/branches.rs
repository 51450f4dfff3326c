//! Saving and loading [`Branches`]: the file of its clustering, with the parameters of the detection.

use std::path::Path;

use super::clustering::{encode_with_settings, read_clustering};
use super::container::{ModelReader, ModelWriter, create_corrupt_error};
use super::file::{UserMetadata, read_file, write_file};
use crate::hdbscan::{BranchOptions, Branches};
use crate::util::control::Control;
use crate::util::error::{Error, Result};

impl Branches {
    /// Writes the file of [`Clustering::save`](crate::Clustering::save), with the parameters of the branches.
    /// [`Clustering::load`](crate::Clustering::load) can read it too.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_file(path.as_ref(), &self.to_bytes()?)
    }

    /// Reads a file that [`save`](Self::save) wrote, and detects the same branches again.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        read_file(path.as_ref(), |bytes| Self::from_bytes(bytes, &Control::new()))
    }

    /// Returns the bytes that [`save`](Self::save) writes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        encode_branches(self, &UserMetadata::new())
    }

    /// Reads the output of [`to_bytes`](Self::to_bytes). `control` can cancel the call.
    pub fn from_bytes(bytes: &[u8], control: &Control) -> Result<Self> {
        let reader = ModelReader::new(bytes)?;
        let clustering = read_clustering(&reader, control)?;
        let mut detector = clustering.detect_branches().control(control.clone());
        detector.options = read_branch_options(&reader)?
            .ok_or_else(|| Error::Model("has no branches. Use Clustering::load".into()))?;
        detector.run()
    }
}

pub(crate) fn encode_branches(branches: &Branches, metadata: &UserMetadata) -> Result<Vec<u8>> {
    if branches.has_custom_clusters {
        return Err(Error::Model("cannot store the branches of caller-defined clusters. Use pickle".into()));
    }
    encode_with_settings(branches.clustering(), metadata, |writer| write_options(branches.options, writer))
}

fn write_options(options: BranchOptions, writer: &mut ModelWriter) {
    // The pattern is exhaustive, so that a new option cannot be omitted from the file.
    let BranchOptions {
        graph,
        label_sides_as_branches,
        min_branch_size,
        max_branch_size,
        method,
        epsilon,
        persistence,
        allow_single_branch,
    } = options;
    writer.write_string("branch_detection_method", graph.as_str());
    writer.write_string("label_sides_as_branches", label_sides_as_branches);
    writer.write_number("min_branch_size", min_branch_size);
    max_branch_size.inspect(|size| writer.write_number("max_branch_size", size));
    writer.write_string("branch_selection_method", method.as_str());
    writer.write_number("branch_selection_epsilon", epsilon);
    writer.write_number("branch_selection_persistence", persistence);
    writer.write_string("allow_single_branch", allow_single_branch);
}

/// Returns `None` for a file that was not saved from [`Branches`].
pub(super) fn read_branch_options(reader: &ModelReader) -> Result<Option<BranchOptions>> {
    let Some(graph) = reader.read_optional_setting("branch_detection_method")? else { return Ok(None) };
    let options = BranchOptions {
        graph,
        label_sides_as_branches: reader.read_setting("label_sides_as_branches")?,
        min_branch_size: reader.read_setting("min_branch_size")?,
        max_branch_size: reader.read_optional_setting("max_branch_size")?,
        method: reader.read_setting("branch_selection_method")?,
        epsilon: reader.read_setting("branch_selection_epsilon")?,
        persistence: reader.read_setting("branch_selection_persistence")?,
        allow_single_branch: reader.read_setting("allow_single_branch")?,
    };
    options.check_parameters().map(|()| Some(options)).map_err(create_corrupt_error)
}
