"""Plots of plain arrays. The modules require matplotlib, so their users import them on first use."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("plotting requires matplotlib. Run: pip install matplotlib") from error
