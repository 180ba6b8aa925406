"""Building a k-d tree. The points of a node are consecutive, and so are its two children."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel

START, STOP, LEFT, COLUMN = range(4)  # the fields of a node; LEFT is 0 in a leaf
PROBES = 8  # rows that choose a node's split


class Tree(NamedTuple):
    points: Array  # in tree order, followed by one tile of infinities
    picks: Array  # 0, 1, 2, ... for each of those
    nodes: Array
    splits: Array  # values up to this go left
    lows: Array  # with `highs`, each node's bounding box
    highs: Array
    depth: int


@inlined
def _widest(rows: Array, order: Array, start: int, stop: int, step: int) -> tuple[int, float]:
    """The column in which every `step`-th row varies most, and its midpoint; infinity if none varies."""
    widest, extent, middle = 0, 0.0, np.inf
    for column in range(rows.shape[1]):
        low, high = np.inf, -np.inf
        for place in range(start, stop, step):
            value = rows[np.uint32(order[np.uint64(place)]), column]
            low, high = min(low, value), max(high, value)
        if high - low > extent:
            widest, extent, middle = column, high - low, (low + high) / 2
            if middle == high:
                middle = low
    return widest, middle


@kernel
def split_nodes(rows: Array, leaf_size: int, order: Array, nodes: Array, splits: Array) -> tuple[int, int]:
    """Permute `order` and fill the nodes, level by level. Returns their number and the depth."""
    nodes[0, START], nodes[0, STOP] = 0, len(rows)
    node, n_nodes, depth, level_end = 0, 1, 0, 0
    while node < n_nodes:
        if node == level_end:
            depth, level_end = depth + 1, n_nodes
        start, stop = np.int64(nodes[node, START]), np.int64(nodes[node, STOP])
        nodes[node, LEFT] = 0
        if stop - start > leaf_size:
            step = max(1, (stop - start) // PROBES)
            while True:
                column, split = _widest(rows, order, start, stop, step)
                if split < np.inf or step == 1:
                    break
                step = 1
            middle = np.uint64(start)
            for place in range(np.uint64(start), np.uint64(stop)):
                row = order[place]
                order[place], order[middle] = order[middle], row
                middle += np.uint64(rows[np.uint32(row), np.uint64(column)] <= split)
            border = np.int64(middle) if split < np.inf else (start + stop) // 2
            nodes[node, LEFT], nodes[node, COLUMN], splits[node] = n_nodes, column, split
            nodes[n_nodes, START], nodes[n_nodes, STOP] = start, border
            nodes[n_nodes + 1, START], nodes[n_nodes + 1, STOP] = border, stop
            n_nodes += 2
        node += 1
    return n_nodes, depth


@kernel
def bound_nodes(nodes: Array, values: Array, lows: Array, highs: Array) -> None:
    """The range of each column of `values`, which has a row for each point, within each node."""
    for node in range(len(nodes) - 1, -1, -1):
        left = np.uint32(nodes[node, LEFT])
        for column in range(values.shape[1]):
            if left:
                low = min(lows[left, column], lows[left + 1, column])
                high = max(highs[left, column], highs[left + 1, column])
            else:
                low, high = np.inf, -np.inf
                for point in range(np.uint32(nodes[node, START]), np.uint32(nodes[node, STOP])):
                    low, high = min(low, values[point, column]), max(high, values[point, column])
            lows[node, column], highs[node, column] = low, high


@kernel
def find_leaves(nodes: Array, splits: Array, rows: Array, starts: Array) -> None:
    """For each row, where the points of the leaf that it falls in start."""
    for row in range(len(rows)):
        node = 0
        while nodes[node, LEFT]:
            node = nodes[node, LEFT] + (rows[row, nodes[node, COLUMN]] > splits[node])
        starts[row] = nodes[node, START]
