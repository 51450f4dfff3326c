//! The steps of `rhdb.dask`. A worker's step runs on the calling thread, because Dask schedules the threads.

mod callback;
mod coordinator;
mod metric;
mod neighbor_lists;
mod predict;
mod shard;

use pyo3::prelude::*;

/// Adds the classes and functions of a distributed fit to the extension module.
pub(super) fn register_exports(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<coordinator::PyCoordinator>()?;
    module.add_class::<shard::PyShard>()?;
    module.add_class::<metric::PyFittedMetric>()?;
    module.add_function(wrap_pyfunction!(predict::get_query_settings, module)?)?;
    module.add_function(wrap_pyfunction!(predict::predict_from_edges, module)?)?;
    module.add_function(wrap_pyfunction!(neighbor_lists::select_listed_neighbors, module)?)?;
    module.add_function(wrap_pyfunction!(metric::scan_block, module)?)?;
    module.add_function(wrap_pyfunction!(neighbor_lists::compute_core_rdists, module)?)?;
    module.add_function(wrap_pyfunction!(neighbor_lists::find_listed_edges, module)?)?;
    module.add_function(wrap_pyfunction!(neighbor_lists::merge_neighbor_lists, module)?)
}
