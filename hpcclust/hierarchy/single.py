"""Single linkage, as the minimum spanning tree by Boruvka's algorithm."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.engine.linkage.merges import Merges
from hpcclust.engine.linkage.neighbours import Neighbours
from hpcclust.kernels.linkage.forest import join_components


def single_linkage(rows: Array, stage: Stage) -> Merges:
    """Collective. Every rank holds all `rows`, and searches for a share of them."""
    neighbours, n_rows = Neighbours(rows), len(rows)
    # What earlier rounds learnt only saves work, so a resumed run does without it.
    partners, prices, caps = np.full(n_rows, -1, np.int32), np.zeros(n_rows), np.full(n_rows, np.inf)
    scratch, ends, squares = (
        np.empty((2, n_rows), np.int64),
        np.empty((n_rows, 2), np.int32),
        np.empty(n_rows),
    )

    def start() -> State:
        return {"groups": neighbours.tree.picks.astype(np.float64), "ends": ends[:0], "squares": squares[:0]}

    def join(state: State) -> Step:
        groups, n_groups = state["groups"].copy(), n_rows - len(state["ends"])
        neighbours.find_partners(stage.run.team, neighbours.rule(groups, caps), partners, prices)
        added = join_components(groups, partners, prices, caps[:n_groups], scratch, ends, squares)
        joined = {
            "groups": groups,
            "ends": np.concatenate([state["ends"], ends[:added]]),
            "squares": np.concatenate([state["squares"], squares[:added]]),
        }
        return Step(joined, {"clusters": n_groups - added}, n_groups - added == 1)

    found = stage.iterate(start, join).state
    return Merges(neighbours.order[found["ends"]], np.sqrt(found["squares"]))
