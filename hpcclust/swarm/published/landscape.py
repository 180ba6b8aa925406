"""What searches over raw coordinates ask of an objective, and that objective for a user's function."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.optimize import Bounds

from hpcclust.arrays import Array
from hpcclust.data.survey import LARGEST_VALUE
from hpcclust.errors import InputError


class Landscape:
    """A function on the box from `low` to `high`. Points are rows, and each costs one evaluation."""

    threaded = True  # whether several threads may evaluate at once
    has_twins = False  # whether equal values mean the same solution
    seed_cost = 0  # the evaluations that making one of `seeds` is worth

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high

    def values(self, points: Array) -> Array:
        """Never NaN."""
        raise NotImplementedError

    def settled(self, points: Array) -> tuple[Array, Array]:
        """The points as an objective with a step of its own would leave them, and their values."""
        return points, self.values(points)

    def uniform(self, count: int, random: Generator) -> Array:
        return random.uniform(self.low, self.high, (count, len(self.low))).clip(self.low, self.high)

    def seeds(self, count: int, random: Generator) -> Array:
        """Starting points that use what the objective knows."""
        return self.uniform(count, random)

    def aligned(self, reference: Array, points: Array, *companions: Array) -> tuple[Array, ...]:
        """Points, and arrays of their shape, with interchangeable coordinates in the reference's order."""
        return points, *companions


class UserFunction(Landscape):
    """NaN counts as infinity, so that a function may refuse a point."""

    threaded = False  # the function need not be thread-safe

    def __init__(self, function: Callable[[Array], Any], bounds: Any, batched: bool) -> None:
        if not callable(function):
            raise InputError(f"f must be a function, not {type(function).__name__}")
        super().__init__(*_corners(bounds))
        self._function, self._batched = function, batched

    def values(self, points: Array) -> Array:
        points = points.copy()  # the function may write to its argument
        answers = self._function(points) if self._batched else [self._function(point) for point in points]
        values = np.asarray(answers)
        if values.size != len(points) or values.dtype.kind not in "biuf":
            raise InputError(
                f"f must return one real number for each point, but {len(points)} points gave "
                f"{values.dtype} values of shape {values.shape}"
            )
        return np.where(np.isnan(values), np.inf, values).astype(np.float64).ravel()


def _corners(bounds: Any) -> tuple[Array, Array]:
    try:
        pairs = np.column_stack([bounds.lb, bounds.ub]) if isinstance(bounds, Bounds) else bounds
        low, high = np.array(pairs, dtype=np.float64).T.copy()
    except (TypeError, ValueError):
        low = high = np.empty(0)
    if low.ndim != 1 or not low.size:
        raise InputError("bounds must hold one (low, high) pair of numbers for each coordinate")
    if not (is_valid := (-LARGEST_VALUE <= low) & (low <= high) & (high <= LARGEST_VALUE)).all():
        place = is_valid.argmin()
        raise InputError(
            f"coordinate {place} has the bounds ({low[place]}, {high[place]}), but they must be "
            f"ascending and within ±{LARGEST_VALUE:g}"
        )
    return low, high
