"""The adapter inside BERTopic, on precomputed embeddings."""

import pickle
import sys

import numpy as np
import pytest
from bertopic import BERTopic
from bertopic.cluster._utils import is_supported_hdbscan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA

import rhdb

SUBJECTS = ["cat dog pet fur", "stock bond bank rate", "rain snow wind storm", "goal match team coach"]


@pytest.fixture
def corpus():
    """Documents, their embeddings, and their subjects. The last twelve are outliers."""
    rng = np.random.default_rng(0)
    subjects = np.concatenate([np.repeat(range(4), [40, 70, 50, 60]), np.arange(12) % 4])
    embeddings = 6 * np.eye(8)[subjects] + 0.3 * rng.standard_normal((232, 8))
    embeddings[-12:] *= np.linspace(3, 9, 12)[:, None]
    return [" ".join(rng.choice(SUBJECTS[subject].split(), 6)) for subject in subjects], embeddings, subjects


def make_topic_model(calculate_probabilities=True, **options):
    clusterer = rhdb.bertopic.HDBSCAN(min_cluster_size=15, min_samples=5, **options)
    return BERTopic(
        umap_model=PCA(5), hdbscan_model=clusterer, calculate_probabilities=calculate_probabilities
    )


def test_fit_transform_and_reduce_outliers(corpus):
    documents, embeddings, subjects = corpus
    model = make_topic_model()
    topics, probabilities = model.fit_transform(documents, embeddings)
    expected_topics = np.array([3, 0, 2, 1])[subjects]
    assert_array_equal(topics, [*expected_topics[:-12], *[-1] * 12])
    assert probabilities.shape == (232, 4)
    assert_array_equal(model.transform(documents, embeddings)[0], topics)
    assert_array_equal(
        model.reduce_outliers(documents, topics, probabilities=probabilities, strategy="probabilities"),
        expected_topics,
    )
    assert len(model.get_document_info(documents)) == 232

    model.merge_topics(documents, [2, 3])
    assert model.probabilities_.shape == (232, 3)
    assert_allclose(rhdb.bertopic.topic_probabilities(model, embeddings), model.probabilities_, atol=1e-9)


def test_calculate_probabilities_false_returns_a_vector(corpus):
    model = make_topic_model(False)
    model.hdbscan_model.set_params(calculate_probabilities=False)
    topics, probabilities = model.fit_transform(*corpus[:2])
    assert_array_equal(probabilities > 0, np.array(topics) >= 0)


@pytest.mark.parametrize("serialization", ["pickle", "safetensors"])
def test_save_and_load(corpus, serialization, tmp_path):
    documents, embeddings, _ = corpus
    model = make_topic_model().fit(documents, embeddings)
    model.save(str(tmp_path / "topics"), serialization=serialization, save_embedding_model=False)
    loaded = BERTopic.load(str(tmp_path / "topics"))
    assert loaded.topics_ == model.topics_
    # Without pickle, BERTopic drops any clusterer and predicts from the topic embeddings.
    compared_rows = slice(None) if serialization == "pickle" else slice(-12)
    assert_array_equal(
        loaded.transform(documents, embeddings)[0][compared_rows], model.topics_[compared_rows]
    )


def test_graph_layout_replaces_umap(corpus, tmp_path):
    documents, embeddings, subjects = corpus
    model = BERTopic(umap_model=rhdb.GraphLayout(), hdbscan_model=rhdb.bertopic.HDBSCAN(min_cluster_size=30))
    topics, _ = model.fit_transform(documents, embeddings)
    assert_array_equal(topics, np.array([3, 0, 2, 1])[subjects])
    model.save(tmp_path / "topics", serialization="pickle")
    assert_array_equal(BERTopic.load(tmp_path / "topics").transform(documents, embeddings + 0.01)[0], topics)


def test_works_without_the_hdbscan_package(corpus, monkeypatch):
    documents, embeddings, _ = corpus
    monkeypatch.setitem(sys.modules, "hdbscan", None)

    def restore_type_check():
        monkeypatch.setattr("bertopic._bertopic.is_supported_hdbscan", is_supported_hdbscan)

    restore_type_check()
    model = make_topic_model()
    topics, _ = model.fit_transform(documents, embeddings)
    assert_array_equal(model.transform(documents, embeddings)[0], topics)
    pickled = pickle.dumps(model)
    restore_type_check()
    assert_array_equal(pickle.loads(pickled).transform(documents, embeddings)[0], topics)
