"""What the clustering searches ask of an objective, which knows no search.

A solution is an array with one centre for each index of its first axis: coordinates for k-means, a row
number for k-medoids. Searches only select, join and compare centres, so they serve both.
"""

from typing import Any, NamedTuple, Protocol

from numpy.random import Generator

from hpcclust.arrays import Array
from hpcclust.engine.driver import Stage
from hpcclust.engine.estimator import Labeller

PLENTY = 1 << 40  # evaluations, where there is no budget


class Walk(Protocol):
    """A solution with its rows' labels, so that a nearby descent rescans only what it disturbs.

    A walk belongs to one task, and a thread has one at a time. It only ever moves to a better solution, whose
    undisturbed centres keep their places. A descent that runs out of evaluations ends where it is.
    """

    @property
    def solution(self) -> Array:
        """A copy of the current centres."""

    @property
    def value(self) -> float: ...

    @property
    def n_evals(self) -> int:
        """Passes over the search set so far, however few rows each had to look at."""

    @property
    def tired(self) -> bool:
        """Whether it has used its allowance or one task's share of work, which is counted and never timed."""

    def attempt(self, dropped: Array, added: Array) -> bool:
        """Swap the centres at the places `dropped` for those `added`, descend, and stay if that is better.

        More may be added than dropped: then the least useful of all centres go before the descent. Added
        centres may repeat others. Without evaluations left, nothing happens.
        """

    def jump(self, counts: Array, random: Generator) -> None:
        """For each count in turn, attempt to move so many centres to badly served rows, until tired."""


class Objective(Protocol):
    """A clustering objective over a search set that every rank holds. Any thread may call it."""

    n_clusters: int

    def start(self, allowance: int, random: Generator) -> Walk:
        """A descent from fresh, well-spread centres."""

    def walk(self, centers: Array, allowance: int) -> Walk:
        """A descent from `n_clusters` centres, which may repeat. It is short if they are a local optimum."""

    def gaps(self, first: Array, second: Array) -> Array:
        """The float64 dissimilarity from each of some centres to each of others, 0 between equal ones."""

    def blend(self, centers: Array, targets: Array, shares: Array) -> Array:
        """Each centre moved its share of the way to its target; to the nearer end if nothing is between."""


class Refined(NamedTuple):
    attributes: dict[str, Any]  # of the fitted model, with `cluster_centers_`, and `inertia_` over all rows
    n_evals: int
    labeller: Labeller | None = None  # if refining has left a cheaper one than the model's own


class Problem(Protocol):
    """How an estimator gets from a Dataset to a search set and back. Creating it is collective."""

    notes: list[str]  # for the user, such as that the islands searched a sample
    refining_evals: int  # how many `refine` could use; `max_evals` sets up to a tenth aside for them

    def refining_seconds(self, n_generations: int) -> float:
        """About how long `refine` and labelling would take, which a time limit sets aside. Not collective."""

    def refine(self, elites: Array, n_generations: int, allowance: int, stage: Stage) -> Refined:
        """Collective. The model, from each island's best solution, the best first, whatever the time.

        Scoring and labelling the final centres is no evaluation, so the allowance may be 0.
        """
