"""Persistent cluster ids along a chain of results."""

from __future__ import annotations

import os
import re
from collections import Counter
from typing import Any

import numpy as np

from .. import _core
from .._cache import cached_attribute
from .._input.keys import convert_keys
from .._types import Array, Integers

_EVENT_FIELDS = "event", "previous_id", "id", "previous_size", "size", "overlap"


class LabelMatch:
    """The result of `Clustering.match_labels`. Pass it to the next call to continue the chain.

    Array attributes belong to the caller: editing one affects no other attribute or method.
    """

    def __init__(self, core: _core.LabelMatch) -> None:
        self._core = core

    @cached_attribute
    def labels(self) -> Integers:
        """The persistent id of each row's cluster. Other rows keep their negative labels."""
        return self._core.labels()

    @cached_attribute
    def ids(self) -> Integers:
        """The persistent id of each label of the clustering, and so of its `sizes` and `centroids`."""
        return self._core.ids()

    @property
    def next_id(self) -> int:
        """The id that the next new cluster will get. Every id of the chain so far is below it."""
        return self._core.next_id()

    @cached_attribute
    def events(self) -> Array:
        """A structured array with a record for each current cluster and for each retired id.

        `event` is "continued", "new", "split", "merged" or "ended". `previous_id` and `previous_size`
        describe the previous cluster, and `id` and `size` the current one; a missing cluster has the id -1
        and the size 0. `overlap` is the number of rows in both. pandas and polars convert it to a frame.
        """
        names, fields = self._core.events()
        columns = [np.array(names)[fields[:, 0]], *fields.T[1:]]
        dtype = [(name, column.dtype) for name, column in zip(_EVENT_FIELDS, columns, strict=True)]
        return np.asarray(np.rec.fromarrays(columns, dtype=dtype))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Atomically write a file that `LabelMatch.load` and the Rust crate can read."""
        self._core.save(path)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> LabelMatch:
        """Read a file that `save` wrote. Loading executes no code from the file."""
        return cls(_core.LabelMatch.load(path))

    def __getstate__(self) -> bytes:
        return self._core.to_bytes()

    def __setstate__(self, state: bytes) -> None:
        self._core = _core.LabelMatch.from_bytes(state)

    def __repr__(self) -> str:
        names, fields = self._core.events()
        counts = Counter(fields[:, 0].tolist())
        return (
            f"<rhdb.LabelMatch: {', '.join(f'{counts[code]:,} {name}' for code, name in enumerate(names))}>"
        )


def match_clusters(core: _core.Clustering, previous: Any, keys: Any, previous_keys: Any) -> LabelMatch:
    """Matches `core` with `previous`: a `_core.Clustering`, a `LabelMatch`, or None to start a chain."""
    previous_match: _core.LabelMatch | None
    if isinstance(previous, _core.Clustering):
        if (keys is None) != (previous_keys is None):
            raise ValueError("if previous is a Clustering, keys and previous_keys must be given together")
        previous_match = _match_keys(previous, None, previous_keys, "previous_keys")
    elif previous is not None and not isinstance(previous, LabelMatch):
        raise TypeError(
            f"previous must be a Clustering, a LabelMatch or None, but is a {type(previous).__name__}"
        )
    elif previous_keys is not None:
        raise ValueError("previous_keys requires a Clustering as previous. A LabelMatch stores its own keys")
    else:
        previous_match = None if previous is None else previous._core
    return LabelMatch(_match_keys(core, previous_match, keys, "keys"))


def _match_keys(
    core: _core.Clustering, previous: _core.LabelMatch | None, keys: Any, name: str
) -> _core.LabelMatch:
    """Converts `keys`, which errors call `name`, and runs the match."""
    words = convert_keys(keys, name)
    try:
        return _core.match_labels(core, previous, words)
    except ValueError as error:
        raise ValueError(re.sub("^keys", name, str(error))) from None
