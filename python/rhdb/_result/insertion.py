"""Insertion of new rows into a fitted result."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .._call import run_with_progress
from .._input.arrays import convert_to_vector
from .._input.distances import prepare_input
from .._input.metadata import InputMetadata
from .._types import Floats, Integers


def insert_rows(
    core: _core.Clustering,
    metadata: InputMetadata,
    fitted_count: int,
    Y: Any,
    sample_weight: Any,
    progress: bool,
) -> tuple[_core.Clustering, Integers, Floats, InputMetadata]:
    """Returns the arguments of the `Clustering` of the fitted rows and `Y`."""
    if metadata.remote:
        raise ValueError(
            "insert_rows requires the fitted rows, but they stayed on the Dask cluster. Append Y to the "
            "collection, and fit it again"
        )
    if not metadata.has_coordinates(core):
        raise ValueError(
            "insert_rows requires feature vectors, but the model was fitted on precomputed distances. It "
            "does not store them, so fit the extended matrix"
        )
    if Y is None:
        raise TypeError("Y must hold the new rows, but is None")
    weights = None if sample_weight is None else convert_to_vector(sample_weight, "sample_weight")
    options: dict[str, Any] = {"sample_weight": weights}
    if metadata.rows is None:
        run_insertion = partial(_core.insert_rows, core, _convert_rows(core, metadata, Y))
    else:
        # The extension stores no rows, so all distances are computed again.
        fit_arguments = metadata.stack_rows(Y)
        data, metric_options = prepare_input(*fit_arguments)
        run_insertion, options = partial(_core.refit, core, data), options | metric_options
        stacked_metadata = InputMetadata.from_input(*fit_arguments)
        metadata = replace(stacked_metadata, columns=metadata.columns, index=metadata.index)
    new_core, labels, probabilities = run_with_progress(run_insertion, options, progress)
    return new_core, labels, probabilities, metadata.append_index(Y, fitted_count, len(labels))


def _convert_rows(core: _core.Clustering, metadata: InputMetadata, Y: Any) -> Any:
    """Returns `Y` as one matrix, in the column order of the extension."""
    if isinstance(Y, list | tuple) and not Y:
        # float32 promotes no other type.
        return np.empty((0, core.columns() or 0), np.float32)
    batches = [batch for batch, _ in metadata.iter_batches(core, Y)]
    return batches[0] if len(batches) == 1 else np.concatenate(batches)
