"""Saved models: round trips through files and pickles, invalid files, and file system behavior."""

import copy
import os
import pickle
import sys
import zlib
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cityblock

import rhdb
from support import (
    DATA_GENERATORS,
    ENGINES,
    METRICS,
    assert_identical,
    draw_options,
    make_blobs,
    make_metric_case,
    reference,
    run_python,
)

FIXTURE = Path(__file__).parents[2] / "fixtures" / "version-1.rhdb"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux file system features")


def assert_same_model(result, other, Y):
    assert_identical(result, other)
    assert repr(result) == repr(other)
    assert_array_equal(result.spanning_tree.edges, other.spanning_tree.edges)
    assert_array_equal(result.condensed_tree.to_numpy(), other.condensed_tree.to_numpy())
    assert_array_equal(result.predict(Y), other.predict(Y))
    assert_array_equal(result.membership(Y), other.membership(Y))


def save_and_load(result, directory, **options):
    result.save(directory / "model.rhdb")
    return rhdb.load(directory / "model.rhdb", **options)


@pytest.mark.parametrize("algorithm", [*ENGINES, "nn_descent"])
@pytest.mark.parametrize("seed", range(12))
def test_loaded_model_equals_saved_model(seed, algorithm, tmp_path):
    rng = np.random.default_rng(seed)
    X = DATA_GENERATORS[seed % 4](rng, 200, rng.choice([1, 2, 5, 70])).astype(
        rng.choice([np.float32, np.float64])
    )
    X[[3, 50], 0] = np.nan, np.inf
    weights = rng.choice([0, 0.3, 1, 9], 200) if seed % 3 else None
    result = rhdb.hdbscan(X, sample_weight=weights, algorithm=algorithm, **draw_options(rng))
    loaded = save_and_load(result, tmp_path)
    assert_same_model(result, loaded, X + 0.5)
    assert_array_equal(result.membership(), loaded.membership())
    assert_array_equal(result.medoids, loaded.medoids)
    assert (tmp_path / "model.rhdb").read_bytes() in pickle.dumps(loaded)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric_round_trips(metric, tmp_path):
    X, options, _ = make_metric_case(metric)
    result = rhdb.hdbscan(X[:200], 8, **options)
    assert_same_model(result, loaded := save_and_load(result, tmp_path), X)
    assert_array_equal(result.centroids, loaded.centroids)


@pytest.mark.parametrize(
    ("X", "options"),
    [
        (reference.euclidean(make_blobs()), {"metric": "precomputed"}),
        (sparse.csr_array(make_blobs()), {}),
        (make_blobs(), {"metric": "minkowski", "metric_params": {"w": np.array([1, 0.5])}}),
        (make_blobs(column_count=9) > 0, {"metric": "jaccard"}),
        (make_blobs() * 1e200, {}),
        (np.full((3, 2), np.nan), {}),
        (np.ones((1, 40)), {}),
    ],
)
def test_other_input_kinds_round_trip(X, options, tmp_path):
    result = rhdb.hdbscan(X, 10, **options)
    assert_same_model(result, save_and_load(result, tmp_path), X)


def test_callable_metric_is_pickled_but_not_saved(tmp_path):
    X = make_blobs(60)
    result = rhdb.hdbscan(X, metric=cityblock)
    assert_same_model(result, pickle.loads(pickle.dumps(result)), X)
    assert_same_model(result, save_and_load(result, tmp_path, metric=cityblock), X)
    with pytest.raises(ValueError, match=r"rhdb\.load\(path, metric="):
        save_and_load(result, tmp_path).predict(X)


def test_joblib_and_deepcopy_preserve_model_and_column_names(tmp_path):
    X = pd.DataFrame(make_blobs(), columns=["x", "y"])
    result = rhdb.hdbscan(X, 10)
    joblib.dump(result, tmp_path / "model.joblib")
    for other in (
        joblib.load(tmp_path / "model.joblib"),
        copy.deepcopy(result),
        save_and_load(result, tmp_path),
    ):
        assert_same_model(result, other, X)
        with pytest.raises(ValueError, match="same order"):
            other.predict(X[["y", "x"]])


def test_version_1_file_loads(tmp_path):
    """The Rust tests read the same file, and document how it was written."""
    result = rhdb.load(FIXTURE)
    assert result.labels.tolist() == [0, 0, 0, 0, 1, 1, 1, -1, -3, 1]
    assert result.predict([[0.5, 0.5], [9, 9], [99, 0]]).labels.tolist() == [0, 1, -1]


def test_truncated_or_corrupt_file_raises_with_its_path(tmp_path):
    content, path = FIXTURE.read_bytes(), tmp_path / "invalid.rhdb"
    for offset in range(len(content)):
        path.write_bytes(content[:offset])
        with pytest.raises(ValueError, match=r"invalid\.rhdb is truncated"):
            rhdb.load(path)
        path.write_bytes(
            content[:offset] + bytes([content[offset] ^ 1 << offset % 8]) + content[offset + 1 :]
        )
        with pytest.raises(ValueError, match=r"invalid\.rhdb .*(corrupt|newer)"):
            rhdb.load(path)


def test_newer_version_or_other_format_raises_with_its_path(tmp_path):
    path, newer = tmp_path / "other.rhdb", FIXTURE.read_bytes()[:-4].replace(b"version=1", b"version=7")
    path.write_bytes(newer + zlib.crc32(newer).to_bytes(4, "little"))
    with pytest.raises(ValueError, match=r"other\.rhdb has format version 7, which is newer"):
        rhdb.load(path)
    path.write_bytes(pickle.dumps(np.zeros(9)))
    with pytest.raises(ValueError, match=r"other\.rhdb is not an rhdb model"):
        rhdb.load(path)
    with pytest.raises(FileNotFoundError, match=r"missing\.rhdb"):
        rhdb.load(tmp_path / "missing.rhdb")


def test_failed_save_preserves_the_old_file(tmp_path):
    (path := tmp_path / "model.rhdb").write_bytes(b"old")
    code = f"""
import resource, rhdb, support
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
try:
    rhdb.hdbscan(support.make_blobs()).save({str(path)!r})
except OSError as error:
    print(error.filename)
"""
    assert run_python(code).strip() == str(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_save_preserves_symlink_and_permissions(tmp_path):
    result, (target, link) = rhdb.hdbscan(make_blobs()), (tmp_path / "target", tmp_path / "link")
    target.touch(0o600)
    link.symlink_to(target)
    result.save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    assert_identical(rhdb.load(os.fspath(target)), result)


@linux_only
def test_save_to_an_invalid_path_raises_as_open_does(tmp_path):
    result = rhdb.load(FIXTURE)
    (tmp_path / "cycle").symlink_to("cycle")
    for path in tmp_path, tmp_path / "missing" / "model", tmp_path / "cycle":
        with pytest.raises(OSError, match=path.name) as expected:
            path.write_bytes(b"")
        with pytest.raises(expected.type, match=path.name) as actual:
            result.save(path)
        assert actual.value.errno == expected.value.errno


@linux_only
def test_save_creates_the_target_of_a_dangling_symlink(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / "latest").symlink_to("version-2")
    (link := tmp_path / "link").symlink_to("models/latest")
    rhdb.load(FIXTURE).save(link)
    assert link.is_symlink()
    assert_identical(rhdb.load(tmp_path / "models" / "version-2"), rhdb.load(FIXTURE))


@linux_only
def test_save_preserves_owner_and_group(tmp_path):
    if os.geteuid() != 0:
        pytest.skip("changing a file's owner requires root")
    (path := tmp_path / "model.rhdb").touch()
    os.chown(path, 1234, 5678)
    old_inode = path.stat().st_ino
    rhdb.load(FIXTURE).save(path)
    assert (path.stat().st_uid, path.stat().st_gid) == (1234, 5678)
    assert path.stat().st_ino != old_inode


@linux_only
def test_save_preserves_extended_attributes(tmp_path):
    (path := tmp_path / "model.rhdb").touch()
    try:
        os.setxattr(path, "user.origin", b"test")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    rhdb.load(FIXTURE).save(path)
    assert os.getxattr(path, "user.origin") == b"test"


@linux_only
def test_save_writes_through_hard_links_and_pipes(tmp_path):
    result, path = rhdb.load(FIXTURE), tmp_path / "model.rhdb"
    path.write_bytes(bytes(100_000))
    os.link(path, tmp_path / "alias")
    result.save(path)
    assert_identical(rhdb.load(tmp_path / "alias"), result)
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with open(descriptor, "rb") as pipe:
        result.save(tmp_path / "pipe")
        assert pipe.read() == path.read_bytes()


@linux_only
def test_process_killed_during_save_leaves_only_the_old_file(tmp_path):
    (path := tmp_path / "model.rhdb").write_bytes(b"old")
    code = f"""
import os, resource, rhdb, signal, support
if os.fork() == 0:
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    rhdb.hdbscan(support.make_blobs()).save({str(path)!r})
print(os.WTERMSIG(os.wait()[1]) == signal.SIGXFSZ)
"""
    assert run_python(code) == "True\n"
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
