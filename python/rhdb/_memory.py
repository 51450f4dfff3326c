"""Checks that a large array fits in memory before it is computed."""

from . import _core

#: Smaller arrays are not checked, because the check would take a measurable part of their run time.
_MIN_CHECKED_BYTES = 1 << 24


def check_available_memory(byte_count: int, operation: str, remedy: str) -> None:
    """Raise MemoryError if `byte_count` exceeds the memory available to the system or the container."""
    if byte_count < _MIN_CHECKED_BYTES:
        return
    import psutil

    available_bytes = min(psutil.virtual_memory().available, _core.read_cgroup_available_bytes())
    if byte_count > available_bytes:
        raise MemoryError(
            f"{operation} requires {byte_count / 1e9:.2f} GB, but {available_bytes / 1e9:.2f} GB is "
            f"available. {remedy}"
        )
