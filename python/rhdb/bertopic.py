"""An adapter for BERTopic: ``BERTopic(hdbscan_model=rhdb.bertopic.HDBSCAN(min_cluster_size=15))``."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from . import compat
from ._types import Floats, Integers

__all__ = ["HDBSCAN", "topic_probabilities"]


def _bypass_hdbscan_type_check() -> None:
    """Make BERTopic skip its `is_supported_hdbscan` for this adapter, for which the answer is always False.

    In BERTopic 0.17 that function raises TypeError for every model if the hdbscan package is not installed.
    """
    if (module := sys.modules.get("bertopic._bertopic")) is not None:
        check = sys.modules["bertopic.cluster._utils"].is_supported_hdbscan
        vars(module)["is_supported_hdbscan"] = lambda model: not isinstance(model, HDBSCAN) and check(model)


class HDBSCAN(compat.HDBSCAN):
    """BERTopic's `hdbscan_model`. It takes the hdbscan package's parameters, as BERTopic's default does.

    BERTopic does not forward its `calculate_probabilities` to a third-party model, and with one probability
    per document its ``reduce_outliers`` silently assigns every outlier to topic 0. Therefore
    `probabilities_` has shape (n_documents, n_clusters), unless `calculate_probabilities` is False here.
    """

    def __init__(
        self, min_cluster_size: int = 10, *, calculate_probabilities: bool = True, **options: Any
    ) -> None:
        super().__init__(min_cluster_size, **options)
        self.calculate_probabilities = calculate_probabilities

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return sorted([*compat.HDBSCAN._get_param_names(), "calculate_probabilities"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        _bypass_hdbscan_type_check()
        self.__dict__.update(state)

    def fit(self, X: Any, y: Any = None) -> HDBSCAN:
        """Cluster the reduced embeddings. `y` is ignored."""
        _bypass_hdbscan_type_check()
        super().fit(X)
        if self.calculate_probabilities:
            self.probabilities_ = self.result_.membership()
        return self

    def predict(self, X: Any) -> Integers:
        """Predict the labels of new reduced embeddings."""
        return compat.approximate_predict(self, X)[0]


def topic_probabilities(topic_model: Any, embeddings: Any) -> Floats:
    """Compute each topic's probability for new documents, for which BERTopic's ``transform`` returns None.

    Columns correspond to the model's current topics, including after a merge.
    """
    if not isinstance(model := topic_model.hdbscan_model, HDBSCAN):
        raise TypeError(
            f"topic_model.hdbscan_model must be rhdb.bertopic.HDBSCAN, but is {type(model).__name__}"
        )
    cluster_strengths = model._result.membership(topic_model.umap_model.transform(embeddings))
    topics_by_cluster = topic_model.topic_mapper_.get_mappings(original_topics=True)
    topic_strengths = np.zeros((len(cluster_strengths), max(topics_by_cluster.values()) + 1))
    for cluster, topic in topics_by_cluster.items():
        if cluster >= 0 and topic >= 0:
            topic_strengths[:, topic] += cluster_strengths[:, cluster]
    return topic_strengths
