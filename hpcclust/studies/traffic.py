"""What a fit costs in communication, counted and not timed."""

import itertools
import statistics
from typing import NamedTuple

from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Progress, Run
from hpcclust.engine.estimator import Clusterer


class Counts(NamedTuple):
    """For this rank. The bytes are those that it holds when the collectives end."""

    step_collectives: int
    step_bytes: int
    fit_collectives: int
    fit_bytes: int


def count_traffic(estimator: Clusterer, data: Dataset) -> Counts:
    """Collective. Fits, and counts for the median step of the first loop, and for the whole fit."""
    traffic, steps = data.team.traffic, []
    collectives, n_bytes = traffic.collectives, traffic.bytes

    def after_step(progress: Progress) -> None:
        steps.append((progress.stage, traffic.collectives, traffic.bytes))

    with Run(data.team, after_step).active():
        estimator.fit(data)
    pairs = list(itertools.pairwise(step for step in steps if step[0] == steps[0][0]))
    return Counts(
        statistics.median_low(after[1] - before[1] for before, after in pairs),
        statistics.median_low(after[2] - before[2] for before, after in pairs),
        traffic.collectives - collectives,
        traffic.bytes - n_bytes,
    )
