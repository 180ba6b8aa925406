"""A comparison as a figure."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, MaxNLocator

from hpcclust.arrays import Array
from hpcclust.studies.comparison import Comparison, Series
from hpcclust.studies.style import INK, cluster_colors, new_figure, plain

CURVE_POINTS = 300
LINEAR_BELOW = 0.01  # percent; the axis of excess is logarithmic above
EXCESS_LABEL = "% above the best run"


def plot_comparison(comparison: Comparison) -> Figure:
    """For one k, convergence curves and the spread of results; for several, the mean result by k.

    With true classes, a further panel shows the accuracy.
    """
    series = comparison.series
    names = list(dict.fromkeys(each.entry.name for each in series))
    colors = dict(zip(names, cluster_colors(len(names)), strict=False))
    is_range = len({each.entry.k for each in series if each.entry.k}) > 1
    n_panels = (1 if is_range else 2) + bool(comparison.classes)
    figure, _ = new_figure(4.2 * n_panels + 1.8, 4.0, n_panels)
    first, last = figure.axes[0], figure.axes[-1]
    best = _best_values(series)
    for place, name in enumerate(names):
        own, color = [each for each in series if each.entry.name == name], colors[name]
        excess = [_excess(each.values("objective"), best[_contest(each)]) for each in own if each.entry.k]
        if is_range:
            if excess:
                _draw_by_k(first, own, excess, color)
            if comparison.classes:
                _draw_by_k(last, own, [each.values("accuracy") for each in own], color)
            continue
        if excess:
            _draw_curves(
                first, own[0], best[_contest(own[0])], 0 if comparison.budget.time_limit else 1, color
            )
            _draw_runs(figure.axes[1], place, excess[0], color)
        if comparison.classes:
            _draw_runs(last, place, own[0].values("accuracy"), color)
    _label(figure, comparison, names, is_range)
    handles = [Line2D([], [], color=color, marker="o") for color in colors.values()]
    labels = [_legend(next(each for each in series if each.entry.name == name), best) for name in names]
    figure.legend(handles, labels, loc="outside right upper", frameon=False, fontsize=9)
    return figure


def _contest(series: Series) -> tuple[int | None, str]:
    return series.entry.k, series.entry.measure


def _best_values(series: list[Series]) -> dict[Any, float]:
    best: dict[Any, float] = {}
    for each in series:
        best[_contest(each)] = min(best.get(_contest(each), np.inf), each.values("objective").min())
    return best


def _excess(values: Array, best: float) -> Array:
    """A perfect fit has no percentages; then any other result counts as 100."""
    return 100 * (np.maximum(values / best - 1, 0) if best else np.sign(values))


def _legend(series: Series, best: dict[Any, float]) -> str:
    if not series.entry.k:
        return f"{plain(series.entry.name)} (finds k)"
    has_two_measures = len({measure for _, measure in best}) > 1
    return plain(series.entry.name) + (
        " (by medoids)" if series.entry.medoid_metric and has_two_measures else ""
    )


def _draw_curves(axes: Axes, series: Series, best: float, column: int, color: Array) -> None:
    """The median run and the middle half, from the moment when every run has a result."""
    curves = [record["curve"] for record in series.records]
    first, last = (max(curve[end, column] for curve in curves) for end in (0, -1))
    grid = np.geomspace(first, last, CURVE_POINTS)
    values = [curve[np.maximum(curve[:, column].searchsorted(grid, "right") - 1, 0), 2] for curve in curves]
    low, median, high = np.percentile(_excess(np.array(values), best), [25, 50, 75], axis=0)
    axes.fill_between(grid, low, high, color=color, alpha=0.15, linewidth=0, step="post")
    axes.plot(grid, median, color=color, drawstyle="steps-post", marker="o", markevery=[-1], markersize=4)


def _draw_runs(axes: Axes, place: int, values: Array, color: Array) -> None:
    offsets = np.linspace(-0.25, 0.25, len(values) + 2)[1:-1]
    axes.scatter(place + offsets, values, color=color, s=16, alpha=0.7, linewidths=0)
    axes.hlines(np.median(values), place - 0.35, place + 0.35, color=color)


def _draw_by_k(axes: Axes, series: list[Series], values: list[Array], color: Array) -> None:
    ks = [each.values("n_clusters").mean() for each in series]
    axes.fill_between(
        ks, np.min(values, axis=1), np.max(values, axis=1), color=color, alpha=0.15, linewidth=0
    )
    axes.plot(ks, np.mean(values, axis=1), color=color, marker="o", markersize=4)


def _label(figure: Figure, comparison: Comparison, names: list[str], is_range: bool) -> None:
    title = f"{len(comparison.series[0].records)} seeds, {comparison.budget} a run"
    figure.suptitle(title, color=INK, fontsize=11)
    for axes in figure.axes[: 1 if is_range else 2]:
        axes.set_yscale("symlog", linthresh=LINEAR_BELOW, linscale=0.5)
        axes.set(ylabel=EXCESS_LABEL, ylim=(-LINEAR_BELOW / 5, max(2 * axes.dataLim.y1, 10 * LINEAR_BELOW)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    if comparison.classes:
        figure.axes[-1].set_ylabel("matched accuracy")
    if is_range:
        for axes in figure.axes:
            axes.set_xlabel("k")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return
    figure.axes[0].set(xscale="log", xlabel="seconds" if comparison.budget.time_limit else "evaluations")
    for axes in figure.axes[1:]:
        axes.set_xticks(range(len(names)), [plain(name, 18) for name in names], rotation=30, ha="right")
        axes.set_xlim(-0.6, len(names) - 0.4)
