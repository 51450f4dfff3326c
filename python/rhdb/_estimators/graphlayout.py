"""The graph layout as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from .._embeddings import reduce_dimensions
from .._input.arrays import convert_to_rows
from .._input.compressed import PackedBits
from .._input.frames import collect_lazy_input, get_column_names, is_sparse
from .._types import Array


class GraphLayout(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`rhdb.reduce_dimensions` as a transformer, for pipelines and as BERTopic's `umap_model`.

    The parameters are those of that function.

    Attributes
    ----------
    layout_ : rhdb.Layout
    embedding_ : float32 array of shape (n_samples, n_components)

    Examples
    --------
    >>> import numpy as np, rhdb
    >>> X = np.random.default_rng(0).standard_normal((100, 30))
    >>> rhdb.GraphLayout(n_components=2).fit_transform(X).shape
    (100, 2)
    """

    def __init__(
        self,
        n_components: int = 8,
        *,
        metric: str = "cosine",
        p: float | None = None,
        metric_params: dict[str, Any] | None = None,
        n_neighbors: int = 30,
        n_epochs: int = 100,
        exact_neighbors: bool = False,
        seed: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_neighbors = n_neighbors
        self.n_epochs = n_epochs
        self.exact_neighbors = exact_neighbors
        self.seed = seed
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None) -> GraphLayout:
        """Compute the layout of `X`. `y` is ignored."""
        self.layout_ = reduce_dimensions(self._validate_rows(X, reset=True), **self.get_params())
        self.embedding_ = self.layout_.coordinates
        self._n_features_out = self.embedding_.shape[1]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Compute the layout of `X`, and return its coordinates."""
        return self.fit(X).embedding_.copy()

    def transform(self, X: Any) -> Array:
        """Return the coordinates of new rows. A fitted row gets its own."""
        check_is_fitted(self)
        return self.layout_.transform(self._validate_rows(X, reset=False))

    def _validate_rows(self, X: Any, reset: bool) -> Any:
        """Record or check the feature names and count, and return `X` with its dtype and column names."""
        X = collect_lazy_input(X)
        if get_column_names(X) is None and not is_sparse(X) and not isinstance(X, np.ndarray | PackedBits):
            X = convert_to_rows(X)
        # scikit-learn's estimator checks expect its own errors for complex, empty and 1-D input.
        if (
            isinstance(X, np.ndarray)
            and not X.dtype.names
            and (X.dtype.kind == "c" or X.ndim != 2 or (reset and not X.size))
        ):
            check_array(X)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags
