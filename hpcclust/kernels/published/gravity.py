"""The law of motion of gravitational search."""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import kernel

SOFTENING = float(np.finfo(np.float64).eps)


@kernel
def accelerate(
    agents: Array, per_unit: Array, elite: Array, pulls: Array, key: int, velocities: Array
) -> None:
    """v = U v + the sum over the elite of U x pull x (x_j - x) / (R + eps), with a fresh U in every term.

    `pulls` are G times the elite's masses. The distance R multiplies each coordinate by `per_unit`.
    """
    n_agents, width = agents.shape
    for agent in range(n_agents):
        drawn = agent * (elite.size + 1) * width
        for column in range(width):
            velocities[agent, column] *= uniform(key, drawn + column)
        for place in range(elite.size):
            other, squared = elite[place], 0.0
            for column in range(width):
                squared += ((agents[other, column] - agents[agent, column]) * per_unit[column]) ** 2
            strength = pulls[place] / (math.sqrt(squared) + SOFTENING)
            drawn += width
            for column in range(width):
                gap = agents[other, column] - agents[agent, column]
                velocities[agent, column] += uniform(key, drawn + column) * strength * gap
