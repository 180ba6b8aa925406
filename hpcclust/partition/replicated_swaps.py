"""Whole descents in one kernel, on a bounded set of pairs that every rank holds.

Few rows have all their pairs in a matrix. Among small clusters, a row is listed only with the candidates
inside its radius, and charged at most that radius, which can only flatter a swap. So if no row's medoid is
beyond its radius, an optimum of the lists is a true one.
"""

from itertools import chain

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.metrics import Points, in_order, pairwise_distances, prepared
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.swap_lists import Charges, Lists, Service, list_pairs, swap_eagerly, transpose
from hpcclust.kernels.swap_matrix import BATCH, swap_in_matrix
from hpcclust.kernels.tiles import HEIGHT
from hpcclust.partition.gains import LARGEST, Assignment, grid_rounder
from hpcclust.partition.swaps import Swaps

FEW_ROWS, FEW_CLUSTERS = 1500, 64  # up to here, all pairs
MAX_PAIRS = 1 << 24  # 24 bytes each, on every rank
MAX_VALUES = 1 << 22  # of the candidates, which every rank holds
MAX_CLUSTER_ROWS = 64  # with more on average, dense tables are faster
CLUSTERS_IN_RADIUS = 4  # on average
PIECE_PAIRS = 1 << 22  # are tried between two polls for a stop


def _fits(data: Dataset, metric: str) -> bool:
    return metric == "precomputed" or data.n_rows * data.n_columns <= MAX_VALUES


def suits_all_pairs(data: Dataset, metric: str, n_clusters: int) -> bool:
    return data.n_rows <= FEW_ROWS and n_clusters <= FEW_CLUSTERS and _fits(data, metric)


def suits_lists(data: Dataset, metric: str, n_clusters: int) -> bool:
    n_pairs = CLUSTERS_IN_RADIUS * data.n_rows**2 / n_clusters
    return data.n_rows <= MAX_CLUSTER_ROWS * n_clusters and n_pairs <= 0.8 * MAX_PAIRS and _fits(data, metric)


def all_pairs_optimum(swaps: Swaps) -> Array:
    """Collective. From the current medoids to ones that no swap improves."""
    data, metric, indices = swaps.data, swaps.metric, swaps.indices
    (rows, weights), padded = data.take_weighted(np.arange(data.n_rows)), in_order(data.n_rows, BATCH)
    if metric == "precomputed":
        costs = rows.take(padded, axis=1).astype(np.float64, copy=False)
    else:
        costs = pairwise_distances(rows, rows[padded], metric)
    charges = _charges(weights, costs.max(axis=1), swaps.objective)
    barred = np.where(weights[padded] > 0, 0, np.inf)
    medoids = indices.copy()
    swap_in_matrix(costs, charges, barred, swaps.bar, _new_service(len(rows), indices, BATCH), medoids)
    return medoids


def _charges(weights: Array, radii: Array, objective: float) -> Charges:
    with np.errstate(over="ignore"):
        ceilings = np.minimum(weights * np.minimum(radii, LARGEST), 2 * objective)
    rounder = grid_rounder(ceilings.sum() + 2 * objective)
    return Charges(weights, ceilings + rounder - rounder, rounder)


def _new_service(n_rows: int, indices: Array, lanes: int) -> Service:
    removal, slots = np.zeros(round_up(len(indices) + 1, WIDTH)), np.full(n_rows, -1, np.int32)
    removal[len(indices) :], slots[indices] = np.inf, np.arange(len(indices))
    return Service(
        slots, np.zeros(n_rows, np.int32), np.zeros((n_rows, 2)), removal, np.zeros(len(removal) * lanes)
    )


class NearPairs:
    """Creating it and all methods are collective."""

    def __init__(self, data: Dataset, metric: str) -> None:
        self._data, self._everyone = data, Points.of(data, metric, np.arange(data.n_rows))
        self._weights = data.team.concatenate(data.per_row(Block.row_weights, np.float64))
        self._radii = np.zeros(data.n_rows)
        self._by_row = self._by_candidate = _new_lists(data.n_rows, 0)

    def widened(self, radii: Array | None, assignment: Assignment) -> Array:
        """Radii that reach each row's medoid.

        A new radius is the second least distance to a share of the medoids.
        """
        some = assignment.medoids[np.arange(0, len(assignment.medoids), CLUSTERS_IN_RADIUS // 2)]

        def measure(block: Block) -> Array:
            if radii is None:
                return np.where(block.row_weights() > 0, some.nearest_two(block.rows).second, 0)
            mine = radii[block.start : block.stop].copy()
            if (short := (assignment.nearest(block).first > mine) & (block.row_weights() > 0)).any():
                mine[short] = some.nearest_two(block.rows[short]).second
            return mine

        return self._data.team.concatenate(self._data.per_row(measure, np.float64, cost=some.cycles_per_row))

    def cover(self, radii: Array) -> bool:
        """List the pairs inside these radii. False if they are too many."""
        team, changed = self._data.team, radii != self._radii
        step = round_up(PIECE_PAIRS // len(radii), HEIGHT)
        starts, stops = self._by_row[:2]
        n_kept, counts = int((stops - starts)[~changed].sum()), [0]

        def search(block: Block) -> list[Lists]:
            places, parts = np.flatnonzero(changed[block.start : block.stop]), []
            for first in range(0, len(places), step):
                if n_kept + sum(counts) <= MAX_PAIRS:
                    team.poll()
                    piece = places[first : first + step]
                    parts.append(self._lists_of(block.rows[piece], radii[block.start + piece]))
                    counts.append(len(parts[-1].others))
            return parts

        parts = list(chain(*self._data.map(search, self._everyone.cycles_per_row)))
        if (n_pairs := n_kept + team.total(sum(counts))) > MAX_PAIRS:
            return False
        self._by_candidate, self._radii = _new_lists(len(radii), n_pairs), radii
        self._by_row = _replaced(self._by_row, changed, list(chain(*team.allgather(parts))))
        parts.clear()  # before the second set of lists takes up memory
        transpose(self._by_row, self._by_candidate)
        return True

    def _lists_of(self, rows: Array, radii: Array) -> Lists:
        everyone = self._everyone
        found = _new_lists(len(rows), len(rows) * (len(everyone) + 1))
        facing, picks = prepared(rows, everyone.metric), in_order(len(rows))
        count = list_pairs(
            everyone.code, facing, picks, radii, everyone.panels, np.empty(WIDTH + HEIGHT), found
        )
        return found._replace(others=found.others[:count].copy(), distances=found.distances[:count].copy())

    def optimum(self, swaps: Swaps) -> Array:
        """From the current medoids to ones that no listed swap improves."""
        charges, medoids = _charges(self._weights, self._radii, swaps.objective), swaps.indices.copy()
        service = _new_service(len(self._radii), medoids, 1)
        swap_eagerly(self._by_row, self._by_candidate, charges, swaps.bar, service, medoids)
        return medoids


def _new_lists(n_items: int, n_pairs: int) -> Lists:
    starts, stops = np.zeros((2, n_items), np.int64)
    return Lists(starts, stops, np.empty(n_pairs, np.int32), np.empty(n_pairs))


def _replaced(lists: Lists, changed: Array, parts: list[Lists]) -> Lists:
    """With the lists of `parts` for the `changed` items. Their former pairs stay behind, unused."""
    starts, stops = lists.starts.copy(), lists.stops.copy()
    items, offset = np.flatnonzero(changed), len(lists.others)
    for part in parts:
        mine, items = items[: len(part.starts)], items[len(part.starts) :]
        starts[mine], stops[mine] = part.starts + offset, part.stops + offset
        offset += len(part.others)
    others, distances = zip(*(each[2:] for each in (lists, *parts)), strict=True)
    return Lists(starts, stops, np.concatenate(others), np.concatenate(distances))
