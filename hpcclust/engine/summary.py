"""A small weighted sample that stands in for all rows, and that every rank holds."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows
from hpcclust.engine.nearest import label_once, row_costs
from hpcclust.engine.plus_plus import rough_plus_plus
from hpcclust.kernels.sampling import BIN_SHIFT, N_BINS, count_rows, draw_rows
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import PerThread

PILOT_ROWS = 1024
PILOT_CENTERS = 32
SMALL_SUMMARY = 8192  # rows; up to here, half as many centres do


class Summary(NamedTuple):
    """Weighted sums over these rows are unbiased estimates of the sums over all rows."""

    rows: Array
    weights: Array  # positive
    indices: Array  # ascending row numbers in the whole input

    def dataset(self) -> Dataset:
        data = Dataset.private(self.rows)
        return data if (self.weights == 1).all() else data.with_trusted_weights(self.weights)


def summarize(data: Dataset, size: int, seed: int) -> Summary:
    """Collective. All rows of positive weight if the data has at most `size` rows, otherwise about `size`.

    A pilot clustering shows which rows matter. Half the sample goes to rows in proportion to their cost,
    which catches rare, far groups; the other half is shared equally by the pilot's clusters.
    """
    if data.n_rows <= size:
        indices = np.arange(data.n_rows)
        rows, weights = data.take_weighted(indices)
        if not data.is_weighted:
            return Summary(rows, weights, indices)
        return Summary(rows[weights > 0], weights[weights > 0], indices[weights > 0])

    return _joined(data.team.allgather(_draw(data, size, seed)))


def spread_summary(data: Dataset, size: int, seed: int) -> Dataset:
    """Collective. The sample that `summarize` draws from larger data, left on the ranks that hold it."""
    mine = _draw(data, size, seed)
    return Dataset.from_local(mine.rows, data.team).with_trusted_weights(mine.weights)


def _joined(parts: list[Summary]) -> Summary:
    return Summary(*(np.concatenate(field) for field in zip(*parts, strict=True)))


def _draw(data: Dataset, size: int, seed: int) -> Summary:
    """This rank's part of the sample."""
    survey = data.survey  # refuses NaN before the pilot computes with it
    pilot, weights = data.take_weighted(random_rows(data, PILOT_ROWS, seed))
    n_centers = PILOT_CENTERS if size > SMALL_SUMMARY else PILOT_CENTERS // 2
    centers = pilot[rough_plus_plus(pilot, weights > 0, survey, n_centers, seed)].astype(np.float64)
    label, masses = label_once(data, centers), ExactSums(len(centers))
    tallies = PerThread(lambda: np.zeros(N_BINS + len(centers), np.int64))

    def measured(block: Block) -> tuple[Array, Array]:
        return (labels := label(block)), row_costs(block, centers, labels)

    def tally(block: Block) -> None:
        labels, costs = block.state(measured, measured)
        count_rows(costs, labels, tallies.get())
        if data.is_weighted:
            masses.add(block.weights, labels)

    data.map(tally, 30 + 3 * data.n_columns)
    counts = data.team.allreduce(sum(tallies, np.zeros(N_BINS + len(centers), np.int64)))
    sizes = masses.over(data.team) if data.is_weighted else counts[N_BINS:]
    odds = _sure_cost(counts[:N_BINS], size / 2), size / 2 / len(centers) / sizes
    key = stream_key(seed, "summary")

    def draw(block: Block) -> Summary:
        labels, costs = block.state(measured, measured)
        drawn, chances = np.empty(len(block), np.int64), np.empty(len(block))
        count = draw_rows(costs, block.weights, labels, odds, key, block.start, drawn, chances)
        drawn = drawn[:count]
        weights = (block.weights[drawn] if data.is_weighted else 1) / chances[:count]
        return Summary(block.rows[drawn], weights, block.start + drawn)

    nothing = Summary(np.empty((0, data.n_columns), data.dtype), np.empty(0), np.empty(0, np.int64))
    return _joined([nothing, *data.map(draw, 8)])


def _sure_cost(histogram: Array, wanted: float) -> float:
    """The cost t at which chances min(1, cost / t) add up to about `wanted`.

    Dividing by the total cost instead would let one extreme row hide all the other far ones.
    """
    bins = np.flatnonzero(histogram[1:]) + 1
    if not bins.size:
        return np.inf
    costs, counts = ((2 * bins + 1) << (BIN_SHIFT - 1)).view(np.float64), histogram[bins]
    cost_up_to, count_above = np.cumsum(costs * counts), counts.sum() - np.cumsum(counts)
    too_many = np.flatnonzero(cost_up_to / costs + count_above > wanted)
    if not too_many.size:
        return float(costs[0] / 2)
    return float(cost_up_to[too_many[-1]] / (wanted - count_above[too_many[-1]]))
