"""Linkage from the distances between all pairs of clusters. One process does the work."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.engine.linkage.merges import Merges
from hpcclust.engine.metrics import as_panels, in_order, pairwise_distances
from hpcclust.kernels.linkage.chain import (
    AVERAGE,
    COMPLETE,
    SINGLE,
    STEP,
    WARD,
    Chain,
    follow_chain,
    keep_columns,
)
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import thread_map

CODES = {"single": SINGLE, "complete": COMPLETE, "average": AVERAGE, "ward": WARD}
MERGES_PER_CALL = 512  # between two polls for a stop
CROWDED = 0.8  # the columns of merged clusters are dropped once the others fill less than this
STRIP = 128


def matrix_linkage(rows: Array, weights: Array, linkage: str, is_dense: bool, team: Team) -> Merges:
    """If `is_dense`, all threads fill the whole table first. Otherwise a row is measured when needed."""
    n_rows, members = len(rows), np.arange(len(rows))  # for each cluster, one of its rows
    table = aligned_zeros((n_rows, round_up(n_rows, STEP)), np.float64)  # costs memory only where written
    if is_dense:
        _fill(table, rows, weights if linkage == "ward" and (weights != 1).any() else None, team)
        rows = rows[:, :0]
    chain = Chain(
        **_columns(rows, weights),
        table=table,
        slots=np.arange(n_rows, dtype=np.int32) if is_dense else np.full(n_rows, -1, np.int32),
        free=np.arange(n_rows, dtype=np.int32)[::-1].copy(),
        births=np.zeros(n_rows, np.int32),
        stamps=np.zeros(n_rows, np.int32),
        compounds=np.empty(n_rows, np.int32),
        links=np.empty(n_rows, np.int32),
        counts=np.array([0 if is_dense else n_rows, 0, 0]),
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


def _fill(table: Array, rows: Array, ward_masses: Array | None, team: Team) -> None:
    def fill(start: int) -> None:
        team.poll()
        strip, rest = slice(start, min(start + STRIP, len(rows))), slice(start, len(rows))
        distances = pairwise_distances(rows[rest], rows[strip])
        if ward_masses is not None:
            distances *= np.sqrt(2 / np.add.outer(1 / ward_masses[rest], 1 / ward_masses[strip]))
        np.fill_diagonal(distances, np.inf)
        table[rest, strip], table[strip, rest] = distances, distances.T

    thread_map(fill, range(0, len(rows), STRIP))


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
