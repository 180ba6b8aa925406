"""Units for the columns in which a cluster is about as wide in one as in another.

Scaling by range or variance would blow up columns that hold only noise. Here a column's unit is the
typical gap in it between rows that are close, and "close" is measured in those units, to a fixed point.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.survey import SMALLEST_SCALE

CLOSE_SHARE = 0.05  # of all pairs
LEAST_CLOSE_PAIRS = 30
ROUNDS = 10
PAIR_VALUES = 1 << 18  # pairs x columns
ALIKE_WITHIN = 2.0  # units that differ by a smaller factor are taken to be the same
FARTHEST = 1e15  # units from the origin; keeps float32 distances finite


class Units(NamedTuple):
    origin: Array
    scales: Array  # 0 for a constant column

    def express(self, rows: Array) -> Array:
        points = rows - self.origin
        points *= self.scales
        # Rounding leaves no values too small to square.
        return points.clip(-FARTHEST, FARTHEST, out=points).round(12, out=points)


def resolutions(rows: Array) -> Array:
    """The least step between two values of each column; 0 for a constant one."""
    steps = np.diff(np.sort(rows, axis=0), axis=0)
    return np.nan_to_num(steps.min(axis=0, where=steps > 0, initial=np.inf), posinf=0)


def find_units(rows: Array, adapt: bool, random: np.random.Generator) -> Units:
    """Without `adapt`, all columns share one unit, so distances keep their proportions."""
    origin, steps = np.median(rows, axis=0), resolutions(rows)
    scales, varies = np.zeros(rows.shape[1]), steps > 0
    if varies.any():
        scales[varies] = 1 / _column_units(rows[:, varies], steps[varies], adapt, random)
    return Units(origin, scales)


def _column_units(rows: Array, steps: Array, adapt: bool, random: np.random.Generator) -> Array:
    n_rows, width = rows.shape
    n_pairs = min(max(PAIR_VALUES // width, min(1024, 4 * n_rows)), 1 << 15)
    first = random.integers(n_rows, size=n_pairs)
    second = (first + random.integers(1, n_rows, size=n_pairs)) % n_rows
    gaps = np.abs(rows[first] - rows[second]).T
    typical = np.maximum(np.median(gaps, axis=1), steps).clip(min=SMALLEST_SCALE)
    common = np.full(width, typical.max())
    if not adapt:
        return common

    squares = np.minimum(np.ascontiguousarray(gaps) / typical[:, None], FARTHEST) ** 2
    # Rounding to its steps blurs a column by this much, so a column of codes never gets a unit of 0.
    blur = np.maximum(steps / typical, 1 / FARTHEST) ** 2 / 6
    n_close = int(n_pairs * min(1, max(CLOSE_SHARE, 2 * LEAST_CLOSE_PAIRS / n_rows**2)))

    def settle(variances: Array) -> Array:
        for _ in range(ROUNDS):
            distances = (squares / variances[:, None]).sum(axis=0)
            is_close = distances <= np.partition(distances, n_close - 1)[n_close - 1]
            variances = squares[:, is_close].mean(axis=1) + blur
        return variances

    def units_of(variances: Array) -> Array:
        units = typical * np.sqrt(variances)
        return np.full(width, units.max()) if units.max() < ALIKE_WITHIN * units.min() else units

    from_given = settle(np.minimum(common / typical, FARTHEST) ** 2)
    if not np.ptp(units_of(from_given)):
        return units_of(from_given)  # the data's own units will do
    # Every round shrinks the volume that close pairs take up, so of two starts the smaller end is better.
    return units_of(min(from_given, settle(np.ones(width)), key=lambda variances: np.log(variances).sum()))
