"""The island driver: generations, migration, stops and the sharing out of tasks.

Every rank holds every island, and a task's draws are named by its island, generation and number. So it
does not matter who does a task, and a generation costs one exchange of results.
"""

import contextlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.driver import Stage, State, Step, working_clock
from hpcclust.parallel.streams import generator
from hpcclust.parallel.threads import thread_map
from hpcclust.swarm.search import SCARCE, Found, Search
from hpcclust.swarm.topology import senders


@dataclass(frozen=True)
class Stops:
    """The first to be met ends a run, but never before its first generation."""

    max_iter: int | None = None  # generations
    max_evals: int | None = None  # never exceeded
    time_limit: float | None = None  # seconds since the run's stage was made
    target: float | None = None
    patience: int | None = None  # generations without a relative gain above `tol`
    tol: float = 0.0
    reserve: Callable[[int], float] = lambda n_generations: 0.0  # seconds of the limit needed afterwards


class Voyage(NamedTuple):
    """The outcome of a run, the same on all ranks."""

    solutions: Array  # each island's best ever, the best first
    values: Array
    n_iter: int
    n_evals: int
    stopped_by: str  # the name of a field of Stops
    history: dict[str, Array]  # by generation: "objective", "n_evals", "seconds" and the "islands"' bests
    notes: list[str]

    @property
    def converged(self) -> bool:
        return self.stopped_by in ("target", "patience")


class _Job(NamedTuple):
    island: int
    number: int
    task: Any


class _Halt(Exception):
    """Leaves the stage's loop without marking it finished, so that a larger budget can take it further."""


@dataclass(frozen=True)
class Islands:
    search: Search
    seed: int
    n_islands: int = 1
    topology: str = "ring"
    migration_interval: int = 10

    def run(self, stage: Stage, stops: Stops) -> Voyage:
        """Collective over the stage's team."""
        return _Passage(self, stage, stops).run()

    def start(self) -> State:
        islands = {
            str(number): {"state": self.search.start(generator(self.seed, "start", number)), "value": np.inf}
            for number in range(self.n_islands)
        }
        counts = {"generation": 0, "n_evals": 0, "most_tasks": 0, "last_gain": 0}
        return {"islands": islands, "value_at_gain": np.inf, **counts}

    def migrated(self, islands: list[State]) -> list[State]:
        emigrants = [self.search.emigrant(island["state"]) for island in islands]
        after = []
        for number, island in enumerate(islands):
            state = island["state"]
            for sender in senders(self.topology, number, self.n_islands):
                state = self.search.welcome(state, *emigrants[sender])
            after.append({**island, "state": state})
        return after


class _Passage:
    """One call of `Islands.run`."""

    def __init__(self, islands: Islands, stage: Stage, stops: Stops) -> None:
        self._islands, self._stage, self._stops = islands, stage, stops
        self._team = stage.run.team
        self._began = working_clock() - stage.seconds()
        self._stopped_by = "max_iter"
        self._task_seconds = 0.0, 0.0  # the latest two, since one may have loaded kernels
        # Generations that `max_evals` cut short stay out of the stage: a larger budget would do them in full.
        self._cut_short: list[Step] = []

    def run(self) -> Voyage:
        with contextlib.suppress(_Halt):
            self._stage.iterate(self._islands.start, self._stored_step, self._stops.max_iter)
        stored = self._stage.iterate(self._islands.start, self._stored_step, 0)
        state, history = stored.state, {key: list(values) for key, values in stored.history.items()}
        with contextlib.suppress(_Halt):
            while self._cut_short:
                state, record, _ = self._cut_short.pop()
                for key, value in record.items():
                    history.setdefault(key, []).append(value)
                self._cut_short.append(self._generation(state)[0])
        ranked = sorted((island for island in state["islands"].values() if "best" in island), key=_value)
        return Voyage(
            np.array([island["best"] for island in ranked]),
            np.array([island["value"] for island in ranked]),
            state["generation"],
            state["n_evals"],
            self._reason_to_stop(state) or self._stopped_by,
            {key: np.array(values) for key, values in history.items()},
            self._notes(state["most_tasks"]),
        )

    def _stored_step(self, state: State) -> Step:
        step, was_cut = self._generation(state)
        if was_cut:
            self._cut_short.append(step)
            raise _Halt
        return step

    def _reason_to_stop(self, state: State) -> str | None:
        stops, done = self._stops, state["generation"]
        if not done:
            return None
        if stops.target is not None and min(map(_value, state["islands"].values())) <= stops.target:
            return "target"
        reached = {
            "patience": (stops.patience, done - state["last_gain"]),
            "max_evals": (stops.max_evals, state["n_evals"]),
            "max_iter": (stops.max_iter, done),
        }
        return next((name for name, (most, count) in reached.items() if most and count >= most), None)

    def _generation(self, state: State) -> tuple[Step, bool]:
        """The next generation, and whether a larger allowance might have changed any task."""
        if self._reason_to_stop(state):
            raise _Halt
        setup, generation = self._islands, state["generation"]
        islands = [state["islands"][str(number)] for number in range(setup.n_islands)]
        randoms = [generator(setup.seed, "island", number, generation) for number in range(len(islands))]
        jobs = [
            _Job(place, number, task)
            for place, island in enumerate(islands)
            for number, task in enumerate(setup.search.plan(island["state"], generation, randoms[place]))
        ]
        n_due = 1 if setup.search.opens_alone and not generation else len(jobs)
        allowances = self._allowances(n_due, state["n_evals"])
        found = self._share_out(islands, jobs, allowances, generation)
        for place, island in enumerate(islands):
            if done := [(job.task, it) for job, it in zip(jobs, found, strict=False) if job.island == place]:
                tasks, results = zip(*done, strict=True)
                after = setup.search.absorb(island["state"], tasks, results, generation, randoms[place])
                islands[place] = {**_with_best_of(island, results), "state": after}
        was_cut = any(left - it.n_evals <= SCARCE for it, left in zip(found, allowances, strict=True))
        if len(found) == len(jobs) and len(islands) > 1 and (generation + 1) % setup.migration_interval == 0:
            islands = setup.migrated(islands)
        return self._recorded(state, islands, found, len(jobs)), was_cut or len(found) < n_due

    def _allowances(self, n_jobs: int, spent: int) -> list[int]:
        """What is left of the budget in even, positive shares, which may not reach the last jobs."""
        if self._stops.max_evals is None:
            return [sys.maxsize] * n_jobs
        left = self._stops.max_evals - spent
        return [left // n_jobs + (job < left % n_jobs) for job in range(min(n_jobs, left))]

    def _share_out(
        self, islands: list[State], jobs: list[_Job], allowances: list[int], generation: int
    ) -> list[Found]:
        """The results of all jobs with an allowance. If time is too short, the generation is given up."""
        setup, stops, team = self._islands, self._stops, self._team
        deadline = np.inf
        if stops.time_limit is not None and generation:
            deadline = self._began + stops.time_limit - stops.reserve(generation + 1)

        def work(place: int) -> Found | None:
            team.poll()
            started = working_clock()
            if started + min(self._task_seconds) >= deadline:
                return None
            island, number, task = jobs[place]
            random = generator(setup.seed, "task", island, generation, number)
            found = setup.search.work(islands[island]["state"], task, allowances[place], random)
            self._task_seconds = self._task_seconds[1], working_clock() - started
            return found

        places = range(team.rank, len(allowances), team.size)
        with team.together():
            mine = thread_map(work, places) if setup.search.threaded else [work(place) for place in places]
        found: list[Any] = [None] * len(allowances)
        for rank, results in enumerate(team.allgather(mine)):
            found[rank :: team.size] = results
        if any(result is None for result in found):
            self._stopped_by = "time_limit"
            raise _Halt
        return found

    def _recorded(self, before: State, islands: list[State], found: list[Found], n_jobs: int) -> Step:
        values = [island["value"] for island in islands]
        state = {
            **before,
            "islands": {str(number): island for number, island in enumerate(islands)},
            "generation": before["generation"] + 1,
            "n_evals": before["n_evals"] + sum(int(result.n_evals) for result in found),
            "most_tasks": max(before["most_tasks"], n_jobs),
        }
        if min(values) + self._stops.tol * abs(min(values)) < before["value_at_gain"]:
            state.update(value_at_gain=min(values), last_gain=state["generation"])
        seconds = self._team.broadcast(working_clock() - self._began)
        record = {
            "objective": min(values),
            "n_evals": state["n_evals"],
            "seconds": seconds,
            "islands": values,
        }
        return Step(state, record)

    def _notes(self, n_tasks: int) -> list[str]:
        if self._team.size <= n_tasks:
            return []
        enough = -(-self._team.size * self._islands.n_islands // n_tasks)
        tasks = "1 task" if n_tasks == 1 else f"{n_tasks} tasks"
        return [
            f"there are {self._team.size} ranks but only {tasks} a generation, so some ranks idle "
            f"during the search; n_islands={enough} (--islands {enough}) would use them all"
        ]


def _value(island: State) -> float:
    return island["value"]


def _with_best_of(island: State, results: tuple[Found, ...]) -> State:
    for result in results:
        best = int(np.argmin(result.values))
        if "best" not in island or result.values[best] < island["value"]:
            island = {**island, "best": np.array(result.solutions[best]), "value": float(result.values[best])}
    return island
