"""What the island driver asks of a search, which knows neither ranks nor migration routes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State

PATIENCE = 20  # generations
SCARCE = 12  # evaluations; with no more left, a task may take a cheaper way and leave some unused


class Found(NamedTuple):
    """What a task returns: at least one solution, stacked along the first axis, and their values."""

    solutions: Array
    values: Array  # lower is better; never NaN
    n_evals: int
    extra: Any = None  # for `absorb`; it travels between ranks by pickle


class Search:
    """One generation of an island is `plan`, then `work` on each task, then `absorb`.

    An island is a storable State that every rank holds. No method may change a State, or anything else:
    `work` runs on one thread of one rank, and a generation may be thrown away. The other methods run on all
    ranks, so whatever is costly belongs in `work`. All randomness comes from the generators passed in.
    """

    threaded = True  # whether a rank may do several tasks at once
    opens_alone = False  # whether the first generation, which no time limit can cut, is just its first task
    # For an estimator without a budget: the most generations, and the most without a gain.
    usual_stops: tuple[int | None, int | None] = None, PATIENCE

    def start(self, random: Generator) -> State:
        """An island before its first generation. Nothing may be evaluated here."""
        raise NotImplementedError

    def plan(self, island: State, generation: int, random: Generator) -> Sequence[Any]:
        """The tasks of a generation, counted from 0. A task is whatever `work` understands."""
        raise NotImplementedError

    def work(self, island: State, task: Any, allowance: int, random: Generator) -> Found:
        """Do one task with at least 1 and at most `allowance` evaluations."""
        raise NotImplementedError

    def absorb(
        self, island: State, tasks: Sequence[Any], found: Sequence[Found], generation: int, random: Generator
    ) -> State:
        """The island after a generation. When evaluations run out, `tasks` lacks the last of the plan."""
        raise NotImplementedError

    def emigrant(self, island: State) -> tuple[Array, float]:
        """The solution that neighbours receive. By default, the best of "solutions" by "values"."""
        best = int(np.argmin(island["values"]))
        return island["solutions"][best], float(island["values"][best])

    def welcome(self, island: State, solution: Array, value: float) -> State:
        """The island after an arrival. By default, a new and better one replaces the worst of "solutions"."""
        worst = int(np.argmax(island["values"]))
        if value >= island["values"][worst] or value in island["values"]:
            return island
        solutions, values = island["solutions"].copy(), island["values"].copy()
        solutions[worst], values[worst] = solution, value
        return {**island, "solutions": solutions, "values": values}


@dataclass
class Relay(Search):
    """Another search, for a subclass to do its work in a different way."""

    search: Search

    def __post_init__(self) -> None:
        self.opens_alone = self.search.opens_alone

    def start(self, random: Generator) -> State:
        return self.search.start(random)

    def plan(self, island: State, generation: int, random: Generator) -> Sequence[Any]:
        return self.search.plan(island, generation, random)

    def absorb(
        self, island: State, tasks: Sequence[Any], found: Sequence[Found], generation: int, random: Generator
    ) -> State:
        return self.search.absorb(island, tasks, found, generation, random)

    def welcome(self, island: State, solution: Array, value: float) -> State:
        return self.search.welcome(island, solution, value)
