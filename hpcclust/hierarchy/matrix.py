"""Linkages that need distances between all pairs of clusters. One process does the work."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.engine.metrics import as_panels, in_order
from hpcclust.hierarchy.merges import Merges
from hpcclust.kernels.linkage.chain import AVERAGE, COMPLETE, STEP, WARD, Chain, follow_chain, keep_columns
from hpcclust.parallel.team import Team

CODES = {"complete": COMPLETE, "average": AVERAGE, "ward": WARD}
MERGES_PER_CALL = 512  # between two polls for a stop
CROWDED = 0.8  # the columns of merged clusters are dropped once the others fill less than this


def matrix_linkage(rows: Array, weights: Array, linkage: str, team: Team) -> Merges:
    n_rows, members = len(rows), np.arange(len(rows))  # for each cluster, one of its rows
    chain = Chain(
        **_columns(rows, weights),
        table=aligned_zeros((n_rows, round_up(n_rows, STEP)), np.float64),  # costs memory only where written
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
        if n_rows - done < CROWDED * len(members):
            left = np.flatnonzero(chain.barred == 0).astype(np.int32)
            members = members[left]
            chain = _compacted(chain, left, rows[members])
        until = min(done + MERGES_PER_CALL, n_rows - 1)
        follow_chain(chain, CODES[linkage], done, until, *merges)
        merges.ends[done:until] = members[merges.ends[done:until]]
    return merges


def _columns(rows: Array, masses: Array) -> dict[str, Array]:
    padded = in_order(len(rows), STEP)
    barred = np.where(np.arange(len(padded)) < len(rows), 0, np.inf)
    return {"panels": as_panels(rows[padded]), "masses": masses[padded], "barred": barred}


def _compacted(chain: Chain, left: Array, rows: Array) -> Chain:
    """The same state with the clusters `left` numbered from 0, in their old order, on which ties depend."""
    slots = chain.slots[left]
    keep_columns(chain.table, slots[slots >= 0], left)
    for listed in chain.compounds[: chain.counts[1]], chain.links[: chain.counts[2]]:
        listed[:] = left.searchsorted(listed)
    columns = _columns(rows, chain.masses[left])
    return chain._replace(**columns, slots=slots, births=chain.births[left], stamps=chain.stamps[left])
