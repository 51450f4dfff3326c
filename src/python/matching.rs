//! The class `_core.LabelMatch`, and the functions that create one.

use std::path::PathBuf;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use strum::VariantArray;

use super::arrays::{Matrix, Vector, convert_to_matrix};
use super::clustering::Clustering;
use super::cost::Cost;
use super::executor::run_inline;
use super::persist::copy_bytes;
use crate::matching::{self, ClusterEvent, EventKind};

/// Peak bytes per row of a match: the labels, their pairs, and two copies of the keys.
const MATCH_BYTES_PER_ROW: usize = 80;

#[pyclass(frozen, module = "rhdb._core")]
pub(super) struct LabelMatch(matching::LabelMatch);

#[pymethods]
impl LabelMatch {
    #[staticmethod]
    fn load(py: Python, path: PathBuf) -> PyResult<Self> {
        run_inline(py, || matching::LabelMatch::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_bytes(py: Python, bytes: &[u8]) -> PyResult<Self> {
        run_inline(py, || matching::LabelMatch::from_bytes(bytes)).map(Self)
    }

    fn save(&self, py: Python, path: PathBuf) -> PyResult<()> {
        run_inline(py, || self.0.save(path))
    }

    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        copy_bytes(py, &run_inline(py, || self.0.to_bytes())?)
    }

    fn labels<'py>(&self, py: Python<'py>) -> PyResult<Vector<'py, i64>> {
        Cost::per_row("labels", self.0.row_labels.len(), size_of::<i64>()).check_memory()?;
        Ok(self.0.labels().into_pyarray(py))
    }

    fn ids<'py>(&self, py: Python<'py>) -> Vector<'py, i64> {
        PyArray1::from_slice(py, self.0.ids())
    }

    fn next_id(&self) -> i64 {
        self.0.next_id()
    }

    /// Returns the name of each kind of event, and the fields of each event, whose first indexes those names.
    fn events<'py>(&self, py: Python<'py>) -> PyResult<(Vec<String>, Matrix<'py, i64>)> {
        let fields = convert_to_matrix(py, self.0.events().to_vec(), ClusterEvent::to_fields)?;
        Ok((EventKind::VARIANTS.iter().map(EventKind::to_string).collect(), fields))
    }
}

/// `keys` holds the low and the high 64 bits of each row's key. Without `previous`, this starts a chain.
#[pyfunction]
pub(super) fn match_labels(
    py: Python,
    clustering: &Clustering,
    previous: Option<&LabelMatch>,
    keys: Option<PyReadonlyArray1<u64>>,
) -> PyResult<LabelMatch> {
    let words = keys.as_ref().map(|keys| keys.as_slice()).transpose()?;
    let (empty_match, previous) = (matching::LabelMatch::default(), previous.map(|previous| &previous.0));
    let match_rows = |inner: &crate::hdbscan::Clustering, _: &_| {
        let keys: Option<Vec<u128>> = words.map(bytemuck::pod_collect_to_vec);
        inner.match_labels(previous.unwrap_or(&empty_match), keys.as_deref())
    };
    clustering.run(py, "match_labels", MATCH_BYTES_PER_ROW, match_rows).map(LabelMatch)
}
