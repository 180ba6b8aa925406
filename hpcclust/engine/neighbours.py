"""Keeping the table of each centre's neighbours, as long as it is worth its price."""

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.kernels.neighbours import MOST_NEIGHBOURS, Neighbours, find_neighbours
from hpcclust.kernels.tiles import HALF, HEIGHT
from hpcclust.parallel.threads import thread_map

BREAK_EVEN = 40  # centres that a row could meet in the time that sorting it and meeting its neighbours takes
SORTING = 50_000  # pairs of row and centre that could meet while one centre's neighbours are sorted
TASK_CENTERS = 128


class NeighbourFinder:
    def __init__(self, n_centers: int, width: int, n_rows: int) -> None:
        saved, spent = n_rows * (n_centers - BREAK_EVEN), n_centers * (n_centers * width + SORTING)
        n_listed, n_tiles = n_centers if saved > spent else 0, min(n_centers, MOST_NEIGHBOURS) // HEIGHT
        self.found = Neighbours(
            terms=np.empty((n_listed, n_tiles, 1 + width, HEIGHT), np.float32),
            numbers=np.empty((n_listed, n_tiles * HEIGHT), np.int32),
            beyond=np.zeros((n_listed, n_tiles), np.float32),
        )
        self._n_moves, self._pays = -1, False

    def find(self, centers: Array, terms: Array, scale: float) -> bool:
        """Whether `found` is up to date, and rules out most centres. If not, it is tried ever more seldom."""
        found, self._n_moves = self.found, self._n_moves + 1
        if not len(found.terms) or not (self._pays or self._n_moves.bit_count() == 1):
            return False
        columns = np.full((centers.shape[1], round_up(len(centers), HALF)), np.inf)
        columns[:, : len(centers)], room = centers.T, found.numbers.shape[1] + 1

        def fill(start: int) -> None:
            stop = min(start + TASK_CENTERS, len(centers))
            scratch = np.empty(columns.shape[1]), np.empty(room), np.empty(room, np.int32)
            find_neighbours(columns, terms, scale, start, stop, scratch, found)

        thread_map(fill, range(0, len(centers), TASK_CENTERS))
        near, far = found.beyond[:, 0], found.beyond[:, BREAK_EVEN // HEIGHT - 1]
        self._pays = 2 * int(np.count_nonzero(far > 1.5 * near)) > len(centers)
        return self._pays
