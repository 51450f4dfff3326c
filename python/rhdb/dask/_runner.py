"""Submission of tasks, progress reports and the release of their results."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

from distributed import as_completed, get_client

from .._call import run_with_progress

Result = TypeVar("Result")


class TaskRunner:
    """Submits the tasks of one call, and tracks their futures without keeping them alive."""

    def __init__(self, client: Any, report_progress: Callable[[str, int, int], None] | None) -> None:
        self.client, self.report_progress = client, report_progress
        self.futures: WeakSet[Any] = WeakSet()

    def compute_blocks(self, blocks: list[Any]) -> list[Any]:
        """Return a future for each delayed block."""
        futures: list[Any] = self.client.compute(blocks)
        self.futures.update(futures)
        return futures

    def submit_task(
        self, function: Callable[..., Any], *arguments: Any, workers: tuple[str, ...] = ()
    ) -> Any:
        """Return the future of ``function(*arguments)``. `workers` is a preference, not a restriction."""
        placement = {"workers": list(workers), "allow_other_workers": True} if workers else {}
        future = self.client.submit(function, *arguments, pure=False, **placement)
        self.futures.add(future)
        return future

    def broadcast_value(self, value: Any) -> Any:
        """Return a future of `value`. It is a task, because scattered data does not survive its worker."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return None if value is None else self.submit_task(_return_argument, value)

    def gather_results(self, stage: str, futures: list[Any]) -> list[Any]:
        """Wait for `futures` and return their results, with progress reported under the name `stage`."""
        if self.report_progress:
            for done_count, _ in enumerate(as_completed(futures, loop=self.client.loop), 1):
                self.report_progress(stage, done_count, len(futures))
        return list(self.client.gather(futures))

    def release_futures(self) -> None:
        """Free the workers' memory, even if a traceback still references the futures."""
        for future in list(self.futures):
            future.release()


def resolve_client(client: Any) -> Any:
    """Return `client`, or the current client if it is None."""
    try:
        return client or get_client()
    except ValueError:
        raise ValueError("there is no Dask client. Create one with distributed.Client()") from None


def run_on_cluster(client: Any, show_progress: bool, function: Callable[[TaskRunner], Result]) -> Result:
    """Call `function` with a runner for `client`, and release its futures afterward."""

    def call_function(options: dict[str, Any]) -> Result:
        runner = TaskRunner(resolve_client(client), options.get("progress"))
        try:
            return function(runner)
        finally:
            runner.release_futures()

    return run_with_progress(call_function, {}, show_progress)


def _return_argument(value: Any) -> Any:
    return value
