"""The value of `HDBSCAN.prediction_data_`."""

from __future__ import annotations

from typing import Any

import numpy as np

from .. import _core
from .._cache import cached_attribute
from .._input.frames import is_sparse
from .._result import Clustering
from .._types import Floats


class PredictionData:
    """The arrays of ``hdbscan.prediction.PredictionData``, as copies. Prediction does not read them."""

    def __init__(self, result: Clustering, rows: Any) -> None:
        self._result, self._rows = result, rows

    @cached_attribute
    def raw_data(self) -> Any:
        """The fitted rows, as float64."""
        return self._get_rows().astype(np.float64)

    @cached_attribute
    def exemplars(self) -> list[Floats]:
        """For each cluster, the coordinates of the rows at its density peaks."""
        rows = self._get_rows()
        exemplars = (rows[indices] for indices in _core.exemplars(self._result._core))
        return [np.asarray(block.toarray() if is_sparse(block) else block, np.float64) for block in exemplars]

    @cached_attribute
    def core_distances(self) -> Floats:
        """Each fitted row's core distance."""
        return self._result._core.spanning_tree().core_distances()

    def _get_rows(self) -> Any:
        if self._rows is None:
            raise AttributeError(
                'a model fitted with metric="precomputed" has no feature vectors. '
                "Use result_.exemplars for the row indices of the exemplars"
            )
        return self._rows
