//! DBCV, the density-based validity index.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Vector;
use super::cost::Cost;
use super::input::Input;
use super::options::Options;
use crate::input::Data;
use crate::validity::Validity;

/// The work relative to a fit. It is quadratic, so it benefits from a pool at smaller sizes.
const VALIDITY_PASS_COUNT: usize = 4;

/// Returns the overall score and each cluster's validity.
#[pyfunction]
pub(super) fn validity<'py>(
    py: Python<'py>,
    labels: PyReadonlyArray1<i64>,
    input: Input,
    options: Options,
) -> PyResult<(f64, Vector<'py, f64>)> {
    let (executor, labels) = (options.create_executor(None)?, labels.as_slice()?);
    let data @ Data::Points(points) = input.data()? else {
        return Err(PyValueError::new_err(
            "validity requires every distance within a cluster, but X is a sparse graph. Pass a dense matrix",
        ));
    };
    let validity = Validity {
        dimensions: options.get("dimensions")?,
        raw_distances: options.get("raw_distances")?,
        search_options: options.get_search_options(&executor)?,
    };
    let cost = Cost::for_fit("validity", data, &validity.search_options).with_passes(VALIDITY_PASS_COUNT);
    let scores = executor.run(cost, || validity.evaluate(points, labels))?;
    let cluster_scores: Vec<f64> = scores.clusters.iter().map(|cluster| cluster.validity).collect();
    Ok((scores.score, cluster_scores.into_pyarray(py)))
}
