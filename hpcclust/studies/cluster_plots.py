"""Figures of the clusters themselves.

Each takes a fitted model and draws its sample of rows, or a sample of X labelled by the model.
"""

from typing import Any

import numpy as np
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.studies.portrait import Portrait
from hpcclust.studies.style import ACCENT, INK, MUTED, new_figure, number, plain

NUMBERED_CLUSTERS = 40
PROFILE_CLUSTERS, PROFILE_FEATURES = 30, 24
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
        order = np.argsort(-sizes, kind="stable")
        axes.hlines(
            np.arange(1, len(sizes) + 1),
            0,
            sizes[order],
            colors[order],
            lw=330 / len(sizes) + 0.1,
            rasterized=True,
        )
        axes.set(ylim=(len(sizes) + 1, 0), xlim=(0, None), ylabel="clusters, largest first")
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
    is_slanted = max(map(len, names)) * len(names) > 110
    figure, axes = new_figure(11.8, 0.7 + max(1.3, 0.34 * len(clusters)) + 0.7 * is_slanted)
    scores = profile.scores[np.ix_(clusters, features)]
    reach = np.clip(np.abs(scores).max(), 1, 3)
    cells = axes.pcolormesh(scores, cmap=BELOW_AND_ABOVE, vmin=-reach, vmax=reach, edgecolors="white", lw=1.5)
    for (row, column), score in np.ndenumerate(scores) if scores.size <= 300 else ():
        value = profile.values[clusters[row], features[column]]
        text = f"{value:.0%}" if profile.is_share[features[column]] else number(value, 3)
        color = "white" if abs(score) > 0.75 * reach else INK
        axes.text(
            column + 0.5, row + 0.5, text, ha="center", va="center", size=9 - len(names) // 12, color=color
        )
    slant = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_slanted else {}
    axes.set_xticks(np.arange(len(names)) + 0.5, names, color=INK, **slant)
    axes.set_yticks(np.arange(len(clusters)) + 0.5, clusters)
    axes.set(ylim=(len(clusters), 0), ylabel="cluster")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    axes.grid(visible=False)
    scale = figure.colorbar(
        cells, pad=0.015, aspect=max(8, len(clusters)), ticks=MaxNLocator(5, integer=True)
    )
    scale.set_label("std. deviations", color=MUTED, size=9)
    scale.ax.tick_params(length=0, labelcolor=MUTED, labelsize=9)
    scale.outline.set_visible(False)  # type: ignore[operator]
    return figure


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
            axes.stairs(own, edges, fill=True, color=portrait.colors[cluster])
        axes.set_xticks(range(len(present)), present, size=9 if len(present) <= 20 else 6)
        axes.set(xlabel="cluster", ylabel="silhouette")
    else:
        order = present[np.argsort(-means[present], kind="stable")]
        thickness = 350 / len(order) + 0.1
        axes.vlines(
            np.arange(1, len(order) + 1),
            0,
            means[order],
            portrait.colors[order],
            lw=thickness,
            rasterized=True,
        )
        axes.set(xlabel="clusters, best first", ylabel="mean silhouette")
    axes.axhline(overall, color=INK, linestyle="--", linewidth=1, label=f"mean {overall:.2f}")
    axes.legend(frameon=False, fontsize=9, loc="lower right", bbox_to_anchor=(1, 0.97))
    axes.set_ylim(top=1)
    axes.grid(visible=False, axis="x")
    return figure
