"""Must-link and cannot-link pairs. Rows that must be together form a group; groups are coloured by cost."""

import itertools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.errors import InputError
from hpcclust.kernels.coloring import remove_conflicts, swap_chains
from hpcclust.partition.variants.contradictions import Witness, graph_of, two_sided
from hpcclust.partition.variants.geometry import Geometry

FIRST_ROUNDS = 5000  # of the search for a feasible assignment
LATER_ROUNDS = 200  # once one is known


def check_pairs(pairs: Any, name: str, n_rows: int) -> Array:
    try:
        table = np.asarray([] if pairs is None else pairs)
    except ValueError:
        table = np.array([None])
    if table.size == 0:
        return np.empty((0, 2), np.int64)
    if table.ndim != 2 or table.shape[1] != 2 or table.dtype.kind not in "iu":
        raise InputError(f"{name} must be pairs of row numbers, such as [[0, 5], [2, 7]]")
    if (outside := (table < 0) | (table >= n_rows)).any():
        raise InputError(f"{name} names row {table[outside][0]}, but the rows are 0 to {n_rows - 1}")
    return table.astype(np.int64)


class Links:
    """Creating it is collective, and refuses pairs that plainly contradict each other.

    The graph's nodes are the rows in pairs, then one anchor for each label that pins some of them. A
    pinned row must be with its anchor, and anchors must be apart.
    """

    def __init__(
        self, data: Dataset, must: Array, cannot: Array, pins: Array | None, n_clusters: int
    ) -> None:
        self.indices = np.unique(np.concatenate([must, cannot]))
        self._rows, self._weights = data.take_weighted(self.indices)
        n_linked = len(self.indices)
        labels = np.full(n_linked, -1)
        if pins is not None:
            mine = self.indices[slice(*self.indices.searchsorted((data.start, data.stop)))]
            labels = data.team.concatenate(pins[mine - data.start])
        pinned = np.flatnonzero(labels >= 0)
        self._classes, anchors = np.unique(labels[pinned], return_inverse=True)
        n_nodes = n_linked + len(self._classes)
        together = np.vstack([self.indices.searchsorted(must), np.column_stack([pinned, n_linked + anchors])])
        apart = np.vstack(
            [self.indices.searchsorted(cannot), *itertools.combinations(range(n_linked, n_nodes), 2)]
        )

        n_groups, groups = connected_components(graph_of(together, n_nodes), directed=False)
        self._groups, self._anchors = groups[:n_linked], groups[n_linked:]
        self._witness = Witness(self.indices, together, apart, groups)
        self._witness.refuse_link_within_group()
        self._graph = graph_of(groups[apart], n_groups)
        self._members = sparse.csr_array(
            (self._weights, (self._groups, np.arange(n_linked))), (n_groups, n_linked)
        )
        if n_clusters == 2:
            self._witness.refuse_odd_cycle(self._graph)

    def assign(self, geometry: Geometry, former: Array) -> Array:
        """The cheaper of two feasible assignments: a new one, and the `former` one improved."""
        costs = self._members @ geometry.between(self._rows, geometry.centers)
        scale = float(np.ptp(costs, axis=1).mean()) or 1.0
        costs[self._anchors] = np.where(self._classes[:, None] == np.arange(costs.shape[1]), 0, np.inf)
        edges = self._graph.indptr.astype(np.int32), self._graph.indices.astype(np.int32)
        candidates = []
        if former.size:
            candidates.append(np.zeros(len(costs), np.int32))
            candidates[0][self._groups], candidates[0][self._anchors] = former, self._classes
        fresh = costs.argmin(axis=1).astype(np.int32)
        if geometry.n_clusters == 2:
            sides = two_sided(self._graph)[1]
            candidates.append((sides[: len(costs)] < sides[len(costs) :]).astype(np.int32))
        else:
            rounds, scratch = LATER_ROUNDS if former.size else FIRST_ROUNDS, np.empty(costs.shape[1])
            if remove_conflicts(costs, *edges, scale, rounds, np.zeros(len(edges[1])), scratch, fresh):
                candidates.append(fresh)
        if not candidates:
            self._witness.refuse_clique(self._graph, geometry.n_clusters)
            raise InputError(
                f"no feasible assignment to {geometry.n_clusters} clusters was found for the cannot-link "
                "pairs, though one may exist: allow more clusters, or drop some pairs"
            )
        for colors in candidates:
            swap_chains(
                costs, *edges, np.empty(costs.shape, np.bool_), np.empty(len(costs), np.int32), colors
            )
        return min(candidates, key=lambda colors: costs[np.arange(len(costs)), colors].sum())[self._groups]
