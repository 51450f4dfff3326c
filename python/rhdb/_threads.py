"""Lets threadpoolctl limit the extension's default thread count, without importing threadpoolctl."""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

from . import _core


def register_with_threadpoolctl() -> None:
    """Register the extension now if threadpoolctl is loaded, and otherwise as soon as it is imported."""
    if "threadpoolctl" in sys.modules:
        _register_controller(sys.modules["threadpoolctl"])
    else:
        sys.meta_path.insert(0, _ImportHook())


def _register_controller(threadpoolctl: Any) -> None:
    class RhdbController(threadpoolctl.LibController):  # type: ignore[misc]
        # The same API name as scikit-learn's threads, so that one limit applies to both.
        user_api = "openmp"
        internal_api = "rhdb"
        filename_prefixes = ("_core.",)
        check_symbols = ("rhdb_get_num_threads",)

        def get_num_threads(self) -> int:
            return int(self.dynlib.rhdb_get_num_threads())

        def set_num_threads(self, num_threads: int) -> None:
            self.dynlib.rhdb_set_num_threads(num_threads)

        def get_version(self) -> str:
            return _core.VERSION

    threadpoolctl.register(RhdbController)


class _ImportHook:
    """A finder and loader that delegates the import of threadpoolctl, then registers the controller."""

    def __init__(self) -> None:
        self._loader: Any = None
        self._is_delegating = False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name != "threadpoolctl" or self._is_delegating:
            return None
        self._is_delegating = True
        try:
            spec: Any = find_spec(name)
        finally:
            self._is_delegating = False
        if spec is not None:
            self._loader, spec.loader = spec.loader, self
        return spec  # type: ignore[no-any-return]

    def create_module(self, spec: ModuleSpec) -> Any:
        return self._loader.create_module(spec)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register_controller(module)
