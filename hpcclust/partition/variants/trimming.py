"""Trimmed k-means: the rows that cost most belong to no cluster."""

from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.selection import select


def trimming_limit(data: Dataset, costs: Callable[[Block], Array], share: float, guess: float) -> float:
    """Collective. The least cost above which lies at most `share` of the weight."""
    around = np.full((1, 1), guess if 0 < guess < np.inf else data.survey.spread**2)
    found = select(
        data,
        lambda block: (costs(block)[:, None], np.zeros(len(block), np.int32)),
        lambda total: total - np.floor(share * total * (1 + 1e-12)),  # 0.29 x 100 is just under 29
        around,
        around / 4,
    )
    return float(found.lower[0, 0])
