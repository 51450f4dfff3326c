//! The extension module `rhdb._core`: type conversion, the GIL and thread pools. It holds no algorithm.
//!
//! A binding reads its [`options`], states the [`cost`] of the call, runs it on an [`executor`] and
//! moves the result into NumPy [`arrays`]. It is exported below and declared in `_core.pyi`.

mod arrays;
mod branches;
mod centers;
mod clustering;
mod cost;
mod dbscan;
mod distributed;
mod exceptions;
mod executor;
mod hdbscan;
mod input;
mod insert;
mod knn;
mod layers;
mod layout;
mod matching;
mod optics;
mod options;
mod persist;
mod predict;
mod result;
mod spanning_tree;
mod sweep;
mod threads;
mod validity;

use pyo3::prelude::*;

// The GIL keeps other threads from forking while the pool registry is locked.
#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::python::{
        branches::{Branches, detect_branches},
        centers::{centroids, export_sparse_rows, fitted_rows, medoids, summarize_clusters},
        clustering::Clustering,
        dbscan::{DbscanClusters, cut_clusters, dbscan, predict_dbscan},
        hdbscan::{condensed_tree, core_distances, cut, hdbscan, recut, spanning_tree},
        insert::{insert_rows, refit},
        knn::{find_neighbors, select_neighbors},
        layers::{find_parent_labels, find_scales},
        layout::{Layout, cluster_embeddings, get_layout, reduce_dimensions},
        matching::{LabelMatch, match_labels},
        optics::{optics, optics_cut, optics_xi},
        persist::{from_bytes, layout_to_bytes, load, save, save_branches, save_layout, to_bytes},
        predict::{exemplars, membership, predict, top_membership},
        result::{get_metric_name, has_sparse_rows},
        spanning_tree::SpanningTree,
        sweep::{Grid, score, score_rows, sweep},
        validity::validity,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn initialize_module(module: &Bound<PyModule>) -> PyResult<()> {
        crate::python::threads::adopt_importing_thread();
        crate::python::distributed::register_exports(module)
    }

    #[pyfunction]
    fn check_rows(row_count: usize) -> PyResult<()> {
        Ok(crate::input::check_fit_row_count(row_count)?)
    }

    #[pyfunction]
    fn read_cgroup_available_bytes() -> u64 {
        crate::util::error::cgroup::read_available_bytes()
    }

    #[pyfunction]
    fn simd_level() -> &'static str {
        crate::kernel::simd_level()
    }

    #[pyfunction]
    fn is_native_metric(name: &str) -> bool {
        name.parse::<crate::metric::Metric>().is_ok()
    }
}
