"""Which islands send migrants to which."""

import math
from collections.abc import Callable


def _ring(island: int, count: int) -> set[int]:
    return {(island - 1) % count}


def _torus(island: int, count: int) -> set[int]:
    """The four neighbours on the squarest grid that the islands fill."""
    height = max(side for side in range(1, math.isqrt(count) + 1) if count % side == 0)
    width = count // height
    row, column = divmod(island, width)
    steps = (-1, 0), (1, 0), (0, -1), (0, 1)
    return {(row + down) % height * width + (column + right) % width for down, right in steps}


def _full(island: int, count: int) -> set[int]:
    return set(range(count))


TOPOLOGIES: dict[str, Callable[[int, int], set[int]]] = {"ring": _ring, "torus": _torus, "full": _full}


def senders(topology: str, island: int, count: int) -> list[int]:
    """The other islands that `island` hears from."""
    return sorted(TOPOLOGIES[topology](island, count) - {island})
