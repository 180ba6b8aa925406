"""Exact weighted quantiles of rows that stay where they are.

Each pass makes a histogram of a window, and the bin that holds the quantile becomes the next window.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import prepared
from hpcclust.kernels.tallies import GREATEST, MINUS_LEAST, WEIGHT, tally_bins
from hpcclust.parallel.threads import PerThread

ALL_BINS = 1 << 17  # over all clusters and columns, unless that leaves each too few


class Selected(NamedTuple):
    """Per cluster and column. `upper` is the next value if the target falls exactly between two."""

    lower: Array
    upper: Array
    empty: Array


def whole_weights(data: Dataset, block: Block) -> Array:
    """The weights as whole numbers of a tiny unit, so that float64 holds their sums exactly."""
    if not data.is_weighted:
        return np.ones(len(block))
    return np.ceil(np.ldexp(block.weights, 52 - data.n_rows.bit_length() - data.survey.weight_bits.highest))


def select(
    data: Dataset,
    labelled: Callable[[Block], tuple[Array, Array]],
    target: Callable[[Array], Array],
    guess: Array,
    reach: Array,
) -> Selected:
    """Collective. The least values at which the weight so far reaches `target(total weight)`.

    `labelled` gives a block's values, a row for each row, and their clusters. A `guess` that is within
    the positive `reach` of the answer saves passes, and never changes the answer.
    """
    n_bins = max(16, min(ALL_BINS // guess.size, data.n_rows // len(guess) // 4, 4096))
    lows, widths = guess - reach, 2 * reach
    while True:
        weights, least, greatest = _histograms(data, labelled, lows, widths, n_bins)
        running = weights.cumsum(axis=2)
        empty, wanted = running[..., -1] == 0, target(running[..., -1:])
        place = (running >= wanted).argmax(axis=2, keepdims=True)
        reached, low, high = (
            np.take_along_axis(each, place, 2)[..., 0] for each in (running, least, greatest)
        )
        at_edge = reached == wanted[..., 0]
        is_open = ~empty & ~at_edge & (low < high)
        if not is_open.any():
            beyond = np.where(running > wanted, least, np.inf).min(axis=2)
            return Selected(
                np.where(empty, 0, high), np.where(empty, 0, np.where(at_edge, beyond, high)), empty
            )
        lows, widths = np.where(is_open, low, lows), np.where(is_open, high - low, widths)


def _histograms(
    data: Dataset, labelled: Callable[[Block], tuple[Array, Array]], lows: Array, widths: Array, n_bins: int
) -> tuple[Array, Array, Array]:
    """Each bin's weight, least value and greatest value."""
    blank = np.full((*lows.shape, n_bins, 3), -np.inf)
    blank[..., WEIGHT] = 0
    tallies = PerThread(blank.copy)

    def tally(block: Block) -> None:
        values, labels = labelled(block)
        arrays = prepared(values, "manhattan"), read_only(labels), whole_weights(data, block)
        tally_bins(*arrays, lows, widths, tallies.get())

    data.map(tally)
    weights = data.team.allreduce(sum((each[..., WEIGHT] for each in tallies), blank[..., WEIGHT]))
    extremes = data.team.allreduce(np.maximum.reduce([blank, *tallies]), "max")
    return weights, 0.0 - extremes[..., MINUS_LEAST], 0.0 + extremes[..., GREATEST]  # never -0.0
