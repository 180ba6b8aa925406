"""Searches whose generation has phases that wait for each other, so that an island is one task."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from hpcclust.engine.driver import State
from hpcclust.swarm.search import Found, Search


class LockstepSearch(Search):
    """A search implements `advance`, and keeps "solutions" and "values" or has its own migration."""

    def advance(self, island: State, allowance: int, random: Generator) -> tuple[State, int]:
        """The island after a generation, and the evaluations used. It is empty before the first."""
        raise NotImplementedError

    def start(self, random: Generator) -> State:
        return {}

    def plan(self, island: State, generation: int, random: Generator) -> Sequence[Any]:
        return [None]

    def work(self, island: State, task: Any, allowance: int, random: Generator) -> Found:
        after, n_evals = self.advance(island, allowance, random)
        solution, value = self.emigrant(after)
        return Found(solution[None], np.array([value]), n_evals, after)

    def absorb(
        self, island: State, tasks: Sequence[Any], found: Sequence[Found], generation: int, random: Generator
    ) -> State:
        return found[0].extra


def kernel_key(random: Generator) -> int:
    """A key for `kernels.draws`."""
    return int(random.integers(2**63))
