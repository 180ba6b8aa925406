"""The top of an agglomerative tree, as a figure."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from hpcclust.engine.linkage.merges import cut
from hpcclust.errors import InputError
from hpcclust.hierarchy.agglomerative import Agglomerative
from hpcclust.studies.style import MUTED, cluster_colors, new_figure

MAX_BRANCHES = 2000
NAMED_BRANCHES = 60


def dendrogram(model: Agglomerative, branches: int = 40) -> Figure:
    """The last merges, down to at most `branches` subtrees, coloured by cluster and with the cut dashed.

    A single row is named by its number, and a subtree by its weight in brackets, which counts its rows.
    """
    if not hasattr(model, "linkage_matrix_"):
        raise InputError("a dendrogram needs a fitted Agglomerative model")
    if not 1 <= branches <= MAX_BRANCHES:
        raise InputError(f"branches must be from 1 to {MAX_BRANCHES}, not {branches}")
    matrix = model.linkage_matrix_
    n_leaves = len(matrix) + 1
    children, heights = matrix[:, :2].astype(int), np.append(np.zeros(n_leaves), matrix[:, 2])
    first_drawn = 2 * n_leaves - min(branches, n_leaves)  # clusters from this number on are drawn as merges
    first_cut = 2 * n_leaves - model.n_clusters_

    tips, pending = [], [2 * n_leaves - 2]
    while pending:
        cluster = pending.pop()
        if cluster < first_drawn:
            tips.append(cluster)
        else:
            pending.extend(children[cluster - n_leaves][::-1])

    subtrees = cut(matrix, len(tips))
    weights = np.bincount(subtrees, model.leaf_weights_)
    places, labels, names = {}, {}, []
    for place, tip in enumerate(tips):
        leaf = tip
        while leaf >= n_leaves:
            leaf = children[leaf - n_leaves, 0]
        places[tip], labels[tip] = float(place), model.leaf_labels_[leaf]
        is_row = tip == leaf and model.exact_
        names.append(str(model.leaf_indices_[leaf]) if is_row else f"({weights[subtrees[leaf]]:,.0f})")

    lines, line_labels = [], []
    for cluster in range(first_drawn, 2 * n_leaves - 1):
        pair = children[cluster - n_leaves]
        places[cluster] = (places[pair[0]] + places[pair[1]]) / 2
        labels[cluster] = labels[pair[0]]
        for child in pair:
            foot = 0 if child < first_drawn else heights[child]
            corner = (places[child], heights[cluster])
            lines.append([(places[child], foot), corner, (places[cluster], heights[cluster])])
            line_labels.append(labels[child] if child < first_cut else -1)

    figure, axes = new_figure(7.5, 4.2)
    axes.add_collection(LineCollection(lines, colors=cluster_colors(model.n_clusters_)[line_labels]))
    if 1 < model.n_clusters_ < n_leaves:
        level = model.distance_threshold or heights[first_cut - 1 : first_cut + 1].mean()
        axes.axhline(level, color=MUTED, linestyle="--", linewidth=0.9)
    named = len(tips) if len(tips) <= NAMED_BRANCHES else 0
    axes.set_xticks(range(named), names[:named], rotation=90, fontsize=7)
    axes.set(xlim=(-1, len(tips)), ylim=(0, 1.05 * heights[-1] or 1))
    axes.set(xlabel="row, or (rows in the branch)", ylabel=f"height ({model.linkage} linkage)")
    axes.grid(visible=False, axis="x")
    return figure
