"""Pictures of what the ants built."""

from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hpcclust.ants.anttree import SUPPORT, UNATTACHED
from hpcclust.arrays import Array
from hpcclust.errors import InputError
from hpcclust.studies.style import INK, cluster_colors, new_figure


def plot_grid(model: Any, classes: Any = None) -> Figure:
    """The grid of a fitted `LumerFaieta`. Its edges wrap around, so a pile may show on two sides.

    Items have the colour of their cluster, or of their entry in `classes`, which has one for each row.
    """
    grid = _built(model, "grid_", "LumerFaieta")
    empty_cell = np.ones(3)  # last, where -1 finds it
    figure, axes = new_figure(5.2, 5.2)
    axes.imshow(np.vstack([_item_colors(model, classes), empty_cell])[grid], interpolation="nearest")
    axes.spines[:].set_visible(True)
    axes.set(
        xticks=[], yticks=[], xlabel=f"{len(model.item_labels_):,} items on {len(grid)} x {len(grid)} cells"
    )
    return figure


def plot_tree(model: Any, classes: Any = None) -> Figure:
    """The tree of a fitted `AntTree`, hanging from its support. Colours are as in `plot_grid`."""
    parents = _built(model, "parents_", "AntTree")
    ants = np.flatnonzero(parents != UNATTACHED)
    places, colors = _tree_layout(parents), _item_colors(model, classes)[ants]
    holds = places[parents[ants]]
    on_support = parents[ants] == SUPPORT
    holds[on_support, 0] = places[ants[on_support], 0]
    figure, axes = new_figure(8.0, 4.0)
    axes.axhline(0, color=INK, linewidth=2)
    axes.add_collection(
        LineCollection(list(np.stack([holds, places[ants]], axis=1)), colors=colors, linewidths=0.5)
    )
    axes.scatter(*places[ants].T, s=6, c=colors, linewidths=0)
    axes.set(xticks=[], xlabel=f"{len(ants):,} ants", ylabel="depth below the support")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.invert_yaxis()
    return figure


def _built(model: Any, attribute: str, method: str) -> Array:
    if not hasattr(model, attribute):
        raise InputError(f"this plot needs a fitted {method}, but got {model!r}")
    return getattr(model, attribute)


def _item_colors(model: Any, classes: Any) -> Array:
    if classes is None:
        return cluster_colors(model.n_clusters_)[model.item_labels_]
    classes = np.asarray(classes)
    if classes.ndim != 1 or len(classes) <= model.item_indices_.max():
        raise InputError(f"classes needs one entry for each row of the input, but has shape {classes.shape}")
    names, codes = np.unique(classes[model.item_indices_].astype(str), return_inverse=True)
    return cluster_colors(len(names))[codes]


def _tree_layout(parents: Array) -> Array:
    """(across, depth) for each ant and, last, the support. An ant is centred above its subtree."""
    children: dict[int, list[int]] = {}
    for ant, parent in enumerate(parents.tolist()):
        children.setdefault(parent, []).append(ant)
    downwards = [SUPPORT]
    for node in downwards:
        downwards.extend(children.get(node, ()))
    widths, lefts, depths = np.zeros((3, len(parents) + 1))
    for node in reversed(downwards):
        widths[node] = max(1, widths[children.get(node, [])].sum())
    for node in downwards:
        below = children.get(node, [])
        lefts[below], depths[below] = lefts[node] + widths[below].cumsum() - widths[below], depths[node] + 1
    return np.column_stack([lefts + widths / 2, depths])
