"""Descent by an update that moves each centre to a weighted mean, sped up by L-BFGS.

Such an update is a gradient step scaled by the inverse pulls, and converges slowly. The last few moves,
and how the gradient turned over each, say how much farther to go. A leap that does not pay is taken back.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.survey import LARGEST_VALUE
from hpcclust.engine.driver import Outcome, Stage, State, Step
from hpcclust.kernels.exact import spread_between
from hpcclust.kernels.leaps import plan_leap

MEMORY = 6  # moves


class Update(NamedTuple):
    means: Array
    pulls: Array  # the total weight in each mean
    objective: float  # of the centres before the update


def starting_at(centers: Array, leaps: bool) -> State:
    """The state of a descent that has not begun. `trial` is the next point to evaluate."""
    nothing = np.empty((0, 2, centers.size))
    return {"centers": centers, "trial": centers, "objective": np.inf, "leaps": leaps, "memory": nothing}


def carried_over(outcome: Outcome) -> State:
    """A start for similar data, at the end of a descent and with its memory."""
    return starting_at(outcome.state["centers"], leaps=True) | {"memory": outcome.state["memory"]}


def descent(update: Callable[[Array], Update], start: State, stage: Stage, limit: int, tol: float) -> Outcome:
    """Collective. Ends with the "centers" of the first update that gains at most `tol` of the objective."""

    def step(state: State) -> Step:
        trial = state["trial"]
        means, pulls, objective = update(trial)
        if len(state["memory"]) and objective > state["objective"]:
            return Step(starting_at(state["centers"], leaps=True), {"objective": state["objective"]})
        converged = spread_between(trial, means, pulls) <= tol * objective
        moved = {**state, "centers": means, "trial": means, "objective": objective}
        if state["leaps"] and not converged:
            moved |= _leap(state, means, pulls)
        return Step(moved, {"objective": objective}, converged)

    return stage.iterate(lambda: start, step, limit)


def _leap(state: State, means: Array, pulls: Array) -> State:
    trial, memory, masses = state["trial"].ravel(), state["memory"], pulls.repeat(means.shape[1])
    here = np.array([trial, masses * (trial - means.ravel())])  # and half the gradient
    if "former" in state:
        memory = np.concatenate([memory[1 - MEMORY :], [here - state["former"]]])
    if not len(memory):
        return {"former": here}
    leap = here[1].copy()
    plan_leap(memory.copy(), masses, np.empty((2, len(memory))), leap)
    if not np.abs(leap).max() <= LARGEST_VALUE:  # a centre has no pull, or the last move was none
        return {"former": here, "memory": memory[:0]}
    return {"former": here, "memory": memory, "trial": (trial - leap).reshape(means.shape)}
