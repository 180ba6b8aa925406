"""Linkages that need distances between all pairs of clusters. One process does the work."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.metrics import as_panels, in_order
from hpcclust.engine.screens import aligned_zeros
from hpcclust.hierarchy.merges import Merges
from hpcclust.kernels.linkage.chain import AVERAGE, COMPLETE, STEP, WARD, Chain, follow_chain
from hpcclust.parallel.team import Team

CODES = {"complete": COMPLETE, "average": AVERAGE, "ward": WARD}
MERGES_PER_CALL = 1024  # between two polls for a stop


def matrix_linkage(rows: Array, weights: Array, linkage: str, team: Team) -> Merges:
    n_rows, padded = len(rows), in_order(len(rows), STEP)
    chain = Chain(
        panels=as_panels(rows[padded]),
        masses=weights[padded],
        barred=np.where(np.arange(len(padded)) < n_rows, 0, np.inf),
        table=aligned_zeros((n_rows, len(padded)), np.float64),  # costs memory only where it is written
        slots=np.full(n_rows, -1, np.int32),
        free=np.arange(n_rows, dtype=np.int32)[::-1].copy(),
        births=np.zeros(n_rows, np.int32),
        stamps=np.zeros(n_rows, np.int32),
        compounds=np.empty(n_rows, np.int32),
        links=np.empty(n_rows, np.int32),
        counts=np.array([n_rows, 0, 0]),
    )
    merges = Merges(np.empty((n_rows - 1, 2), np.int32), np.empty(n_rows - 1))
    for done in range(0, n_rows - 1, MERGES_PER_CALL):
        team.poll()
        follow_chain(chain, CODES[linkage], done, min(done + MERGES_PER_CALL, n_rows - 1), *merges)
    return merges
