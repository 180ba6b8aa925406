"""The one loop that every iterative method runs in.

A method is a state and a step. All states of a fit form one tree of dicts whose leaves are arrays,
numbers, strings or lists of numbers, the same on every rank. Running the same code on a stored tree
skips the work that it records, which is all that resuming takes.
"""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.kernels.cache import compile_clock
from hpcclust.parallel.streams import agree_on_seed
from hpcclust.parallel.team import Team

State = dict[str, Any]


class Step(NamedTuple):
    """What one step returns. It must leave the former state untouched, since a step may be cut short."""

    state: State
    record: Mapping[str, Any]  # one line of history, with "objective" if there is one
    converged: bool = False


class Outcome(NamedTuple):
    state: State
    n_steps: int
    converged: bool
    history: dict[str, Array]  # per key of the records, one entry a step


class Progress(NamedTuple):
    stage: str
    n_steps: int
    limit: int | None
    objective: float | None


def working_clock() -> float:
    """Seconds on a clock that stands still while kernels compile."""
    return time.perf_counter() - compile_clock.seconds


class Run:
    """Holds the tree of states, and is told of every step."""

    def __init__(self, team: Team, on_progress: Callable[[Progress], None] | None = None) -> None:
        self.team = team
        self.tree: State = {}
        self._on_progress = on_progress

    def serves(self, team: Team) -> bool:
        """Whether a fit by this team is part of the run."""
        return team is self.team

    @contextlib.contextmanager
    def fitting(self, stage: "Stage", team: Team) -> Iterator["Stage"]:
        """The stage for a fit that begins while `stage` is active."""
        try:
            yield stage
        finally:
            stage._node.clear()

    def begin_fit(self, node: State, data: Dataset, settings: Mapping[str, Any], random_state: Any) -> None:
        """Collective. Called before a fit uses its node, which by then has a seed."""

    def budget_reached(self) -> None:
        """From here on, the tree depends on how large the budget is."""

    def at_rest(self) -> None:
        """Called on all ranks whenever the tree holds new work."""
        self.team.poll()

    def after_step(self, progress: Progress) -> None:
        if self._on_progress:
            self._on_progress(progress)
        self.at_rest()

    def active(self) -> contextlib.AbstractContextManager["Stage"]:
        """Within this context, a fit of the team's data becomes part of the run."""
        return Stage(self, "", self.tree).active()


_active: ContextVar["Stage | None"] = ContextVar("stage", default=None)


class Stage:
    """A node of a run's tree. All ranks of the run's team must walk the same stages and steps."""

    def __init__(self, run: Run, name: str, node: State, parent: "Stage | None" = None) -> None:
        self.run = run
        self.name = name
        self._node, self._parent = node, parent
        self._until_fit_ends: contextlib.ExitStack | None = None
        self._started = working_clock() - node.get("seconds", 0.0)

    def child(self, name: str) -> "Stage":
        """A nested stage. One made during a step of `iterate` is dropped when that step ends."""
        node = self._node.setdefault("children", {}).setdefault(name, {})
        return Stage(self.run, f"{self.name}, {name}" if self.name else name, node, self)

    @contextlib.contextmanager
    def active(self) -> Iterator["Stage"]:
        """Within this context, an estimator's fit of the team's data runs in this stage."""
        token = _active.set(self)
        try:
            yield self
        finally:
            _active.reset(token)

    def begin_fit(self, data: Dataset, settings: Mapping[str, Any], random_state: Any) -> int:
        """Collective. Records what this stage is fitting, and returns its seed, stored or new."""
        if data.is_streamed and self._until_fit_ends is not None:  # any pass may now meet a read error
            self._until_fit_ends.enter_context(data.team.failing_together())
        self._node.setdefault("seed", agree_on_seed(random_state, data.team))
        self.run.begin_fit(self._node, data, settings, random_state)
        return self._node["seed"]

    def budget_reached(self) -> None:
        """Call before work outside `iterate` that a larger budget would do differently.

        A run that is resumed with a larger budget goes back to the first such moment.
        """
        self.run.budget_reached()

    def _record_seconds(self) -> None:
        self._node["seconds"] = working_clock() - self._started
        if self._parent:
            self._parent._record_seconds()

    def once(self, name: str, work: Callable[["Stage"], Any]) -> Any:
        """`work`'s storable result. Only that is kept, and a resumed run does not repeat the work."""
        child = self.child(name)
        if "result" not in child._node:
            result = work(child)
            child._node.clear()
            child._node["result"] = result
            self._record_seconds()
            self.run.at_rest()
        return child._node["result"]

    def seconds(self) -> float:
        """Collective. Time in this stage without compiling, the same on all ranks."""
        return float(self.run.team.allreduce(np.array([working_clock() - self._started]), "max")[0])

    def iterate(
        self,
        start: Callable[[], State],
        step: Callable[[State], Step],
        limit: int | None = None,
        time_limit: float | None = None,
    ) -> Outcome:
        """Step until convergence, `limit` steps, or `time_limit` seconds in this stage."""
        node = self._node
        if "state" not in node:
            earlier = list(node.get("children", ()))
            node.update(state=start(), n_steps=0, converged=False, history={}, earlier=earlier)
        try:
            while not (node["converged"] or node.get("timed_out")) and (
                limit is None or node["n_steps"] < limit
            ):
                if time_limit is not None and self.seconds() >= time_limit:
                    self.budget_reached()
                    node["timed_out"] = True
                    break
                self._record(*step(node["state"]), limit)
        except Exception:  # a step may leave the loop by raising
            self._record_seconds()
            self.budget_reached()
            raise
        if not node["converged"]:
            self.budget_reached()
        history = {key: np.array(values) for key, values in node["history"].items()}
        return Outcome(node["state"], node["n_steps"], node["converged"], history)

    def _record(self, state: State, record: Mapping[str, Any], converged: bool, limit: int | None) -> None:
        node = self._node
        node["children"] = {name: node["children"][name] for name in node["earlier"]}
        node.update(state=state, n_steps=node["n_steps"] + 1, converged=bool(converged))
        for key, value in record.items():
            node["history"].setdefault(key, []).append(value)
        self._record_seconds()
        self.run.after_step(Progress(self.name, node["n_steps"], limit, record.get("objective")))


def unwatched(team: Team) -> Stage:
    """The root of a run of its own, for work that only some ranks or threads do."""
    run = Run(team)
    return Stage(run, "", run.tree)


@contextlib.contextmanager
def stage_for_fit(team: Team) -> Iterator[Stage]:
    """The active stage if its run is this team's, otherwise a new run."""
    active = _active.get()
    if active is None or not active.run.serves(team):
        active = unwatched(team)
    # A fit within this one joins the run only through a child stage that is made active for it.
    token = _active.set(None)
    try:
        with active.run.fitting(active, team) as stage, contextlib.ExitStack() as stage._until_fit_ends:
            yield stage
    finally:
        _active.reset(token)
