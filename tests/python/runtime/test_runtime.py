"""Process-level behavior: signals, progress, thread counts, forks and memory use."""

import os
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rhdb
from support import make_blobs, run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, or forks")


def compute_labels(row_count):
    return rhdb.hdbscan(make_blobs(row_count), 10).labels


def make_environment(**variables):
    """Return this process's environment without thread limits, plus `variables`."""
    return {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name} | variables


# Each would take minutes, so a test ends only if the interrupt is handled.
LONG_CALLS = {
    "prim": lambda: rhdb.hdbscan(make_blobs(2_000_000), algorithm="prim"),
    "brute": lambda: rhdb.hdbscan(make_blobs(300_000, 70), algorithm="brute", metric="minkowski", p=1.3),
    "neighbors": lambda: rhdb.hdbscan(make_blobs(2_000_000), 500_000),
    "find_neighbors": lambda: rhdb.find_neighbors(make_blobs(300_000, 70), metric="minkowski", p=1.3),
    "optics": lambda: rhdb.optics(make_blobs(2_000_000), min_samples=500_000),
    "dbscan": lambda: rhdb.dbscan(make_blobs(300_000, 70), eps=30, metric="minkowski", p=1.3),
}


@pytest.mark.parametrize("call_name", LONG_CALLS)
def test_sigint_cancels_the_call_and_leaves_the_process_usable(call_name):
    timer = threading.Timer(1, signal.raise_signal, [signal.SIGINT])
    timer.start()  # it can fire only because the GIL is released
    with pytest.raises(KeyboardInterrupt):
        LONG_CALLS[call_name]()
    assert compute_labels(30_000).max() >= 2


def test_sigint_cancels_a_small_query_against_a_large_model():
    """The queries are at the center of a sphere of rows, so the index cannot prune."""
    X = np.random.default_rng(0).standard_normal((40_000, 3))
    X /= np.linalg.norm(X, 1.3, axis=1, keepdims=True)
    result = rhdb.hdbscan(X, metric="minkowski", p=1.3)
    queries, progress_reports = np.zeros((800, 3)), []

    def raise_sigint(stage, completed_count, step_count):
        progress_reports.append((completed_count, step_count))
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        rhdb._core.predict(result._core, queries, {"progress": raise_sigint})
    assert progress_reports == [(0, 800)]
    assert np.array_equal(result.predict(X[:9]).labels, result.labels[:9])


def test_progress_shows_the_stage_and_a_short_fit_shows_nothing(capsys, monkeypatch):
    rhdb.hdbscan(make_blobs(20), progress=True)
    assert capsys.readouterr().err == ""
    update = rhdb._call._ProgressBar.update

    def interrupt_at_spanning_tree(progress_bar, stage, *counts):
        update(progress_bar, stage, *counts)
        if stage == "spanning tree":
            raise KeyboardInterrupt

    monkeypatch.setattr(rhdb._call._ProgressBar, "update", interrupt_at_spanning_tree)
    with pytest.raises(KeyboardInterrupt):
        rhdb.hdbscan(make_blobs(200_000), algorithm="prim", progress=True)
    assert "spanning tree" in capsys.readouterr().err


def test_threads_and_joblib_workers_return_the_same_labels():
    sizes = [200, 30_000] * 4
    expected = [compute_labels(size) for size in sizes]
    with ThreadPoolExecutor(4) as pool:
        in_threads = list(pool.map(compute_labels, sizes))
    in_workers = joblib.Parallel(2)(joblib.delayed(compute_labels)(size) for size in sizes)
    for labels, expected_labels in zip(in_threads + in_workers, 2 * expected, strict=True):
        assert_array_equal(labels, expected_labels)


@linux_only
def test_forked_child_can_fit_after_its_parent():
    code = """
import multiprocessing, numpy as np, rhdb, support
def compute_checksums(X):
    result = rhdb.hdbscan(X, 10)
    others = rhdb.optics(X).ordering, rhdb.dbscan(X, 0.3).labels, result.predict(X)[0], result.linkage
    return [float(np.sum(values)) for values in (result.labels, result.outlier_scores, *others)]
inputs = [support.make_blobs(200), support.make_blobs(40_000), support.make_blobs(3000, 200)]
before = list(map(compute_checksums, inputs))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(compute_checksums, inputs).get(60) == before)
"""
    assert run_python(code) == "True\n"


@linux_only
@pytest.mark.parametrize(
    ("core_count", "n_jobs", "thread_count"), [(1, None, 1), (1, 3, 3), (2, 1, 1), (2, -2, 1), (2, None, 2)]
)
def test_n_jobs_and_affinity_set_the_threads(core_count, n_jobs, thread_count):
    if len(os.sched_getaffinity(0)) < core_count:
        pytest.skip("too few cores")
    code = f"""
import os, rhdb, support
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:{core_count}])
before = len(os.listdir("/proc/self/task"))
rhdb.hdbscan(support.make_blobs(50_000), n_jobs={n_jobs}).outlier_scores
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert int(run_python(code, make_environment())) == thread_count


@linux_only
@pytest.mark.parametrize(("row_count", "should_fork"), [(100_000, False), (5000, True)])
def test_threads_follow_an_affinity_that_changes_after_a_fit(row_count, should_fork):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("too few cores")
    code = f"""
import os, rhdb, support
X = support.make_blobs({row_count})
rhdb.hdbscan(X)
if {should_fork} and os.fork():
    os._exit(os.wait()[1])
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:1])
before = len(os.listdir("/proc/self/task"))
rhdb.hdbscan(X)
print(len(os.listdir("/proc/self/task")) - before)
"""
    assert int(run_python(code, make_environment())) == 1


#: Defines count_threads(), which fits and returns the number of threads in the pools of its process.
COUNT_THREADS = """
import rhdb
def count_threads(n_jobs=None):
    import pathlib, numpy, rhdb
    rhdb.hdbscan(numpy.random.default_rng(0).random((10_000, 2)), n_jobs=n_jobs)
    return sum(path.read_text().startswith("rhdb") for path in pathlib.Path("/proc/self/task").glob("*/comm"))
"""


@linux_only
@pytest.mark.parametrize(
    ("name", "value"), [("OMP_NUM_THREADS", "1"), ("OMP_NUM_THREADS", "1,4"), ("RAYON_NUM_THREADS", "1")]
)
def test_environment_caps_only_the_default_thread_count(name, value):
    code = COUNT_THREADS + "print(count_threads(), count_threads(3))"
    assert run_python(code, make_environment(**{name: value})) == "1 4\n"


@linux_only
@pytest.mark.parametrize("imports", ["rhdb, threadpoolctl", "threadpoolctl, rhdb"])
def test_threadpool_limits_cap_the_thread_count_until_exit(imports):
    code = f"""
import {imports}
{COUNT_THREADS}
def get_limits():
    return [info["num_threads"] for info in threadpoolctl.threadpool_info() if info["internal_api"] == "rhdb"]
original_limits = get_limits()
with threadpoolctl.threadpool_limits(1):
    print(count_threads(), get_limits())
print(get_limits() == original_limits)
"""
    assert run_python(code, make_environment()) == "1 [1]\nTrue\n"


@linux_only
def test_joblib_workers_share_the_cores():
    code = f"""
import joblib
{COUNT_THREADS}
print(joblib.Parallel(max(2, joblib.cpu_count()))([joblib.delayed(count_threads)()]))
"""
    assert run_python(code, make_environment()) == "[1]\n"


@linux_only
def test_queries_from_short_lived_threads_do_not_leak():
    code = """
import psutil, rhdb, support, threading
X = support.make_blobs()
result, labels = rhdb.hdbscan(X), set()
def measure_resident_bytes(thread_count):
    for _ in range(thread_count):
        thread = threading.Thread(target=lambda: labels.add(int(result.predict(X[:1]).labels[0])))
        thread.start()
        thread.join()
    return psutil.Process().memory_info().rss
before = measure_resident_bytes(500)
print((measure_resident_bytes(3000) - before) / 3000)
assert labels == {result.labels[0]}
"""
    assert float(run_python(code)) < 300


def test_the_package_imports_only_numpy():
    code = """
import numpy, sys
before = set(sys.modules)
import rhdb
rhdb.hdbscan([[0], [1]])
print({name.split(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert run_python(code) == "{'rhdb'}\n"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_numpy_copies_neither_input_nor_output(dtype):
    X = make_blobs(100_000).astype(dtype)
    tracemalloc.start()
    result = rhdb.hdbscan(X)
    arrays = result.outlier_scores, result.linkage, result.spanning_tree.edges
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 10 < min(array.nbytes for array in arrays)


@linux_only
@pytest.mark.parametrize(
    ("row_count", "column_count", "min_samples"), [(60_000, 3, 3000), (16_000, 2, 2000), (6000, 100, 2000)]
)
def test_memory_does_not_grow_with_min_samples(row_count, column_count, min_samples):
    code = f"""
import rhdb, support
def read_megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith(field)) / 1024
X = support.make_blobs({row_count}, {column_count})
before = read_megabytes("VmHWM")
rhdb.hdbscan(X, {min_samples}, n_jobs=2)
print(read_megabytes("VmHWM") - before)
"""
    assert float(run_python(code)) < 25


@linux_only
@pytest.mark.parametrize("call", ["hdbscan(X)", "optics(X)", "dbscan(X, 1)"])
def test_fit_beyond_the_address_space_limit_raises_with_its_size(call):
    code = f"""
import numpy as np, psutil, resource, rhdb
X = np.zeros((60_000_000, 2), np.float32)
resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30,) * 2)
try:
    rhdb.{call}
except MemoryError as error:
    print(error)
"""
    assert " GB" in run_python(code)


def test_too_many_rows_raise_before_they_are_copied():
    with pytest.raises(ValueError, match="2000000000"):
        rhdb.hdbscan(np.broadcast_to(np.float32(0), (2_000_000_001, 1000)))
