"""The options that all plots accept, and the colors and names that they give to labels."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, to_rgba, to_rgba_array

from .._types import Array, Integers

#: The position of gray among the ten hues of the "tab20" colormap.
_GRAY_HUE_INDEX = 7
#: A listed colormap with at most this many colors is a palette. A longer one is a gradient.
_MAX_PALETTE_SIZE = 32
#: Multiples of this fraction are spread evenly over [0, 1), so consecutive labels differ on a gradient.
_GOLDEN_FRACTION = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Style:
    """The keyword options of a plot. `docs/results.md` describes them."""

    title: Any = None
    xlabel: Any = None
    ylabel: Any = None
    figsize: tuple[float, float] | None = None
    cmap: Any = None
    noise_color: Any = "0.72"
    names: Any = None
    annotate: bool | None = None
    legend: bool | None = None
    #: Whether the labels are the caller's categories, which by default get a legend, not annotations.
    has_categories: bool = False
    #: Every other option. They are passed to the matplotlib artist that draws the clusters.
    artist_options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_options(cls, options: dict[str, Any]) -> Style:
        """Separates the known options from those for matplotlib."""
        known_names = {option.name for option in fields(cls)} - {"has_categories", "artist_options"}
        known = {name: value for name, value in options.items() if name in known_names}
        if (names := known.get("names")) is not None:
            if isinstance(names, str) or not np.iterable(names):
                raise TypeError(f"names must be a sequence or a mapping of labels to text, but is {names!r}")
            known["names"] = dict(names.items() if hasattr(names, "items") else enumerate(names))
        return cls(**known, artist_options={name: options[name] for name in options.keys() - known_names})

    def get_name(self, label: int) -> str:
        """Returns the text that stands for `label`."""
        return str((self.names or {}).get(label, "noise" if label < 0 else label))

    def get_colors(self, labels: Array) -> Array:
        """Returns an RGBA color per label. By default only noise is gray, and neighbors differ in hue."""
        cmap = colormaps[self.cmap] if isinstance(self.cmap, str) else self.cmap
        if isinstance(cmap, Colormap) and not (
            isinstance(cmap, ListedColormap) and cmap.N <= _MAX_PALETTE_SIZE
        ):
            colors = cmap(labels * _GOLDEN_FRACTION % 1)
        else:
            palette = _build_palette(cmap)
            colors = palette[labels % len(palette)]
        colors = np.where(labels[..., None] < 0, to_rgba(self.noise_color), colors)
        for label, color in cmap.items() if isinstance(cmap, Mapping) else ():
            colors[labels == label] = to_rgba(color)
        return colors

    def resolve_labels(self, labels: Any, default: Integers) -> tuple[Integers, Style]:
        """Converts the caller's `labels` to integers, and returns them with the style that names them.

        Integers are kept. Other values are categories, which are numbered in sorted order and listed in a
        legend. A missing value is noise.
        """
        if labels is None:
            return default, self
        values = np.asarray(labels)
        if values.shape != default.shape:
            raise ValueError(
                f"labels must have one value for each of the {len(default)} rows, but has shape "
                f"{values.shape}. To name the clusters, pass names"
            )
        if values.dtype.kind == "f":
            # A column of integers with missing values arrives as floats.
            values = np.where(np.isnan(values), -1, values)
            if not (is_integer := np.isfinite(values) & (values == values.round())).all():
                raise ValueError(f"labels must be integers or categories, but has {values[~is_integer][0]}")
        if values.dtype.kind in "iuf":
            return values.astype(np.int64), self
        codes, categories = _encode_categories(values)
        names = {code: (self.names or {}).get(value, value) for code, value in enumerate(categories)}
        cmap = self.cmap
        if isinstance(cmap, Mapping):
            cmap = {code: cmap[value] for code, value in enumerate(categories) if value in cmap}
        return codes, replace(self, names=names | {-1: "missing"}, cmap=cmap, has_categories=True)


def _build_palette(cmap: Any) -> Array:
    """Returns the RGBA colors that labels cycle through."""
    if cmap is None or isinstance(cmap, Mapping):
        shades_by_hue = np.delete(
            colormaps["tab20"](np.arange(20)).reshape(10, 2, 4), _GRAY_HUE_INDEX, axis=0
        )
        return shades_by_hue.transpose(1, 0, 2).reshape(-1, 4)
    palette: Array = cmap(np.arange(cmap.N)) if isinstance(cmap, Colormap) else to_rgba_array(cmap)
    if not len(palette):
        raise ValueError(f"cmap must have at least one color, but is {cmap!r}")
    return palette


def _encode_categories(values: Array) -> tuple[Integers, list[Any]]:
    """Returns each value's position among the distinct values, or -1 if it is missing, and those values."""
    items = values.tolist()
    null = getattr(sys.modules.get("pandas"), "NA", None)
    # NaN and NaT differ from themselves.
    present = {item for item in set(items) if item is not None and item is not null and item == item}
    try:
        categories = sorted(present)
    except TypeError:
        categories = sorted(present, key=str)
    codes = {category: code for code, category in enumerate(categories)}
    return np.fromiter((codes.get(item, -1) for item in items), np.int64, len(items)), categories
