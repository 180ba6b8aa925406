"""Sums of distances to groups of rows, from which all silhouettes are made."""

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import read_only
from hpcclust.engine.metrics import Points, as_panels, in_order
from hpcclust.kernels.metrics import SINGLE_HEIGHT, WIDTH
from hpcclust.kernels.silhouette import add_distance_sums, add_matrix_sums

STRETCH_VALUES = 1 << 15  # of the others, which stay in the L2 cache
SUMS_AT_ONCE = 1 << 17
SORTED_RUN = 32  # rows in a run, on average, from which on sorting beats the tiles in one column


class DistanceSums:
    """groups[other, :] lists the groups that each of `others` is in, or -1. Keep equal lists adjacent.

    Given an `origin`, which is a prepared row, it works on float32 offsets from it.
    """

    def __init__(self, others: Points, groups: Array, n_groups: int, origin: Array | None = None) -> None:
        self._others, self._n_groups, self._origin = others, n_groups, origin
        self._rows, self._picks = (
            read_only(self._placed(others.prepared)),
            in_order(len(others), SINGLE_HEIGHT),
        )
        self.rows_at_once = round_up(SUMS_AT_ONCE // n_groups + 1, WIDTH)  # whose sums stay in the cache
        self._stretch = round_up(max(1, STRETCH_VALUES // max(1, others.rows.shape[1])), 32)
        closes = np.zeros(len(others) + SINGLE_HEIGHT, np.int8)
        closes[: len(others)] = np.r_[(groups[1:] != groups[:-1]).any(axis=1), True]
        starts = np.flatnonzero(closes)[:-1] + 1
        is_on_line = others.rows.shape[1] == 1 and others.metric in ("euclidean", "manhattan", "chebyshev")
        self._lines = []
        if is_on_line and SORTED_RUN * (len(starts) + 1) <= len(others):
            runs = zip(np.split(self._rows[:, 0], starts), groups[np.append(0, starts)], strict=True)
            self._lines = [(_Line(values), member[member >= 0]) for values, member in runs]
        closes[self._stretch - 1 : len(others) : self._stretch] = True
        self._runs = closes, np.ascontiguousarray(groups, np.int32)

    def _placed(self, rows: Array) -> Array:
        return rows if self._origin is None else (rows - self._origin).astype(np.float32)

    def of(self, rows: Array, first_row: int = 0) -> Array:
        """sums[group, row]. `first_row` places the rows of a precomputed matrix within it."""
        others = self._others
        if others.metric == "precomputed":
            sums = np.zeros((self._n_groups, len(rows)))
            add_matrix_sums(rows, first_row, others.indices, self._runs, sums)
            return sums
        if self._lines:
            order, sums = rows[:, 0].argsort(), np.zeros((self._n_groups, len(rows)))
            places = rows[order, 0].astype(np.float64)
            for line, groups in self._lines:
                sums[groups] += line.sums_from(places)
            return sums.take(order.argsort(), axis=1)
        panels = as_panels(self._placed(others.facing(rows)))
        sums = np.zeros((self._n_groups, len(panels) * WIDTH))
        add_distance_sums(others.code, panels, self._rows, self._picks, self._runs, self._stretch, sums)
        return sums[:, : len(rows)]


class _Line:
    """The sum of distances to some numbers is piecewise linear. Its corners add up positive terms only."""

    def __init__(self, values: Array) -> None:
        self._values = values = np.sort(values)
        gaps, n_left = np.diff(values), np.arange(1, len(values))
        leftward, rightward = np.cumsum(gaps * n_left), np.cumsum(gaps[::-1] * n_left)[::-1]
        self._corners = np.append(0, leftward) + np.append(rightward, 0)

    def sums_from(self, places: Array) -> Array:
        inside = places.clip(self._values[0], self._values[-1])
        return np.interp(inside, self._values, self._corners) + len(self._values) * np.abs(places - inside)


def widths(within: Array, between: Array) -> Array:
    """Silhouettes from the mean distances to the own and the nearest other cluster.

    A row alone in its cluster, whose `within` is NaN, gets 0, as does one at distance 0 from both.
    """
    larger = np.maximum(within, between)
    return np.divide(between - within, larger, out=np.zeros_like(larger), where=larger > 0)
