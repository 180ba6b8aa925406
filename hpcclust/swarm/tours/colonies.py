"""The Ant System (Dorigo, Maniezzo and Colorni 1996) and its MAX-MIN form (Stützle and Hoos 2000)."""

import bisect
import dataclasses
import functools

import numpy as np
from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import State
from hpcclust.kernels.tours.trails import lay_trails, walk, weigh_edges
from hpcclust.swarm.lockstep import LockstepSearch, kernel_key
from hpcclust.swarm.tours.cities import Cities, Tours

FAINTEST = 1e-100  # keeps a fading trail out of the slow subnormal numbers
RESTART_CHECK, RESTART_PATIENCE = 100, 250  # iterations
# With local search, the best tour since the restart deposits ever more often as these ages pass.
AGES, PERIODS = (25, 75, 125, 250), (25, 5, 3, 2, 1)


@dataclasses.dataclass(frozen=True)
class Colony(LockstepSearch):
    """What all deposit rules share. An evaluation is one ant's tour, local search included."""

    cities: Cities
    n_ants: int
    alpha: float
    beta: float
    evaporation: float
    local_search: str | None

    @functools.cached_property
    def _visibility(self) -> Array:
        return self.cities.visibility(self.beta)

    def _first_trail(self) -> float:
        raise NotImplementedError

    def _learn(self, state: State, tours: Tours, lengths: Array) -> State:
        """The state after the deposits for complete tours."""
        raise NotImplementedError

    def _build(self, trails: Array, settled: Array, key: int, tours: Tours) -> Array:
        """Fills `tours`, and returns the trails as the ants leave them."""
        self._walk(trails, settled, key, (0, self.cities.count), tours)
        return trails

    def _walk(self, trails: Array, settled: Array, key: int, steps: tuple[int, int], tours: Tours) -> None:
        cities, odds = self.cities, np.empty_like(trails)
        weigh_edges(trails, self.alpha, self._visibility, odds)
        walk(cities.distances, cities.near, odds, settled, key, steps, *tours, np.empty(odds.shape[1]))

    def _lay(
        self, trails: Array, tours: Array, amounts: Array, steps: tuple[int, int] | None = None
    ) -> Array:
        """New trails: evaporation, then the ants' amounts on the edges of `steps`, by default all."""
        cities, trails = self.cities, np.maximum(trails * (1 - self.evaporation), FAINTEST)
        lay_trails(trails, cities.near, tours, steps or (0, cities.count), amounts, cities.is_symmetric)
        return trails

    def _afresh(self) -> State:
        """The leader is the best tour since the trails were last level."""
        trails = np.full(self.cities.near.shape, self._first_trail())
        return {
            "trails": trails,
            "leader": np.empty(0, np.int32),
            "leader_cost": np.inf,
            "age": 0,
            "led_at": 0,
        }

    def advance(self, island: State, allowance: int, random: Generator) -> tuple[State, int]:
        cities, state = self.cities, island or self._afresh() | {"cost": np.inf}
        tours = Tours.empty(min(self.n_ants, allowance), cities.count)
        settled = cities.neighbours_in(state["leader"] if self.local_search and state["age"] else None)
        trails = self._build(state["trails"], settled, kernel_key(random), tours)
        if self.local_search:
            cities.improve(tours, self.local_search == "3-opt", settled)
        lengths = cities.measure(tours)
        state = state | {"trails": trails, "age": state["age"] + 1}
        state = _having_seen(state, tours.cities[lengths.argmin()].copy(), float(lengths.min()))
        return self._learn(state, tours, lengths), len(lengths)

    def emigrant(self, island: State) -> tuple[Array, float]:
        return island["best"], island["cost"]

    def welcome(self, island: State, solution: Array, value: float) -> State:
        # A tour that the island has already matched would only undo its restart.
        return _having_seen(island, solution, value) if value < island["cost"] else island


def _having_seen(state: State, tour: Array, length: float) -> State:
    if length < state["leader_cost"]:
        state = state | {"leader": tour, "leader_cost": length, "led_at": state["age"]}
    return state | {"best": tour, "cost": length} if length < state["cost"] else state


@dataclasses.dataclass(frozen=True)
class AntSystem(Colony):
    """Every ant deposits: 1 / length on its tour ("cycle"), or at each step 1 ("density") or 1 / distance
    ("quantity"). Lengths count in units of the nearest-neighbour tour or its mean edge, so Q cancels.
    """

    deposit: str

    @functools.cached_property
    def greedy_length(self) -> float:
        cities, tour = self.cities, Tours.empty(1, self.cities.count)
        no_odds, scratch = np.zeros(cities.near.shape), np.empty(cities.count)
        walk(
            cities.distances,
            cities.near,
            no_odds,
            cities.neighbours_in(None),
            0,
            (0, cities.count),
            *tour,
            scratch,
        )
        return float(cities.measure(tour)[0]) or 1.0

    def _first_trail(self) -> float:
        return float(self.n_ants)

    def _build(self, trails: Array, settled: Array, key: int, tours: Tours) -> Array:
        if self.deposit == "cycle":
            return super()._build(trails, settled, key, tours)
        count = self.cities.count
        self._walk(trails, settled, key, (0, 1), tours)
        for step in (*range(1, count), 0):  # place 0 is reached last, which closes the tour
            if step:
                self._walk(trails, settled, key, (step, step + 1), tours)
            amounts = np.ones(len(tours.cities))
            if self.deposit == "quantity":
                edges = self.cities.distances[tours.cities[:, step - 1], tours.cities[:, step]]
                amounts = _inverse(edges * count / self.greedy_length)
            trails = self._lay(trails, tours.cities, amounts, (step, step + 1))
        return trails

    def _learn(self, state: State, tours: Tours, lengths: Array) -> State:
        if self.deposit != "cycle":
            return state
        return state | {
            "trails": self._lay(state["trails"], tours.cities, _inverse(lengths / self.greedy_length))
        }


class MaxMin(Colony):
    """One ant deposits, and trails stay between limits. They count in units of the upper limit."""

    def _first_trail(self) -> float:
        return 1.0

    @functools.cached_property
    def lowest_trail(self) -> float:
        n_cities, n_candidates = self.cities.near.shape
        if self.local_search:
            return 1 / (2 * n_cities)
        keeps_edge = 0.05 ** (1 / n_cities)  # a converged colony rebuilds its best tour one time in 20
        return min(1.0, (1 - keeps_edge) / (keeps_edge * max(1, (n_candidates + 1) // 2)))

    def _learn(self, state: State, tours: Tours, lengths: Array) -> State:
        age = state["age"]
        if (
            age % RESTART_CHECK == 0
            and age - state["led_at"] > RESTART_PATIENCE
            and self._is_set(state["trails"])
        ):
            return state | self._afresh()
        tour, length = tours.cities[lengths.argmin()], lengths.min()
        if age % PERIODS[bisect.bisect(AGES, age) if self.local_search else 0] == 0:
            tour, length = state["leader"], state["leader_cost"]
        amount = self.evaporation * (state["cost"] / length if length else 1.0)
        trails = self._lay(state["trails"], tour[None], np.array([amount]))
        return state | {"trails": trails.clip(self.lowest_trail, 1, out=trails)}

    def _is_set(self, trails: Array) -> bool:
        """Whether no more edges stand out than one tour has."""
        low, high = trails.min(axis=1, keepdims=True), trails.max(axis=1, keepdims=True)
        return (trails > low + 0.05 * (high - low)).sum() <= len(trails) * (1 + self.cities.is_symmetric)


def _inverse(lengths: Array) -> Array:
    return 1 / np.maximum(lengths, 1e-3)  # coincident cities have distance 0
