"""Figures of how a fit went."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hpcclust.errors import InputError
from hpcclust.studies.style import ACCENT, INK, MUTED, PALETTE, cluster_colors, new_figure

NAMED_ISLANDS = 8
# What a history may track, in the order of preference: (the axis, what a step is).
TRACKED = {
    "objective": ("objective", "iteration"),
    "score": ("description length", "colony"),
}
K_SCORES = {
    "silhouette": "silhouette",
    "cluster_silhouette": "silhouette, by cluster",
    "calinski_harabasz": "Calinski-Harabasz",
    "davies_bouldin": "Davies-Bouldin (lower is better)",
    "objective": "objective",
}


def tracked(model: Any) -> str | None:
    """The key of the model's history that shows its progress, if it has one."""
    return next((key for key in TRACKED if len(model.history_.get(key, ()))), None)


def plot_convergence(model: Any) -> Figure:
    """The objective step by step; for a search, that of each island."""
    if not (key := tracked(model)):
        raise InputError(f"{type(model).__name__} kept no history of steps")
    (name, step), values = TRACKED[key], np.asarray(model.history_[key], float)
    steps, islands = np.arange(1, len(values) + 1), model.history_.get("islands")
    figure, axes = new_figure(5.8, 3.9)
    marker = "o" if len(values) <= 30 else ""
    if islands is None:
        axes.plot(steps, values, color=ACCENT, marker=marker, markersize=4, lw=0 if step == "colony" else 1.8)
    else:
        step, count = "generation", islands.shape[1]
        axes.plot(steps, values, color=INK, alpha=0.18, lw=6, marker=marker, markersize=4, label="best")
        for island, color in enumerate(cluster_colors(count)[:-1]):
            label = f"island {island}" if count <= NAMED_ISLANDS else None
            axes.plot(
                steps, islands[:, island], color=color, lw=1.2, marker=marker, markersize=3, label=label
            )
        axes.legend(frameon=False, fontsize=8, ncols=1 + (count > 4))
    if 0 < 30 * values.min() < values.max():
        axes.set_yscale("log")
    else:
        axes.ticklabel_format(axis="y", useOffset=False)
    axes.set(xlabel=step, ylabel=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure


def plot_k_scores(model: Any) -> Figure:
    """The scores of each k that `choose_k` tried, the deciding one first. Takes its result or its model."""
    model = getattr(model, "model", model)
    if not hasattr(model, "k_scores_"):
        raise InputError("this plot needs a model from choose_k, or from a fit with a range of k")
    table = model.k_scores_
    names = dict.fromkeys(
        [model.k_criterion_, "objective", "calinski_harabasz", "davies_bouldin", "silhouette"]
    )
    shown = [name for name in names if np.isfinite(table[name]).any()][:4]
    figure, _ = new_figure(11.8, 3.0, columns=len(shown))
    for axes, name in zip(figure.axes, shown, strict=True):
        color = ACCENT if name == model.k_criterion_ else MUTED
        axes.errorbar(
            table["k"], table[name], table.get(f"{name}_error"), color=color, marker="o", markersize=3.5
        )
        axes.axvline(getattr(model, "n_clusters", 0), color=PALETTE[1], linestyle="--", linewidth=1.2)
        axes.set_title(K_SCORES[name], color=INK, size=10, loc="right")
        axes.set_xlabel("k")
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return figure


def plot_timings(model: Any) -> Figure:
    """Where the time of the fit went, averaged over the ranks."""
    timings = model.run_["timings"]
    figure, axes = new_figure(5.8, 3.9)
    bars = axes.barh(list(timings), list(timings.values()), 0.6, color=ACCENT)
    axes.bar_label(
        bars, [f"{max(seconds, 0):,.3f} s" for seconds in timings.values()], padding=4, color=MUTED, size=9
    )
    axes.set(xlabel="seconds", xlim=(0, 1.25 * max(timings.values())))
    axes.invert_yaxis()
    axes.grid(visible=False, axis="y")
    return figure
