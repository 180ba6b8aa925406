"""Random numbers addressed by position, so that who draws them, and when, does not matter."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel


@inlined
def mix(key: int, position: int) -> np.uint64:
    """64 random bits: output `position` of the SplitMix64 generator that starts from `key`."""
    bits = np.uint64(key) + (np.uint64(position) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def uniform(key: int, position: int) -> float:
    """A draw from the open interval (0, 1)."""
    return (np.int64(mix(key, position) >> np.uint64(12)) + 0.5) * 2.0**-52


@kernel
def fill_uniform(key: int, first_position: int, draws: Array) -> None:
    for i in range(draws.size):
        draws[i] = uniform(key, first_position + i)
