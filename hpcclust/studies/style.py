"""The look of all figures. Nothing here touches pyplot or matplotlib's global settings."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import hsv_to_rgb, to_rgb, to_rgba_array
from matplotlib.figure import Figure

from hpcclust.arrays import Array

INK = "#1f2933"
MUTED = "#66727f"
FAINT = "#e4e8ec"
ACCENT = "#2f6fb3"
UNLABELLED = "#b8c0c8"
PALETTE = (
    *(ACCENT, "#ee8a2b", "#2f9e77", "#d1495b", "#8460b8", "#8c6446"),
    *("#e377b8", "#35b5cf", "#b5b030", "#46525e", "#8fc866", "#f2c53d"),
)
GOLDEN_TURN = (5**0.5 - 1) / 2


def new_figure(width: float = 6.4, height: float = 4.0, columns: int = 1) -> tuple[Figure, Any]:
    """A figure, sized in inches, and its styled axes: one, or an array of `columns` side by side."""
    figure = Figure((width, height), layout="constrained", facecolor="white")
    axes = figure.subplots(1, columns)
    for each in figure.axes:
        _style(each)
    return figure, axes


def _style(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_color(UNLABELLED)
    axes.tick_params(which="both", color=UNLABELLED, labelcolor=MUTED, labelsize=9)
    axes.grid(color=FAINT, linewidth=0.7)
    axes.set_axisbelow(True)
    axes.set_prop_cycle(color=PALETTE)
    for label in (axes.xaxis.label, axes.yaxis.label):
        label.set(color=INK, fontsize=10)


def cluster_colors(n_clusters: int) -> Array:
    """RGB rows to index by label. One more row, the last, is the grey of label -1."""
    beyond = np.arange(max(0, n_clusters - len(PALETTE)))
    hsv = (beyond * GOLDEN_TURN % 1, 0.45 + 0.2 * (beyond % 3), 0.9 - 0.25 * (beyond % 2))
    named = to_rgba_array(PALETTE)[:n_clusters, :3]
    return np.vstack([named, hsv_to_rgb(np.column_stack(hsv)), to_rgb(UNLABELLED)])


def plain(text: object, longest: int = 32) -> str:
    """A user's text as a label: on one line, cut to length, and never read as a formula."""
    line = "".join(filter(str.isprintable, " ".join(str(text).split())))
    return (line if len(line) <= longest else line[: longest - 1] + "…").replace("$", r"\$")


def number(value: float, digits: int = 4) -> str:
    """To so many significant digits, but with all of a whole part that is not too long to read."""
    return f"{value:,.0f}" if 10**digits - 0.5 <= abs(value) < 1e8 else f"{value + 0.0:,.{digits}g}"
