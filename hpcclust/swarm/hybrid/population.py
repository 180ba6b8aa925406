"""What the three hybrid searches share: a few local optima an island, and a task for each."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.swarm.objective import Objective, Walk
from hpcclust.swarm.search import Found, Search

TIE = 1e-10  # values this close, relative to their size, belong to one solution
MOST_JUMPS = 512  # more than a walk makes before it tires


class Turn(NamedTuple):
    member: int  # a place in the island, and so also a rank
    generation: int


@dataclass
class Population(Search):
    """An island is its "solutions" and their "values", the best first."""

    objective: Objective
    population_size: int = 4
    ablate: bool = False  # whether the search's own operator is switched off

    opens_alone = True

    def move(self, island: State, turn: Turn, allowance: int, random: Generator) -> Walk:
        """One generation of a member."""
        raise NotImplementedError

    def start(self, random: Generator) -> State:
        return {"values": np.empty(0)}

    def plan(self, island: State, generation: int, random: Generator) -> Sequence[Any]:
        return [Turn(member, generation) for member in range(self.population_size)]

    def work(self, island: State, task: Any, allowance: int, random: Generator) -> Found:
        if starts_afresh(island, task):
            walk = self.objective.start(allowance, random)
            self.search_nearby(walk, random)
        else:
            walk = self.move(island, task, allowance, random)
        return outcome(walk)

    def search_nearby(self, walk: Walk, random: Generator) -> None:
        """Spend the rest of a task on moving single centres."""
        walk.jump(np.ones(MOST_JUMPS, np.int64), random)

    def absorb(
        self, island: State, tasks: Sequence[Any], found: Sequence[Found], generation: int, random: Generator
    ) -> State:
        return ranked(self.successors(island, found))

    def successors(self, island: State, found: Sequence[Found]) -> State:
        """The members after their tasks, in the same order."""
        return {
            "solutions": np.concatenate([result.solutions for result in found]),
            "values": np.concatenate([result.values for result in found]),
        }

    def welcome(self, island: State, solution: Array, value: float) -> State:
        if repeats(value, island["values"]):
            return island
        after = super().welcome(island, solution, value)
        return island if after is island else ranked(after)


def outcome(walk: Walk) -> Found:
    return Found(walk.solution[None], np.array([walk.value]), walk.n_evals)


def starts_afresh(island: State, turn: Turn) -> bool:
    """Whether a member is yet to be born, or has become a copy of a better one."""
    values = island["values"]
    return turn.member >= len(values) or repeats(values[turn.member], values[: turn.member])


def ranked(members: State) -> State:
    order = np.argsort(members["values"], kind="stable")
    return {name: field[order] for name, field in members.items()}


def repeats(value: float, others: Array) -> bool:
    return bool((np.abs(others - value) <= TIE * value).any())
