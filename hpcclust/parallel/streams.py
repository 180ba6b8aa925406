"""Random streams named by seed and purpose, never by rank or thread."""

import hashlib
import numbers
import secrets
from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import fill_uniform
from hpcclust.parallel.team import Team


def agree_on_seed(random_state: Any, team: Team) -> int:
    """The seed that rank 0's `random_state` stands for; a fresh one for None."""
    if isinstance(random_state, numbers.Integral):
        seed = int(random_state)
    elif random_state is None:
        seed = secrets.randbits(31)
    else:
        seed = int(np.random.default_rng(random_state).integers(2**31))
    return team.broadcast(seed)


def stream_key(seed: int, *purpose: str | int) -> int:
    """A key for `kernels.draws`, or a seed for a part of the work: stream_key(seed, "island", 3)."""
    name = "/".join(map(str, (seed, *purpose)))
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest()) >> 1


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    return np.random.default_rng(stream_key(seed, *purpose))


def row_uniforms(key: int, first_row: int, count: int) -> Array:
    """One draw from (0, 1) for each of `count` rows of the whole input."""
    draws = np.empty(count)
    fill_uniform(key, first_row, draws)
    return draws
