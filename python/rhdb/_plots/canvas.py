"""Axes, titles, annotations and legends that all plots share. All text that a caller provides is literal."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from .._types import Array
from .style import Style

#: With more clusters, their annotations or their legend would cover the plot.
MAX_ANNOTATED_CLUSTERS = 30
#: The text properties under which dollar signs and backslashes are ordinary characters.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}
_DEFAULT_FIGURE_SIZE = 8, 5.5
_LEGEND_COLUMN_LENGTH = 20
_LEGEND_POSITION: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}


def get_or_create_axes(ax: Axes | None, figure_size: tuple[float, float] | None) -> Axes:
    """Returns `ax`, or if it is None the axes of a new figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(figsize=figure_size or _DEFAULT_FIGURE_SIZE, layout="constrained")[1]


def set_titles(ax: Axes, style: Style, **defaults: str) -> None:
    """Sets the title and the axis labels to those of `style`, or else to `defaults`."""
    for name, set_text in ("title", ax.set_title), ("xlabel", ax.set_xlabel), ("ylabel", ax.set_ylabel):
        text = getattr(style, name)
        if (text := defaults.get(name) if text is None else text) is not None:
            set_text(str(text), **LITERAL_TEXT)


def should_annotate(style: Style, cluster_count: int) -> bool:
    """Returns whether to write each cluster's name on it."""
    if style.annotate is not None:
        return style.annotate
    return cluster_count <= MAX_ANNOTATED_CLUSTERS and not (style.has_categories or style.legend)


def annotate_cluster(ax: Axes, name: str, x: float, y: float, rotation: float = 0) -> None:
    """Draws `name` at (x, y), with a white outline for contrast."""
    effects = [withStroke(linewidth=2.5, foreground="white")]
    options = {"ha": "center", "va": "center", "fontweight": "bold", "clip_on": True, **LITERAL_TEXT}
    ax.text(x, y, name, path_effects=effects, rotation=rotation, **options)


def add_legend(ax: Axes, style: Style, labels: Array) -> None:
    """Lists the most frequent of `labels` to the right of the axes, if `style` asks for a legend."""
    if not (style.has_categories if style.legend is None else style.legend):
        return
    values, counts = np.unique(labels[labels >= 0], return_counts=True)
    listed = np.sort(values[np.argsort(-counts, kind="stable")[:MAX_ANNOTATED_CLUSTERS]])
    title = f"{len(listed)} of {len(values):,}" if len(listed) < len(values) else None
    if (labels < 0).any():
        listed = np.append(listed, -1)
    if not len(listed):
        return
    handles = [Line2D([], [], color=color, marker="o", linestyle="") for color in style.get_colors(listed)]
    column_count = -(-len(listed) // _LEGEND_COLUMN_LENGTH)
    # The names are set afterwards, because some versions of matplotlib drop one that starts with "_".
    legend = ax.legend(
        handles, ["name"] * len(listed), title=title, ncols=column_count, fontsize="small", **_LEGEND_POSITION
    )
    for text, label in zip(legend.get_texts(), listed.tolist(), strict=True):
        text.set(text=style.get_name(label), **LITERAL_TEXT)


def check_max_count(name: str, value: int) -> None:
    """Raises ValueError unless the parameter `name` is at least 1."""
    if value < 1:
        raise ValueError(f"{name} must be at least 1, but is {value}")
