"""Reads model files."""

from __future__ import annotations

import os
from typing import Any

from .. import _core
from .._input.metadata import InputMetadata
from .._layout import Layout
from .._types import Metric
from .branches import Branches
from .clustering import Clustering
from .dbscan import DbscanClusters


def load(
    path: str | os.PathLike[str],
    *,
    metric: Metric | None = None,
    metric_params: dict[str, Any] | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Read a model file that was saved from Python or Rust. Loading executes no code from the file.

    Returns the kind of result that was saved: a `Clustering`, a `Branches`, a `DbscanClusters` or a `Layout`.

    A file that is truncated, corrupt or from a newer version raises ValueError. `metric` and
    `metric_params` are used only if the model was fitted with a callable metric, which a file cannot store.
    """
    outputs, notes = _core.load(path, {"n_jobs": n_jobs})
    metadata = InputMetadata.from_notes(notes, metric, metric_params or {})
    if isinstance(outputs[0], _core.Layout):
        return Layout(outputs[0], metadata)
    if isinstance(outputs[-1], dict):
        (core, labels, probabilities), branch_options = outputs
        return Branches(Clustering(core, labels, probabilities, metadata), branch_options)
    core, labels, row_values = outputs
    result_class = Clustering if isinstance(core, _core.Clustering) else DbscanClusters
    return result_class(core, labels, row_values, metadata)
