//! What all model files share: the kind of result, the caller's metadata, and file access.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::atomic_write::write_atomically;
use super::container::{ModelReader, ModelWriter};
use crate::util::error::{Error, Result, check_allocation};

/// Named byte strings that a caller stores with a model, such as its column names.
pub(crate) type UserMetadata = BTreeMap<String, Vec<u8>>;

/// The prefix of the arrays that hold [`UserMetadata`].
const METADATA_PREFIX: &str = "note.";

/// The value of the setting `result`.
#[derive(Clone, Copy, Default, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub(super) enum ResultKind {
    #[default]
    Hdbscan,
    Dbscan,
    Cut,
    Layout,
    /// Not a model, but a [`LabelMatch`](crate::LabelMatch).
    Match,
}

impl ResultKind {
    pub fn read(reader: &ModelReader) -> Result<Self> {
        reader.read_optional_setting("result").map(Option::unwrap_or_default)
    }

    pub fn write(self, writer: &mut ModelWriter) {
        writer.write_string("result", self);
    }

    /// Unless `is_supported` by the caller, returns an error that names the type that loads this kind.
    pub fn check_loader(self, is_supported: bool) -> Result<()> {
        let type_name = match self {
            Self::Hdbscan => "Clustering",
            Self::Dbscan | Self::Cut => "DbscanClusters",
            Self::Layout => "Layout",
            Self::Match => "LabelMatch",
        };
        let create_error = || Error::Model(format!("has result={self}. Use {type_name}::load"));
        is_supported.then_some(()).ok_or_else(create_error)
    }
}

pub(super) fn write_metadata<'a>(metadata: &'a UserMetadata, writer: &mut ModelWriter<'a>) {
    metadata.iter().for_each(|(name, bytes)| writer.write_array(&format!("{METADATA_PREFIX}{name}"), bytes));
}

#[cfg(feature = "python")]
pub(super) fn read_metadata(reader: &ModelReader) -> Result<UserMetadata> {
    let copy_entry = |(name, bytes): (&str, &[u8])| {
        check_allocation(bytes.len(), || "loading the model".into()).map(|()| (name.into(), bytes.into()))
    };
    reader.iter_prefixed_arrays(METADATA_PREFIX).map(copy_entry).collect()
}

/// Reads a model file and decodes its bytes. Every error names `path`.
pub(crate) fn read_file<R>(path: &Path, decode_bytes: impl FnOnce(&[u8]) -> Result<R>) -> Result<R> {
    let add_path = |source| Error::Io { path: path.into(), source };
    check_allocation(fs::metadata(path).map_err(add_path)?.len() as usize, || {
        format!("reading {}", path.display())
    })?;
    decode_bytes(&fs::read(path).map_err(add_path)?).map_err(|error| match error {
        Error::Model(reason) => Error::Model(format!("{} {reason}", path.display())),
        error => error,
    })
}

pub(crate) fn write_file(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomically(path, bytes).map_err(|source| Error::Io { path: path.into(), source })
}
