"""Persistent ids and events of `match_labels`."""

import pickle
import uuid
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rhdb
from support import assert_same_partition, make_blobs, make_gaussian_mixture


def cluster_groups(groups):
    """Returns a result whose clusters are `groups`. A row of group -1 is noise."""
    groups = np.asarray(groups)
    X = np.where(groups < 0, 100 * 10.0 ** np.cumsum(groups < 0), groups)[:, None]
    return rhdb.hdbscan(X, 3, 2)


def match_by_definition(previous_ids, labels, next_id):
    """Both arguments map row keys to labels. Returns each label's id, and the set of events."""
    shared_keys = previous_ids.keys() & labels.keys()
    previous_counts, counts = (Counter(side[key] for key in shared_keys) for side in (previous_ids, labels))
    overlaps = Counter((previous_ids[key], labels[key]) for key in shared_keys)
    links = [
        (previous_id, label)
        for (previous_id, label), overlap in overlaps.items()
        if min(previous_id, label) >= 0 and 2 * overlap >= min(previous_counts[previous_id], counts[label])
    ]
    # Labels are in descending order of size, then by lowest row, which is the order of these dictionaries.
    previous_order = [previous_id for previous_id, _ in Counter(previous_ids.values()).most_common()]
    links.sort(key=lambda link: (-overlaps[link], previous_order.index(link[0]), link[1]))
    ids, events = {}, set()
    for previous_id, label in links:
        if label not in ids and previous_id not in ids.values():
            ids[label] = previous_id
            events.add(("continued", previous_id, previous_id))
    for label in sorted(set(labels.values()) - ids.keys() - {-1}):
        ids[label], next_id = next_id, next_id + 1
        source = next((link[0] for link in links if link[1] == label), -1)
        events.add(("new" if source < 0 else "split", source, ids[label]))
    for previous_id in set(previous_ids.values()) - set(ids.values()) - {-1}:
        target = next((ids[link[1]] for link in links if link[0] == previous_id), -1)
        events.add(("ended" if target < 0 else "merged", previous_id, target))
    return [ids[label] for label in range(len(ids))], events


def test_every_kind_of_event():
    first = cluster_groups([0] * 9 + [1] * 7 + [2] * 5 + [3] * 4)
    second = cluster_groups([0] * 3 + [5] * 6 + [1] * 12 + [-1] * 4 + [7] * 4)
    match = second.match_labels(first)
    assert match.events.tolist() == [
        ("continued", 0, 0, 9, 6, 6),
        ("continued", 1, 1, 7, 12, 7),
        ("new", -1, 4, 0, 4, 0),
        ("split", 0, 5, 9, 3, 3),
        ("merged", 2, 1, 5, 12, 5),
        ("ended", 3, -1, 4, 0, 0),
    ]
    assert match.labels.tolist() == [5] * 3 + [0] * 6 + [1] * 12 + [-1] * 4 + [4] * 4
    assert (match.ids.tolist(), match.next_id) == ([1, 0, 4, 5], 6)
    assert repr(match) == "<rhdb.LabelMatch: 2 continued, 1 new, 1 split, 1 merged, 1 ended>"
    columns = ["event", "previous_id", "id", "previous_size", "size", "overlap"]
    for library in "pandas", "polars":
        assert list(pytest.importorskip(library).DataFrame(match.events).columns) == columns


@pytest.mark.parametrize("seed", range(10))
def test_sliding_window_follows_the_definition(seed, tmp_path):
    rng = np.random.default_rng(seed)
    X = np.vstack([make_gaussian_mixture(rng, 200, 2) for _ in range(5)])
    match, previous_ids, retired_ids = None, {}, set()
    for start in range(0, 700, 70):
        keys = start + rng.permutation(300)
        result = rhdb.hdbscan(X[keys], 6, 3)
        labels = dict(zip(keys, result.labels, strict=True))
        ids, events = match_by_definition(previous_ids, labels, match.next_id if match else 0)
        match = result.match_labels(match, keys=keys)
        assert match.ids.tolist() == ids
        assert sorted(match.events[["event", "previous_id", "id"]].tolist()) == sorted(events)
        assert_same_partition(match.labels, result.labels)
        assert not retired_ids & set(ids)
        retired_ids |= set(previous_ids.values()) - set(ids) - {-1}
        previous_ids = dict(zip(keys, match.labels, strict=True))
        match.save(tmp_path / "match")
        restored = (
            rhdb.LabelMatch.load(tmp_path / "match") if start % 140 else pickle.loads(pickle.dumps(match))
        )
        assert_array_equal(restored.events, match.events)
        match = restored


def test_ids_survive_one_percent_more_rows():
    rng = np.random.default_rng(0)
    X = rng.uniform(0, 300, (800, 2))[rng.integers(800, size=30_000)] + rng.standard_normal((30_000, 2))
    first = rhdb.hdbscan(X[:-300], 15, 10)
    second = first.insert_rows(X[-300:])
    assert (second.match_labels(first).events["event"] == "continued").sum() >= 0.95 * first.n_clusters
    assert (second.labels[:-300] == first.labels)[first.labels >= 0].mean() < 0.5


def test_invalid_rows_keep_their_labels_and_attributes_are_independent():
    X = make_blobs()
    X[:2, 0] = np.nan, np.inf
    result = rhdb.hdbscan(X, 20)
    match = result.match_labels()
    assert_array_equal(match.labels, result.labels)
    assert set(match.events["event"]) == {"new"}
    match.labels[:], match.ids[:], result.labels[:] = 0, 0, 0
    assert_array_equal(result.match_labels(match).labels, rhdb.hdbscan(X, 20).labels)


def test_chain_passes_through_a_result_without_clusters():
    groups = [0] * 4 + [1] * 3
    ended = cluster_groups([-1] * 7).match_labels(cluster_groups(groups))
    assert ended.events["event"].tolist() == ["ended", "ended"]
    assert cluster_groups(groups).match_labels(ended).ids.tolist() == [2, 3]
    assert len(cluster_groups([-1] * 7).match_labels().events) == 0


DAYS = np.datetime64("2024-01-01") + np.arange(7)
KEY_PAIRS = {
    "integers": (np.arange(-3, 4, dtype=np.int8), list(range(-3, 4))),
    "floats": (np.arange(7, dtype=np.uint64), np.arange(7.0)),
    "large integers": (
        np.arange(7, dtype=np.uint64) + np.uint64(2**63),
        [2**63 + index for index in range(7)],
    ),
    "strings": (np.array(list("abcdefé")), list("abcdefé")),
    "times": (DAYS.astype("datetime64[ns]"), DAYS.tolist()),
    "mixed": ([1, "1", b"1", (1,), (1, "1"), 2**200, uuid.UUID(int=1)],) * 2,
}


@pytest.mark.parametrize("name", KEY_PAIRS)
def test_equal_keys_match_in_any_container(name):
    previous_keys, keys = KEY_PAIRS[name]
    groups = [0] * 4 + [1] * 3
    first, second = cluster_groups(groups), cluster_groups(groups[::-1])
    match = second.match_labels(first, keys=keys[::-1], previous_keys=previous_keys)
    assert match.events["overlap"].tolist() == [4, 3]
    assert match.labels.tolist() == groups[::-1]


def test_keys_from_frames():
    pd, pl = pytest.importorskip("pandas"), pytest.importorskip("polars")
    result, names = cluster_groups([0] * 4 + [1] * 3), list("abcdefg")
    for previous_keys, keys in [
        (pd.Index(names), pl.Series(names)),
        (pd.MultiIndex.from_arrays([names, DAYS]), list(zip(names, DAYS, strict=True))),
        (pd.Series(range(7), dtype="Int64"), range(7)),
    ]:
        assert (
            result.match_labels(result, keys=keys, previous_keys=previous_keys).events["overlap"].sum() == 7
        )


def test_errors():
    result, keys = cluster_groups([0] * 4 + [1] * 3), np.arange(7)
    for previous, options, error, message in [
        (None, {"keys": keys[1:]}, ValueError, "keys must be as long as the clustering"),
        (None, {"keys": keys % 6}, ValueError, "keys must be unique, but is equal in rows 0 and 6"),
        (None, {"keys": keys[:, None]}, ValueError, "keys must be 1-D"),
        (None, {"keys": keys / 2}, TypeError, "but holds 0.5"),
        (None, {"keys": [None] * 7}, TypeError, "but holds None"),
        (None, {"previous_keys": keys}, ValueError, "previous_keys requires a Clustering"),
        (result, {"keys": keys}, ValueError, "must be given together"),
        (result, {"keys": keys, "previous_keys": keys * 0}, ValueError, "previous_keys must be unique"),
        (result.labels, {}, TypeError, "previous must be a Clustering"),
        (result.match_labels(keys=keys), {}, ValueError, "keys is missing"),
        (result.match_labels(), {"keys": keys}, ValueError, "the previous rows have none"),
        (result.insert_rows([[0]]), {}, ValueError, "the 8 previous rows must come first"),
    ]:
        with pytest.raises(error, match=message):
            result.match_labels(previous, **options)


def test_other_files_are_rejected(tmp_path):
    result, path = cluster_groups([0] * 4 + [1] * 3), tmp_path / "file"
    result.save(path)
    with pytest.raises(ValueError, match="not a saved label match"):
        rhdb.LabelMatch.load(path)
    result.match_labels().save(path)
    with pytest.raises(ValueError, match="Use LabelMatch"):
        rhdb.load(path)
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated or corrupt"):
        rhdb.LabelMatch.load(path)
