"""Conversion of row keys to the 128-bit integers that the extension compares."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np

from .._types import Array
from .frames import collect_lazy_input

_KEY_BYTES = 16


def convert_keys(keys: Any, name: str) -> Array | None:
    """Return the low and the high 64 bits of each key, in one vector. They do not depend on the dtype."""
    if keys is None:
        return None
    # NumPy would convert a list of tuples to a matrix, and one of mixed values to strings or floats.
    is_sequence = isinstance(keys, list | tuple)
    array = np.fromiter(keys, object, len(keys)) if is_sequence else np.asarray(collect_lazy_input(keys))
    if array.ndim != 1:
        raise ValueError(f"{name} must be 1-D, but has shape {array.shape}. Pass composite keys as tuples")
    if array.dtype.kind in "iu":
        # The high word of a negative integer is its sign extension.
        return np.column_stack([array.astype(np.uint64), -(array < 0).astype(np.uint64)]).ravel()
    values = array.tolist() if array.dtype.kind in "OSUTf" else array
    return np.frombuffer(b"".join([_encode_key(value, name) for value in values]), np.uint64).copy()


def _encode_key(key: Any, name: str) -> bytes:
    """Return an integer as itself, and any other key as a hash of its type and its content."""
    if isinstance(key, str):
        return _hash_content(b"str", key.encode(errors="surrogatepass"))
    if isinstance(key, bytes):
        return _hash_content(b"bytes", key)
    if isinstance(key, tuple):
        return _hash_content(b"tuple", b"".join(_encode_key(part, name) for part in key))
    if isinstance(key, Integral) or (isinstance(key, float | np.floating) and float(key).is_integer()):
        number = int(key)
        if number.bit_length() < 8 * _KEY_BYTES:
            return number.to_bytes(_KEY_BYTES, "little", signed=True)
        return _hash_content(b"int", hex(number).encode())
    return _encode_rare_key(key, name)


def _encode_rare_key(key: Any, name: str) -> bytes:
    """Encode the types whose modules are slow to import."""
    from datetime import date
    from uuid import UUID

    if isinstance(key, UUID):
        return _hash_content(b"uuid", key.bytes)
    if isinstance(key, date | np.datetime64) and key == key:
        # A pandas timestamp has nanoseconds, which NumPy's constructor would drop.
        time = key.to_datetime64() if hasattr(key, "to_datetime64") else np.datetime64(key)
        return _hash_content(b"time", np.datetime_as_string(time, "auto").encode())
    raise TypeError(
        f"{name} must hold integers, strings, bytes, UUIDs, times or tuples of them, but holds {key!r}"
    )


def _hash_content(type_name: bytes, content: bytes) -> bytes:
    from hashlib import blake2b

    return blake2b(content, digest_size=_KEY_BYTES, person=type_name).digest()
