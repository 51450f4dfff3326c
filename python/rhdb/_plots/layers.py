"""The persistence of a hierarchy's leaves, as a function of `min_cluster_size`."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.patheffects import withStroke
from matplotlib.ticker import LogFormatter, StrMethodFormatter

from .._types import Array
from .canvas import MAX_ANNOTATED_CLUSTERS, get_or_create_axes, set_titles
from .style import Style


def plot_layers(curve: Array, layers: Array, ax: Axes | None, options: dict[str, Any]) -> Axes:
    """Draws `curve` as steps, and marks the records in `layers` with their index and cluster count."""
    style = Style.from_options(options)
    ax = get_or_create_axes(ax, style.figsize or (8, 4.5))
    title = "Persistence of the leaves" if len(curve) else "The hierarchy has no split"
    set_titles(ax, style, xlabel="min_cluster_size", ylabel="total persistence", title=title)
    if not len(curve):
        return ax
    sizes, persistence = curve["min_cluster_size"], curve["persistence"]
    (line,) = ax.step(sizes, persistence, where="post", linewidth=1.2)
    line.set(**style.artist_options)
    ax.fill_between(sizes, persistence, step="post", color=line.get_color(), alpha=0.15, linewidth=0)
    ax.plot(layers["min_cluster_size"], layers["persistence"], "o", color="darkorange")
    annotated_count = {None: MAX_ANNOTATED_CLUSTERS, True: len(layers), False: 0}[style.annotate]
    outline = [withStroke(linewidth=3, foreground="white")]
    text_style: dict[str, Any] = {"ha": "center", "fontsize": "small", "path_effects": outline}
    for index, (size, height, cluster_count) in enumerate(layers[:annotated_count].tolist()):
        text = f"layer {index}\n{cluster_count:,} clusters"
        ax.annotate(text, (size, height), (0, 8), textcoords="offset points", **text_style)
    ax.set_xscale("log")
    ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    # The margins leave room for the annotations.
    ax.margins(x=0.08)
    ax.set_ylim(0, 1.18 * persistence.max())
    return ax
