"""The HTML summary that notebooks display for a result. It computes no center, so it is always quick."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from .._types import Array, Integers

_MAX_LISTED_CLUSTERS = 10
_MAX_LISTED_NAMES = 8
#: Longer text is truncated, so that one name cannot widen the whole table.
_MAX_TEXT_LENGTH = 60


def format_html(
    class_name: str, labels: Integers, cluster_columns: dict[str, Array], parameters: dict[str, Any]
) -> str:
    """Returns a heading, the `parameters` that are not None, and a table of the largest clusters."""
    sizes = cluster_columns["size"]
    heading = (
        f"<strong>rhdb.{class_name}</strong>: {len(sizes):,} cluster{'s' * (len(sizes) != 1)} in "
        f"{len(labels):,} row{'s' * (len(labels) != 1)}, {(labels < 0).mean():.1%} noise"
    )
    settings = "; ".join(
        f"{name} {_format_value(value)}" for name, value in parameters.items() if value is not None
    )
    table = _format_cluster_table(cluster_columns, len(labels)) if len(sizes) else ""
    # These classes keep MathJax 2 and 3 from typesetting the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{heading}</p><p>{settings}</p>{table}</div>'


def _format_value(value: Any) -> str:
    """Returns a parameter as escaped text. This is the only path by which users' text enters the HTML."""
    from html import escape

    if isinstance(value, list):
        listed = ", ".join(map(_format_value, value[:_MAX_LISTED_NAMES]))
        hidden_count = len(value) - _MAX_LISTED_NAMES
        return f"{listed} and {hidden_count:,} more" if hidden_count > 0 else listed
    text = str(getattr(value, "__name__", type(value).__name__) if callable(value) else value)
    if len(text) > _MAX_TEXT_LENGTH:
        text = f"{text[:_MAX_TEXT_LENGTH]}..."
    return f"<code>{escape(text)}</code>"


def _format_cluster_table(columns: dict[str, Array], row_count: int) -> str:
    sizes = columns["size"]
    scores = {name: values for name, values in columns.items() if name != "size"}
    rows = []
    for label in np.argsort(-sizes, kind="stable")[:_MAX_LISTED_CLUSTERS]:
        cells = [str(label), f"{sizes[label]:,}", f"{sizes[label] / row_count:.1%}"]
        rows.append(_format_row("td", cells + [f"{values[label]:.3g}" for values in scores.values()]))
    header = _format_row("th", ["label", "size", "share of rows", *scores])
    footer = ""
    if (hidden_count := len(sizes) - len(rows)) > 0:
        footer = f"<p>and {hidden_count:,} more: see <code>summarize_clusters()</code></p>"
    return f"<table><thead>{header}</thead><tbody>{''.join(rows)}</tbody></table>{footer}"


def _format_row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in cells)}</tr>"
