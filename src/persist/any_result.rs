//! Loading a file of any kind, with its metadata, for the Python package.

use super::branches::read_branch_options;
use super::clustering::read_clustering;
use super::container::ModelReader;
use super::dbscan::read_dbscan;
use super::file::{ResultKind, UserMetadata, read_metadata};
use super::layout::read_required_layout;
use crate::dbscan::DbscanClusters;
use crate::hdbscan::{BranchOptions, Clustering};
use crate::layout::Layout;
use crate::util::control::Control;
use crate::util::error::Result;

pub(crate) enum SavedResult {
    Hdbscan(Box<Clustering>),
    /// A clustering, and the parameters with which to detect its branches again.
    Branches(Box<Clustering>, BranchOptions),
    Dbscan(DbscanClusters),
    Layout(Box<Layout>),
}

pub(crate) fn decode_result(bytes: &[u8], control: &Control) -> Result<(SavedResult, UserMetadata)> {
    let reader = ModelReader::new(bytes)?;
    let metadata = read_metadata(&reader)?;
    let result = match ResultKind::read(&reader)? {
        ResultKind::Hdbscan => {
            let clustering = Box::new(read_clustering(&reader, control)?);
            match read_branch_options(&reader)? {
                Some(options) => SavedResult::Branches(clustering, options),
                None => SavedResult::Hdbscan(clustering),
            }
        }
        ResultKind::Dbscan | ResultKind::Cut | ResultKind::Match => {
            SavedResult::Dbscan(read_dbscan(&reader, control)?)
        }
        ResultKind::Layout => SavedResult::Layout(Box::new(read_required_layout(&reader)?)),
    };
    Ok((result, metadata))
}
