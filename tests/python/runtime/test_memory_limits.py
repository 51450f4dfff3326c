"""Under a memory limit, every call either succeeds or raises MemoryError. None aborts the process."""

import os
import sys

import numpy as np
import pytest

import rhdb
from support import make_blobs, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="requires RLIMIT_AS")

#: Makes glibc map and unmap each large block, so that the limit applies to live allocations only.
EXACT_MALLOC = os.environ | {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "65536"}

PRELUDE = """
import numpy as np, pickle, psutil, resource, rhdb, support

def succeeds_within(call, free_bytes):
    original_limits = resource.getrlimit(resource.RLIMIT_AS)
    max_bytes = psutil.Process().memory_info().vms + int(free_bytes)
    resource.setrlimit(resource.RLIMIT_AS, (max_bytes, original_limits[1]))
    try:
        call()
    except MemoryError:
        return False
    finally:
        resource.setrlimit(resource.RLIMIT_AS, original_limits)
    return True

def raise_limit_until_success(expression):
    import sys
    print(expression, file=sys.stderr, flush=True)
    code, free_bytes = compile(expression, "<call>", "eval"), 500_000
    while not succeeds_within(lambda: eval(code, globals()), free_bytes):
        free_bytes *= 1.05
    print(free_bytes)
"""

FITS = [
    "rhdb.hdbscan(X, 10)",
    "rhdb.hdbscan(X, 2, sample_weight=weights)",
    "rhdb.spanning_tree(X, 50)",
    "rhdb.core_distances(X)",
    "rhdb.find_neighbors(X, 5)",
    "rhdb.find_neighbors(X[:1000], 5, queries=X)",
    "rhdb.dbscan(X, 0.05)",
    "rhdb.dbscan(X, 0.05, min_cluster_size=9).predict(X, assign_noise=True)",
    "pickle.loads(pickle.dumps(rhdb.dbscan(X, 0.05))).centroids",
    "rhdb.optics(X, 50).labels",
    "rhdb.optics(X).cut(0.1)",
    "rhdb.sweep(X, min_samples=[3, 9], min_cluster_size=[5, 50]).agreement",
    "rhdb.validity(X[:20_000], result.labels[:20_000] % 50)",
]
QUERIES = [
    "result.predict(X)",
    "result.predict(X, assign_noise=True)",
    "result.predict()",
    "result.membership(X[:2000], top=2)",
    "result.membership(X[:200])",
    "result.outlier_scores",
    "result.condensed_tree",
    "result.linkage",
    "result.core_distances",
    "result.spanning_tree.edges",
    "result.spanning_tree.weights",
    "result.exemplars",
    "result.centroids",
    "result.medoids",
    "result.score",
    "result.cut(0.05, 1)",
    "result.cut_clusters(0.05, 1).predict(X)",
    "result.recut(2)",
    "result.recut(known_labels=np.arange(len(X)), cannot_link=np.arange(len(X)).reshape(-1, 2))",
    "result.find_layers(min_cluster_size=2).parents",
    "result.detect_branches().labels",
    "result.detect_branches(branch_detection_method='core').condensed_trees",
    "result.insert_rows(X[:1000])",
    "result.match_labels(result).labels",
    "pickle.dumps(result)",
    "pickle.loads(pickled_result)",
    "result.save(path)",
    "rhdb.load(path)",
]


@linux_only
@pytest.mark.parametrize(
    ("row_count", "column_count", "expressions"),
    [(100_000, 2, FITS), (100_000, 2, QUERIES), (6000, 100, FITS), (6000, 100, QUERIES)],
    ids=["2d-fits", "2d-queries", "100d-fits", "100d-queries"],
)
def test_no_address_space_limit_aborts(row_count, column_count, expressions, tmp_path):
    code = f"""{PRELUDE}
X, path = support.make_blobs({row_count}, {column_count}), {str(tmp_path / "model.rhdb")!r}
result, weights = rhdb.hdbscan(X, 10), np.arange(len(X)) % 3 * 1.0
pickled_result = pickle.dumps(result)
for expression in {expressions!r}:
    raise_limit_until_success(expression)
support.assert_identical(result, pickle.loads(pickled_result))
"""
    required_bytes = np.array(run_python(code, EXACT_MALLOC).split(), float)
    assert len(required_bytes) == len(expressions)
    assert 2e6 < required_bytes.max() < 2e8


@linux_only
def test_result_is_usable_after_memory_error():
    code = f"""{PRELUDE}
X = support.make_blobs(1_000_000)
result = rhdb.hdbscan(X, 50)
assert not succeeds_within(lambda: rhdb.optics(X, 50), 200e6)
for call in lambda: result.predict(X), lambda: pickle.dumps(result), lambda: result.condensed_tree:
    assert not succeeds_within(call, 30e6)
print(np.array_equal(result.predict(X[:1000]).labels, result.labels[:1000]))
"""
    assert run_python(code) == "True\n"


def test_distance_matrix_beyond_the_container_limit_raises(monkeypatch):
    monkeypatch.setattr(rhdb._core, "read_cgroup_available_bytes", lambda: 10_000_000)
    with pytest.raises(MemoryError, match=r"but 0\.01 GB is available"):
        rhdb.hdbscan(make_blobs(3000), metric="canberra")
