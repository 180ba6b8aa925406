"""Float sums over all rows whose bits do not depend on ranks, threads or blocks.

Rows are summed within fixed groups of the whole input, and the groups along a fixed binary tree.
"""

import threading
from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.parallel.threads import thread_map

Piece = tuple[int, Array, Array]  # the first row's number, rows, weights
Subtrees = dict[tuple[int, int], Array]  # the sums of `count` groups from `first` on, by (first, count)


def grouped_sums(data: Dataset, work: Callable[[Block], Array], group_rows: int = 4096) -> Array:
    """Collective. The sum of the arrays `work(group)` over all groups.

    A group is a Block, without state, of the `group_rows` rows from a multiple of that number on.
    `group_rows` may depend on the data's shape and the settings, but not on ranks or threads.
    """
    if data.team.size == 1 and data.n_rows <= group_rows and not data.is_streamed:
        return work(data.block_at(0, data.n_rows))
    subtrees: Subtrees = {}
    waiting: dict[int, list[Piece]] = {}
    lock = threading.Lock()

    def offer(start: int, rows: Array, weights: Array) -> None:
        first = start - start % group_rows
        length = min(group_rows, data.n_rows - first)
        if len(rows) < length:
            with lock:
                pieces = waiting.setdefault(first, [])
                pieces.append((start, rows.copy(), weights.copy()))  # a streamed block's buffer is reused
                if sum(len(piece[1]) for piece in pieces) < length:
                    return
                del waiting[first]
            pieces.sort(key=lambda piece: piece[0])
            rows, weights = np.concatenate([p[1] for p in pieces]), np.concatenate([p[2] for p in pieces])
        sums = work(Block(first, rows, weights, remembers=False))
        with lock:
            _graft(subtrees, first // group_rows, 1, sums)

    def cut(block: Block) -> None:
        for first in range(-(block.start % group_rows), len(block), group_rows):
            part = slice(max(first, 0), first + group_rows)
            offer(block.start + part.start, block.rows[part], block.weights[part])

    def visit(first: int) -> None:
        data.team.poll()
        cut(data.block_at(max(first, data.start), min(first + group_rows, data.stop)))

    if data.is_streamed:
        data.map(cut)
    elif data.n_local:  # rows in memory can be walked by groups, which spares copying them
        thread_map(visit, range(data.start - data.start % group_rows, data.stop, group_rows))
    # A group that several ranks share is finished by the one that holds its first row.
    strays = [piece for first, pieces in waiting.items() if first < data.start for piece in pieces]
    for of_rank in data.team.allgather(strays):
        for piece in of_rank:
            if data.start <= piece[0] - piece[0] % group_rows < data.stop:
                offer(*piece)
    largest, *others = (sums for _, sums in sorted(data.team.combine(subtrees, _joined).items()))
    return sum(others, largest)


def _graft(subtrees: Subtrees, first: int, count: int, sums: Array) -> None:
    """Add a subtree, and merge it with its siblings as far up as they are there."""
    while (sibling := subtrees.pop((first ^ count, count), None)) is not None:
        first, count, sums = first & ~count, 2 * count, sums + sibling
    subtrees[first, count] = sums


def _joined(parts: list[Subtrees]) -> Subtrees:
    joined: Subtrees = {}
    for part in parts:
        for (first, count), sums in part.items():
            _graft(joined, first, count, sums)
    return joined
