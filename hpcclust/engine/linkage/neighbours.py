"""A k-d tree over points that every rank holds, searched by all ranks and threads."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros
from hpcclust.engine.metrics import prepared
from hpcclust.kernels.linkage.search import N_FIELDS, Packet, Rule, find_partners
from hpcclust.kernels.linkage.tree import Tree, bound_nodes, find_leaves, split_nodes
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.tiles import HEIGHT
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import PerThread, thread_map

NOTHING = np.empty(0)


class Neighbours:
    """Point i of the tree is rows[order[i]]."""

    def __init__(self, rows: Array) -> None:
        rows = prepared(rows, "sqeuclidean")
        self.size, width = rows.shape
        self.order = np.arange(self.size, dtype=np.int32)
        nodes, splits = np.empty((2 * self.size, 4), np.int32), np.empty(2 * self.size)
        n_nodes, depth = split_nodes(rows, min(16 + 8 * width, 128), self.order, nodes, splits)
        self._nodes = nodes[:n_nodes]
        points = np.full((self.size + HEIGHT, width), np.inf)
        rows.take(self.order, axis=0, out=points[: self.size], mode="clip")
        picks = np.arange(len(points), dtype=np.int32)
        self.tree = Tree(points, picks, self._nodes, splits[:n_nodes], *self.ranges(points), depth)
        self.packets = PerThread(
            lambda: Packet(
                queries=np.empty(WIDTH, np.int32),
                panel=aligned_zeros((width * WIDTH,), np.float64),
                fields=np.empty((N_FIELDS, WIDTH)),
                stack=np.empty(
                    depth + 32, np.int32
                ),  # the spare places keep threads on their own cache lines
            )
        )

    def ranges(self, values: Array) -> tuple[Array, Array]:
        """The least and the greatest of the points' values in each node."""
        lows, highs = np.empty((2, len(self._nodes), *values.shape[1:]))
        as_tables = (each.reshape(len(each), -1) for each in (values, lows, highs))
        bound_nodes(self._nodes, *as_tables)
        return lows, highs

    def rule(self, groups: Array | None = None, caps: Array = NOTHING, masses: Array | None = None) -> Rule:
        """`groups` is padded like the tree's points. Without it, each point is a group of its own."""
        groups = self.tree.picks.astype(np.float64) if groups is None else groups
        lows, highs = self.ranges(groups)
        lightness = NOTHING if masses is None else 1 / np.append(masses, np.ones(HEIGHT))
        node_lightness = NOTHING if masses is None else self.ranges(lightness)[1]
        return Rule(groups, np.where(lows == highs, lows, -1.0), caps, lightness, node_lightness)

    def find_partners(self, team: Team, rule: Rule, partners: Array, prices: Array) -> None:
        """Collective. Fill in the partners that are -1, and their prices, on every rank."""
        points = self.tree.points
        length = max(256, min(16384 // points.shape[1], self.size // (4 * team.size) + 1))
        starts = range(0, self.size, length)

        def search(start: int) -> None:
            team.poll()
            stop = min(start + length, self.size)
            find_partners(self.tree, rule, self.packets.get(), points, start, stop, partners, prices)

        thread_map(search, starts[team.rank :: team.size])
        if team.size > 1:
            # Elsewhere a searched point still has -1 and a price that is at most its new one.
            partners[:], prices[:] = team.allreduce(partners, "max"), team.allreduce(prices, "max")

    def nearest(self, rows: Array, rule: Rule) -> Array:
        """For each of `rows`, the nearest of the rows that the tree was built on. Runs in this thread."""
        rows, leaves = prepared(rows, "sqeuclidean"), np.empty(len(rows), np.int32)
        find_leaves(self._nodes, self.tree.splits, rows, leaves)
        order = leaves.argsort()  # queries that share a walk should be near each other
        partners, prices = np.full(len(rows), -1, np.int32), np.zeros(len(rows))
        find_partners(self.tree, rule, self.packets.get(), rows[order], 0, len(rows), partners, prices)
        leaves[order] = self.order[partners]
        return leaves
