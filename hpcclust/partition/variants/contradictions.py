"""Proofs that pairs cannot all be kept, told by the rows that take part."""

import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from hpcclust.arrays import Array
from hpcclust.errors import InputError

NAMED_ROWS = 20
CLIQUE_STEPS = 100_000


def graph_of(pairs: Array, n_nodes: int) -> Any:
    """The symmetric adjacency matrix."""
    both = np.vstack([pairs, pairs[:, ::-1]])
    return sparse.csr_array((np.ones(len(both)), tuple(both.T)), (n_nodes, n_nodes))


def two_sided(graph: Any) -> tuple[Any, Array]:
    """Two copies of the nodes with every edge crossing between them, and that graph's components.

    A node reaches its own copy exactly if it reaches a cycle of odd length.
    """
    doubled = sparse.block_array([[None, graph], [graph, None]], format="csr")
    return doubled, connected_components(doubled, directed=False)[1]


def _path(graph: Any, first: int, last: int) -> list[int]:
    before, path = breadth_first_order(graph, last)[1], [first]
    while path[-1] != last:
        path.append(before[path[-1]])
    return path


class Witness:
    """Nodes beyond the rows `indices` are the anchors of known labels."""

    def __init__(self, indices: Array, together: Array, apart: Array, groups: Array) -> None:
        self._indices, self._together, self._apart, self._groups = indices, together, apart, groups

    def refuse_link_within_group(self) -> None:
        inside = self._apart[self._groups[self._apart[:, 0]] == self._groups[self._apart[:, 1]]]
        if not len(inside):
            return
        first, last = inside[0]
        if first == last:
            raise InputError(f"cannot_link pairs row {self._indices[first]} with itself")
        path = _path(graph_of(self._together, len(self._groups)), first, last)
        rows = self._indices[[node for node in path if node < len(self._indices)]]
        reason = "have different known labels" if first >= len(self._indices) else "cannot be linked"
        bonds = "must-link pairs" if first >= len(self._indices) or len(rows) == len(path) else "known labels"
        raise InputError(
            f"rows {rows[0]} and {rows[-1]} {reason}, but {bonds} join them: rows {_listed(rows)}"
        )

    def refuse_odd_cycle(self, graph: Any) -> None:
        n_groups, (doubled, sides) = graph.shape[0], two_sided(graph)
        if (odd := sides[:n_groups] == sides[n_groups:]).any():
            walk = np.array(_path(doubled, odd.argmax(), n_groups + odd.argmax())) % n_groups
            while len(walk) > 4 and walk[1] == walk[-2]:  # the way to the cycle and back
                walk = walk[1:-1]
            raise InputError(
                f"2 clusters cannot keep rows {self._rows_of(itertools.pairwise(walk))} apart as asked: "
                "their constraints form a cycle of odd length"
            )

    def refuse_clique(self, graph: Any, n_clusters: int) -> None:
        """Looks, for a bounded time, for more groups than clusters that must all be apart."""
        neighbours = [set(each.tolist()) for each in np.split(graph.indices, graph.indptr[1:-1])]
        pending: list[tuple[list[int], set[int]]] = [([], set(range(len(neighbours))))]
        for _ in range(CLIQUE_STEPS + len(neighbours)):
            if not pending:
                return
            clique, candidates = pending[-1]
            if len(clique) > n_clusters:
                raise InputError(
                    f"the constraints on rows {self._rows_of(itertools.combinations(clique, 2))} need at "
                    f"least {len(clique)} clusters, but n_clusters is {n_clusters}"
                )
            if len(clique) + len(candidates) <= n_clusters:
                pending.pop()
            else:
                group = candidates.pop()
                pending.append(([*clique, group], candidates & neighbours[group]))

    def _rows_of(self, group_pairs: Iterable[tuple[int, int]]) -> str:
        """The rows of one cannot-link pair between each two groups."""
        pairs = {frozenset(self._groups[pair].tolist()): pair for pair in self._apart}
        nodes = np.unique([pairs[frozenset(groups)] for groups in group_pairs])
        return _listed(self._indices[nodes[nodes < len(self._indices)]])


def _listed(rows: Array) -> str:
    more = f" and {len(rows) - NAMED_ROWS} more" if len(rows) > NAMED_ROWS else ""
    return ", ".join(map(str, rows[:NAMED_ROWS])) + more
