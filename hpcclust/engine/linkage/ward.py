"""Ward's linkage in linear memory: rounds that merge all mutual nearest neighbours at once."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.linkage.merges import Merges
from hpcclust.engine.linkage.neighbours import Neighbours
from hpcclust.kernels.linkage.ward import Clusters, merge_along_chain, merge_mutual
from hpcclust.parallel.team import Team

# Rows whose gaps grow steadily offer one pair a round. Below one merge in so many clusters, a chain wins.
STALLED = 256


def ward_linkage(rows: Array, weights: Array, stage: Stage) -> Merges:
    """Collective. Every rank holds all `rows`, and searches for a share of them."""

    def start() -> State:
        return {
            "centers": rows,
            "masses": weights,
            "members": np.arange(len(rows), dtype=np.int32),  # one row of each cluster
            "partners": np.full(len(rows), -1, np.int32),
            "prices": np.zeros(len(rows)),
            "ends": np.empty((0, 2), np.int32),
            "heights": np.empty(0),
        }

    found = stage.iterate(start, lambda state: _round(state, stage.run.team)).state
    return Merges(found["ends"], found["heights"])


def _round(state: State, team: Team) -> Step:
    neighbours = Neighbours(state["centers"])
    order, size, tree = neighbours.order, neighbours.size, neighbours.tree
    masses, members, prices = (state[name][order] for name in ("masses", "members", "prices"))
    partners = _renumbered(state["partners"][order], order, size)
    prices[partners < 0] = 0
    rule = neighbours.rule(masses=masses)
    neighbours.find_partners(team, rule, partners, prices)

    clusters = Clusters(masses, partners, prices, np.empty((size, 2), np.int32), np.empty(size))
    if STALLED * np.count_nonzero(prices[partners] >= prices) >= 2 * size:
        n_merges = merge_mutual(tree.points, clusters)
        # A merge never brings a cluster nearer, so only those that pointed at one need a new partner.
        partners[partners[partners] < 0] = -1
    else:
        partners.fill(-1)
        n_merges = merge_along_chain(tree, rule, neighbours.packets.get(), clusters, np.empty(size, np.int32))
        partners.fill(-1)
    left = np.flatnonzero(masses)
    merged = {
        "centers": tree.points.take(left, axis=0),
        "masses": masses[left],
        "members": members[left],
        "partners": _renumbered(partners[left], left, size),
        "prices": prices[left],
        "ends": np.concatenate([state["ends"], members[clusters.ends[:n_merges]]]),
        "heights": np.concatenate([state["heights"], np.sqrt(2 * clusters.merge_prices[:n_merges])]),
    }
    return Step(merged, {"clusters": len(left)}, len(left) == 1)


def _renumbered(partners: Array, kept: Array, size: int) -> Array:
    """Numbers below `size` as positions in `kept`; -1 stays."""
    positions = np.full(size + 1, -1, np.int32)
    positions[kept] = np.arange(len(kept))
    return positions[partners]
