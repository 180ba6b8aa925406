"""Classic PAM: the greedy BUILD, then always the best of all swaps."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import top_rows
from hpcclust.engine.driver import Stage, State, Step
from hpcclust.partition.swaps import Refined, Swaps


def best_swaps(
    data: Dataset, metric: str, indices: Array, stage: Stage, max_iter: int, time_limit: float | None = None
) -> Refined:
    """Collective. One sweep over all candidates for each swap."""
    swaps = Swaps(data, metric, indices)

    def step(state: State) -> Step:
        swaps.move_to(state["indices"])
        swapped = _make_best_swap(swaps)
        return Step({"indices": swaps.indices}, {"objective": swaps.objective}, not swapped)

    return swaps.result(stage.iterate(lambda: {"indices": indices}, step, max_iter, time_limit), True)


def _make_best_swap(swaps: Swaps) -> bool:
    """The first candidate and then the first medoid win a tie."""
    least, best = swaps.bar, None
    for candidates in swaps.all_candidates():
        gains = swaps.current.gains(candidates)
        if gains.best.min() < least:
            chosen = int(gains.best.argmin())
            least = gains.best[chosen]
            best = gains.swapping(chosen).argmin(axis=0, keepdims=True), candidates[np.array([chosen])]
    return best is not None and swaps.try_swaps(*best)


def build(data: Dataset, metric: str, n_clusters: int, stage: Stage) -> Array:
    """Collective. The best single medoid, and then each time the row that lowers the objective most."""

    def start() -> State:
        swaps = Swaps(data, metric, top_rows(data, 1, lambda block: block.row_weights()))
        _make_best_swap(swaps)
        return {"indices": swaps.indices}

    def add_medoid(state: State) -> Step:
        swaps, least, best = Swaps(data, metric, state["indices"]), np.inf, -1
        for candidates in swaps.all_candidates():
            adding = swaps.current.gains(candidates).adding
            adding[np.isin(candidates.indices, swaps.indices)] = np.inf  # else it could win a tie at 0
            if adding.min() < least:
                least, best = adding.min(), candidates.indices[adding.argmin()]
        return Step({"indices": np.append(state["indices"], best)}, {"objective": swaps.objective + least})

    return stage.iterate(start, add_medoid, n_clusters - 1).state["indices"]
