"""The two loops of L-BFGS, in a metric given by one mass for each value."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel

LEAST_CURVATURE = 0.1  # of what the masses alone predict; Powell's damping, for the way off a saddle
MOST_STRETCH = 10.0  # of the plain step, in directions that no move has explored
MOST_GROWTH = 3.0  # of a leap over the last move


@inlined
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@inlined
def _weighted_square(values: Array, masses: Array, inverse: bool) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * (values[i] / masses[i] if inverse else values[i] * masses[i])
    return total


@inlined
def _blend(target: Array, kept: float, other: Array, added: float) -> None:
    for i in range(len(target)):
        target[i] = kept * target[i] + added * other[i]


@kernel
def plan_leap(memory: Array, masses: Array, scratch: Array, leap: Array) -> None:
    """Turn the gradient in `leap` into the way uphill. Spoils `memory`, which is pairs of a move and the
    change of the gradient over it, oldest first. `scratch` has two values for each pair.
    """
    last = len(memory) - 1
    longest = max(_weighted_square(memory[last, 0], masses, False), _weighted_square(leap, masses, True))
    for pair in range(last, -1, -1):
        move, turn = memory[pair, 0], memory[pair, 1]
        curvature, predicted = _dot(move, turn), _weighted_square(move, masses, False)
        if curvature < LEAST_CURVATURE * predicted:
            kept = (1 - LEAST_CURVATURE) * predicted / (predicted - curvature)
            for i in range(len(turn)):
                turn[i] = kept * turn[i] + (1 - kept) * masses[i] * move[i]
            curvature = LEAST_CURVATURE * predicted
        scratch[0, pair], scratch[1, pair] = curvature, _dot(move, leap) / curvature
        _blend(leap, 1.0, turn, -scratch[1, pair])
    stretch = min(max(scratch[0, last] / _weighted_square(memory[last, 1], masses, True), 1.0), MOST_STRETCH)
    for i in range(len(leap)):
        leap[i] = stretch * leap[i] / masses[i]
    for pair in range(len(memory)):
        _blend(leap, 1.0, memory[pair, 0], scratch[1, pair] - _dot(memory[pair, 1], leap) / scratch[0, pair])
    _blend(leap, min(1.0, MOST_GROWTH * np.sqrt(longest / _weighted_square(leap, masses, False))), leap, 0.0)
