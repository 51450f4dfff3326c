//! Saving and loading models, as files and as bytes, with the Python layer's own metadata.
//!
//! The sizes depend on the file, so `crate::persist` checks the memory itself.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyTuple};

use super::branches::{Branches, convert_options};
use super::clustering::build_clustering;
use super::cost::Cost;
use super::dbscan::convert_clusters;
use super::layout::Layout;
use super::options::Options;
use super::result::AnyResult;
use crate::persist::{
    SavedResult, UserMetadata, decode_result, encode_branches, encode_layout, read_file, write_file,
};
use crate::util::control::Control;
use crate::util::error::{Result, check_allocation};

/// What a fit of the saved kind returns, and the metadata. For branches, the first item is a pair: what the
/// fit of their clustering returns, and the options of `detect_branches`.
type LoadedModel<'py> = (Bound<'py, PyTuple>, Bound<'py, PyDict>);

/// Copies `bytes` into Python. Unlike `PyBytes::new`, this raises `MemoryError` instead of panicking.
pub(super) fn copy_bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    PyBytes::new_with(py, bytes.len(), |buffer| {
        buffer.copy_from_slice(bytes);
        Ok(())
    })
}

/// Copies a dict of `bytes`, which can hold all the fitted rows.
fn copy_metadata(metadata: &Bound<PyDict>) -> PyResult<UserMetadata> {
    let copy_entry = |(name, bytes): (Bound<PyAny>, Bound<PyAny>)| {
        let bytes: &[u8] = bytes.extract()?;
        check_allocation(bytes.len(), || "saving the model".into())?;
        Ok((name.extract()?, bytes.to_vec()))
    };
    metadata.iter().map(copy_entry).collect()
}

#[pyfunction]
pub(super) fn to_bytes<'py>(
    result: AnyResult,
    metadata: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (py, metadata) = (metadata.py(), copy_metadata(metadata)?);
    copy_bytes(py, &result.run("pickling", 0, |result, _| result.encode(&metadata))?)
}

#[pyfunction]
pub(super) fn save(result: AnyResult, metadata: &Bound<PyDict>, path: PathBuf) -> PyResult<()> {
    let metadata = copy_metadata(metadata)?;
    result.run("save", 0, |result, control| {
        let bytes = result.encode(&metadata)?;
        control.check_cancelled().and_then(|()| write_file(&path, &bytes))
    })
}

#[pyfunction]
pub(super) fn layout_to_bytes<'py>(
    layout: &Layout,
    metadata: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyBytes>> {
    let (py, metadata) = (metadata.py(), copy_metadata(metadata)?);
    copy_bytes(py, &layout.run(py, |_| encode_layout(&layout.inner, &metadata))?)
}

#[pyfunction]
pub(super) fn save_layout(layout: &Layout, metadata: &Bound<PyDict>, path: PathBuf) -> PyResult<()> {
    let (py, metadata) = (metadata.py(), copy_metadata(metadata)?);
    layout.run(py, |_| write_file(&path, &encode_layout(&layout.inner, &metadata)?))
}

#[pyfunction]
pub(super) fn save_branches(branches: &Branches, metadata: &Bound<PyDict>, path: PathBuf) -> PyResult<()> {
    let (py, metadata) = (metadata.py(), copy_metadata(metadata)?);
    branches.run_export(py, "save", |inner, control| {
        let bytes = encode_branches(inner, &metadata)?;
        control.check_cancelled().and_then(|()| write_file(&path, &bytes))
    })
}

#[pyfunction]
pub(super) fn from_bytes<'py>(bytes: &[u8], options: Options<'py>) -> PyResult<LoadedModel<'py>> {
    load_model(&options, bytes.len() / size_of::<f64>(), |control| decode_result(bytes, control))
}

#[pyfunction]
pub(super) fn load(path: PathBuf, options: Options) -> PyResult<LoadedModel> {
    load_model(&options, usize::MAX, |control| read_file(&path, |bytes| decode_result(bytes, control)))
}

/// Runs `read_model`, which reads about `value_count` values, and converts its result.
fn load_model<'py>(
    options: &Options<'py>,
    value_count: usize,
    read_model: impl FnOnce(&Control) -> Result<(SavedResult, UserMetadata)> + Send,
) -> PyResult<LoadedModel<'py>> {
    let executor = options.create_executor(None)?;
    let (cost, control) = (Cost::per_row("load", 0, 0).with_values(value_count), &executor.control);
    let (result, metadata) = executor.run(cost, || read_model(control))?;
    let outputs = match result {
        SavedResult::Hdbscan(clustering) => {
            build_clustering(&executor, cost, || Ok(*clustering))?.into_pyobject(executor.py)?
        }
        SavedResult::Branches(clustering, options) => {
            let outputs = build_clustering(&executor, cost, || Ok(*clustering))?;
            (outputs, convert_options(executor.py, options)?).into_pyobject(executor.py)?
        }
        SavedResult::Dbscan(clusters) => convert_clusters(&executor, clusters).into_pyobject(executor.py)?,
        SavedResult::Layout(layout) => {
            (Layout { inner: layout.into(), n_jobs: executor.n_jobs },).into_pyobject(executor.py)?
        }
    };
    let dict = PyDict::new(executor.py);
    for (name, bytes) in metadata {
        dict.set_item(name, copy_bytes(executor.py, &bytes)?)?;
    }
    Ok((outputs, dict))
}
