"""Lazy attributes that are safe to use across `os.fork`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class cached_attribute(Generic[Value]):
    """Like `functools.cached_property`, but without a lock.

    Before Python 3.12, `cached_property` holds a class-wide lock while it computes. A child process that
    is forked meanwhile inherits the held lock and deadlocks. Here, concurrent first reads may each compute
    the value, and all of them return the one that was stored first.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> Value:
        if instance is None:
            return self  # type: ignore[return-value]
        value: Value = vars(instance).setdefault(self._name, self._compute(instance))
        return value
