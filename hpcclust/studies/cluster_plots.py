"""Figures of the clusters themselves.

Each takes a fitted model and draws its sample of rows, or a sample of X labelled by the model.
"""

import itertools
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.studies.portrait import Portrait, Profile
from hpcclust.studies.style import ACCENT, INK, MUTED, new_figure, number, plain

NUMBERED_CLUSTERS = 40
PROFILE_CLUSTERS, PROFILE_FEATURES = 300, 24
CLUSTERS_AS_ROWS = 16
BELOW_AND_ABOVE = LinearSegmentedColormap.from_list("below and above", [ACCENT, "#f7f8fa", "#d9622b"])


def _portrait(model: Any, X: Any) -> Portrait:
    return model if isinstance(model, Portrait) else Portrait(model, X)


def plot_clusters(model: Any, X: Any = None) -> Figure:
    """The rows in two dimensions: their own columns, or else their first two principal components."""
    portrait = _portrait(model, X)
    labels, (places, titles) = portrait.sample.labels, _plane(portrait)
    figure, axes = new_figure(7.2, 5.2)
    order = np.random.default_rng(0).permutation(len(labels))  # so that no cluster covers the others
    size = np.clip(14_000 / len(labels), 7, 34)
    axes.scatter(
        *places[order].T, s=size, c=portrait.colors[labels[order]], alpha=0.75, linewidths=0, rasterized=True
    )
    for cluster in np.unique(labels[labels >= 0]) if portrait.n_clusters <= NUMBERED_CLUSTERS else ():
        ring = {
            "boxstyle": "circle,pad=0.25",
            "facecolor": "white",
            "edgecolor": portrait.colors[cluster],
            "lw": 1.6,
        }
        middle = np.median(places[labels == cluster], axis=0)
        axes.text(
            *middle, str(cluster), ha="center", va="center", size=8.5, weight="bold", color=INK, bbox=ring
        )
    axes.set(xlabel=titles[0], ylabel=titles[1])
    return figure


def _plane(portrait: Portrait) -> tuple[Array, list[str]]:
    sample, points = portrait.sample, portrait.points()
    if points.shape[1] <= 2 and not portrait.profile.is_share.any():
        places = np.column_stack([portrait.schema.in_units(sample.rows), sample.numbers])[:, :2]
        return places, [*(plain(portrait.name(column), 60) for column in range(points.shape[1])), "row"]
    from sklearn.utils.extmath import randomized_svd

    points -= np.average(points, axis=0, weights=sample.stands_for)
    weighted = np.pad(points * np.sqrt(sample.stands_for)[:, None], [(0, 0), (0, 1)])
    _, lengths, directions = randomized_svd(weighted, 2, random_state=0)
    titles, total = [], (weighted**2).sum() or 1
    for place, (length, direction) in enumerate(zip(lengths, directions[:, :-1], strict=True), 1):
        title = f"component {place} ({length**2 / total:.0%} of the variance)"
        if direction[leading := np.abs(direction).argmax()] ** 2 > 0.5:
            title += f", mostly {plain(portrait.profile.names[leading], 20)}"
        titles.append(title)
    return points @ directions[:, :-1].T, titles


def plot_sizes(model: Any, X: Any = None) -> Figure:
    """The number of rows in each cluster."""
    portrait = _portrait(model, X)
    sizes, colors = portrait.sizes, portrait.colors[:-1]
    figure, axes = new_figure(4.6, 5.2)
    if len(sizes) <= NUMBERED_CLUSTERS:
        bars = axes.barh(range(len(sizes)), sizes, 0.72, color=colors)
        labels = [f"{size:,}  ({size / sizes.sum():.0%})" for size in sizes]
        axes.bar_label(bars, labels, padding=4, color=MUTED, size=9 if len(sizes) <= 25 else 7)
        spare = max(0, 5 - len(sizes)) / 2  # keeps two bars from filling the figure
        axes.set(yticks=range(len(sizes)), ylim=(len(sizes) - 0.4 + spare, -0.6 - spare), ylabel="cluster")
        axes.set_xlim(0, 1.45 * sizes.max())
    else:
        axes.stairs(np.sort(sizes)[::-1], orientation="horizontal", fill=True, color=ACCENT)
        axes.set(ylim=(len(sizes), 0), ylabel="clusters, largest first")
    axes.set_xlabel("rows")
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(visible=False, axis="y")
    return figure


def plot_profiles(model: Any, X: Any = None) -> Figure:
    """How far each centre lies from the overall mean, in the columns that differ most between clusters."""
    portrait = _portrait(model, X)
    profile, clusters = portrait.profile, portrait.largest(PROFILE_CLUSTERS)
    features = np.sort(np.argsort(-(profile.scores**2).mean(axis=0), kind="stable")[:PROFILE_FEATURES])
    names = [plain(profile.names[feature], 24) for feature in features]
    scores = profile.scores[np.ix_(clusters, features)]
    is_turned, reach = len(clusters) > CLUSTERS_AS_ROWS, np.clip(np.abs(scores).max(), 1, 3)
    is_slanted = not is_turned and max(map(len, names)) * len(names) > 110
    grid = scores.T if is_turned else scores
    figure, axes = new_figure(11.8, 0.7 + max(1.3, 0.32 * len(grid)) + 0.7 * is_slanted)
    gap = 1.5 if len(clusters) <= NUMBERED_CLUSTERS else 0
    cells = axes.pcolormesh(
        grid, cmap=BELOW_AND_ABOVE, vmin=-reach, vmax=reach, edgecolors="white", lw=gap, rasterized=not gap
    )
    along_clusters, along_features = (axes.xaxis, axes.yaxis) if is_turned else (axes.yaxis, axes.xaxis)
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    along_features.set_ticks(np.arange(len(names)) + 0.5, names, color=INK, **slant)
    named = np.arange(0, len(clusters), 1 if gap else 10)
    along_clusters.set_ticks(named + 0.5, clusters[named])
    along_clusters.set_label_text("cluster")
    axes.invert_yaxis()
    if not is_turned:
        _write_values(axes, profile, clusters, features, reach)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
    scale = figure.colorbar(
        cells, pad=0.015, aspect=max(9, 2 * len(grid)), ticks=MaxNLocator(5, integer=True)
    )
    scale.set_label("std. deviations", color=MUTED, size=9)
    scale.ax.tick_params(length=0, labelcolor=MUTED, labelsize=9)
    scale.outline.set_visible(False)  # type: ignore[operator]
    return figure


def _write_values(axes: Axes, profile: Profile, clusters: Array, features: Array, reach: float) -> None:
    size = 9 - len(features) // 10
    for (row, cluster), (column, feature) in itertools.product(enumerate(clusters), enumerate(features)):
        value = profile.values[cluster, feature]
        text = f"{value:.0%}" if profile.is_share[feature] else number(value, 3 if len(features) < 16 else 2)
        color = "white" if abs(profile.scores[cluster, feature]) > 0.75 * reach else INK
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color=color)


def plot_silhouettes(model: Any, X: Any = None) -> Figure:
    """The silhouettes of each cluster's rows, from best to worst. With many clusters, their means."""
    portrait = _portrait(model, X)
    if (widths := portrait.silhouettes) is None:
        raise InputError("silhouettes need at least 2 clusters")
    labels, (overall, means) = portrait.sample.labels, portrait.mean_silhouettes()
    present = np.flatnonzero(~np.isnan(means))
    figure, axes = new_figure(5.8, 3.9)
    if len(present) <= NUMBERED_CLUSTERS:
        for place, cluster in enumerate(present):
            own = -np.sort(-widths[labels == cluster])
            edges = place + np.linspace(-0.44, 0.44, len(own) + 1)
            axes.fill_between(edges, [*own, 0], step="post", color=portrait.colors[cluster], linewidth=0)
        axes.set_xticks(range(len(present)), present, size=9 if len(present) <= 20 else 6)
        axes.set(xlabel="cluster", ylabel="silhouette")
    else:
        axes.stairs(np.sort(means[present])[::-1], fill=True, color=ACCENT)
        axes.set(xlabel="clusters, best first", ylabel="mean silhouette")
    axes.axhline(overall, color=INK, linestyle="--", linewidth=1, label=f"mean {overall:.2f}")
    axes.legend(frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))
    axes.set_ylim(top=1)
    axes.grid(visible=False, axis="x")
    return figure
