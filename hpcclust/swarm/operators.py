"""The formulas that the hybrid and the published searches share."""

import math

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array


def levy_steps(random: Generator, shape: int | tuple[int, ...], exponent: float) -> Array:
    """Mantegna's approximation of a symmetric Lévy-stable law."""
    above = math.gamma(1 + exponent) * math.sin(math.pi * exponent / 2)
    below = math.gamma((1 + exponent) / 2) * exponent * 2 ** ((exponent - 1) / 2)
    spread = (above / below) ** (1 / exponent)
    return random.normal(0, spread, shape) / np.abs(random.standard_normal(shape)) ** (1 / exponent)


def masses(values: Array) -> Array:
    """From 0 for the worst to most for the best, with sum 1. An infinite value counts as the worst."""
    is_best, is_finite = values == values.min(), np.isfinite(values)
    if not np.isfinite(values.min()) or is_best[is_finite].all():
        return is_best / is_best.sum()
    halves = np.where(is_finite, values[is_finite].max() / 2 - values / 2, 0)  # a whole gap could overflow
    shares = np.where(is_best, 1, halves / (halves.max() or 1))
    return shares / shares.sum()
