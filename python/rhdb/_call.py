"""The steps that every fit shares: input conversion, option forwarding and the progress bar."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any, TypeVar

from ._input.arrays import convert_to_vector
from ._input.distances import prepare_input
from ._input.graphs import check_graph_degree
from ._threads import register_with_threadpoolctl

Result = TypeVar("Result")

register_with_threadpoolctl()


def call_core(function: Callable[[Any, dict[str, Any]], Result], arguments: dict[str, Any]) -> Result:
    """Call the extension's `function` with the `arguments` of a public function.

    `X`, `sample_weight` and the metric's parameters are converted here. The extension reads every other
    argument by name, and checks its type and range.
    """
    data, metric_options = prepare_input(
        arguments["X"], arguments["metric"], arguments["p"], arguments["metric_params"]
    )
    options = arguments | metric_options
    if options.get("sample_weight") is not None:
        options["sample_weight"] = convert_to_vector(options["sample_weight"], "sample_weight")
    check_graph_degree(data, options)
    show_progress = options.pop("progress", False)
    return run_with_progress(partial(function, data), options, show_progress)


def run_with_progress(
    function: Callable[[dict[str, Any]], Result], options: dict[str, Any], show_progress: bool
) -> Result:
    """Call `function` with `options`, adding a progress callback if `show_progress` is true."""
    if not show_progress:
        return function(options)
    progress_bar = _ProgressBar()
    try:
        return function(options | {"progress": progress_bar.update})
    finally:
        progress_bar.close()


class _ProgressBar:
    """A tqdm bar that is created at the first update, so that a short call prints nothing."""

    def __init__(self) -> None:
        if find_spec("tqdm") is None:
            raise ImportError("progress=True requires tqdm: pip install tqdm")
        self._bar: Any = None

    def update(self, stage: str, completed_count: int, step_count: int) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(bar_format="{l_bar}{bar}| {elapsed}", leave=False)
        self._bar.total, self._bar.n = step_count, completed_count
        self._bar.set_description(stage)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
