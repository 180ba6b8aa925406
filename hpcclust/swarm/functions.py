"""The 13 classical test functions of Yao, Liu and Lin (1999). Each takes points along its last axis."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.survey import hash_rows
from hpcclust.parallel.streams import generator

SHIFT_REACH = 0.8  # a shifted minimum lies within this share of the box


@dataclasses.dataclass(frozen=True)
class ClassicalFunction:
    """A function of one point, or of one point a row, with its box and its known minimum."""

    name: str
    formula: Callable[[Array], Array] = dataclasses.field(repr=False)
    half_width: float
    best_coordinate: float = 0.0
    least_per_dimension: float = 0.0
    shift_seed: int | None = None

    def __call__(self, x: Any) -> Any:
        x = np.asarray(x, dtype=np.float64)
        if self.shift_seed is not None:
            x = x - self.argmin(x.shape[-1]) + self.best_coordinate
        return self.formula(x)

    def bounds(self, n_dimensions: int = 30) -> list[tuple[float, float]]:
        return [(-self.half_width, self.half_width)] * n_dimensions

    def minimum(self, n_dimensions: int = 30) -> float:
        return self.least_per_dimension * n_dimensions

    def argmin(self, n_dimensions: int = 30) -> Array:
        if self.shift_seed is None:
            return np.full(n_dimensions, self.best_coordinate)
        reach = SHIFT_REACH * self.half_width
        return generator(self.shift_seed, self.name).uniform(-reach, reach, n_dimensions)

    def shifted(self, seed: int = 0) -> "ClassicalFunction":
        """The same box with the minimum at a random point, which exposes a search drawn to the origin."""
        return dataclasses.replace(self, shift_seed=seed)


def _ordinals(x: Array) -> Array:
    return np.arange(1, x.shape[-1] + 1)


def _penalty(x: Array, free: float) -> Array:
    return 100 * (np.maximum(0, np.abs(x) - free) ** 4).sum(-1)


def _sphere(x: Array) -> Array:
    return (x**2).sum(-1)


def _schwefel_2_22(x: Array) -> Array:
    return np.abs(x).sum(-1) + np.abs(x).prod(-1)


def _schwefel_1_2(x: Array) -> Array:
    return _sphere(x.cumsum(-1))


def _schwefel_2_21(x: Array) -> Array:
    return np.abs(x).max(-1)


def _rosenbrock(x: Array) -> Array:
    return 100 * _sphere(x[..., 1:] - x[..., :-1] ** 2) + _sphere(x[..., :-1] - 1)


def _step(x: Array) -> Array:
    return _sphere(np.floor(x + 0.5))


def _noisy_quartic(x: Array) -> Array:
    # The noise is a hash of the point, so it does not depend on which rank or thread asks.
    points = np.ascontiguousarray(x).reshape(-1, x.shape[-1])
    hashes = np.empty(len(points), np.uint64)
    hash_rows(points, hashes)
    return (_ordinals(x) * (x**2) ** 2).sum(-1) + (hashes >> 11).reshape(x.shape[:-1]) * 2.0**-53


def _schwefel_2_26(x: Array) -> Array:
    # Outside its box the formula falls below its minimum, so a shifted copy wraps around instead.
    x = x - 1000 * np.round(x / 1000)
    return -(x * np.sin(np.sqrt(np.abs(x)))).sum(-1)


def _rastrigin(x: Array) -> Array:
    return (x**2 - 10 * np.cos(2 * np.pi * x) + 10).sum(-1)


def _ackley(x: Array) -> Array:
    funnel, ripples = np.exp(-0.2 * np.sqrt((x**2).mean(-1))), np.exp(np.cos(2 * np.pi * x).mean(-1))
    return 20 * (1 - funnel) + (np.e - ripples)


def _griewank(x: Array) -> Array:
    return _sphere(x) / 4000 - np.cos(x / np.sqrt(_ordinals(x))).prod(-1) + 1


def _penalized_1(x: Array) -> Array:
    y = 1 + (x + 1) / 4
    waves, gaps = 10 * np.sin(np.pi * y) ** 2, (y - 1) ** 2
    inside = waves[..., 0] + (gaps[..., :-1] * (1 + waves[..., 1:])).sum(-1) + gaps[..., -1]
    return np.pi / x.shape[-1] * inside + _penalty(x, 10)


def _penalized_2(x: Array) -> Array:
    waves, gaps = np.sin(3 * np.pi * x) ** 2, (x - 1) ** 2
    last = gaps[..., -1] * (1 + np.sin(2 * np.pi * x[..., -1]) ** 2)
    return 0.1 * (waves[..., 0] + (gaps[..., :-1] * (1 + waves[..., 1:])).sum(-1) + last) + _penalty(x, 5)


FUNCTIONS = {
    "F1": ClassicalFunction("sphere", _sphere, 100),
    "F2": ClassicalFunction("Schwefel 2.22", _schwefel_2_22, 10),
    "F3": ClassicalFunction("Schwefel 1.2", _schwefel_1_2, 100),
    "F4": ClassicalFunction("Schwefel 2.21", _schwefel_2_21, 100),
    "F5": ClassicalFunction("Rosenbrock", _rosenbrock, 30, 1.0),
    "F6": ClassicalFunction("step", _step, 100),
    "F7": ClassicalFunction("noisy quartic", _noisy_quartic, 1.28),
    "F8": ClassicalFunction("Schwefel 2.26", _schwefel_2_26, 500, 420.968746359982, -418.9828872724338),
    "F9": ClassicalFunction("Rastrigin", _rastrigin, 5.12),
    "F10": ClassicalFunction("Ackley", _ackley, 32),
    "F11": ClassicalFunction("Griewank", _griewank, 600),
    "F12": ClassicalFunction("penalized 1", _penalized_1, 50, -1.0),
    "F13": ClassicalFunction("penalized 2", _penalized_2, 50, 1.0),
}
