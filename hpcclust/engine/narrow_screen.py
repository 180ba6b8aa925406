"""The buffers of the narrow screening kernel."""

import math
from functools import partial

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.survey import Middle
from hpcclust.engine.neighbours import BREAK_EVEN, NeighbourFinder
from hpcclust.engine.screen import Screen
from hpcclust.kernels import narrow
from hpcclust.kernels.integer_tiles import HAS_BYTE_PRODUCTS
from hpcclust.kernels.narrow_panels import BATCH, FARTHEST, GRID_RADIUS, NarrowCenters, Panels, pack_narrow
from hpcclust.kernels.narrow_tiles import QUAD
from hpcclust.kernels.neighbours import group_by_label
from hpcclust.kernels.screen import ABSENT
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES
from hpcclust.parallel.threads import PerThread

GRID_FROM = 200  # products for a row, past the first four columns, that repay rounding it to the grid
NO_SLACK = np.empty(0, np.float32)


class NarrowScreen(Screen):
    spare_places = narrow.SPARE

    def __init__(self, middle: Middle, dtype: np.dtype, n_centers: int, n_rows: int) -> None:
        """`n_rows` will be renewed in each pass."""
        super().__init__(middle, dtype)
        padded, width = round_up(n_centers, HEIGHT), len(middle.origin)
        self._finder = NeighbourFinder(n_centers, width, n_rows)
        self._packed = NarrowCenters(
            origin=middle.origin.astype(dtype),
            scale=self.scale,
            frame=np.zeros((round_up(width, QUAD) // QUAD, 2, HALF), dtype),
            terms=np.zeros((padded // HEIGHT, 1 + width, HEIGHT), np.float32),
            words=np.zeros((padded // HEIGHT, 1 + (width + 1) // 2, HEIGHT), np.int32),
            step=np.zeros(1, np.float32),
            numbers=np.arange(padded, dtype=np.int32),
            label_mask=(1 << (padded - 1).bit_length()) - 1,
            nearby=self._finder.found,
        )
        # Padding centres lie farther off than any real one can, and their scores still fit.
        self._packed.terms[-1, 0], self._packed.words[-1, 0] = ABSENT, FARTHEST - 2 * GRID_RADIUS**2
        self._loss = np.zeros(max(n_centers, HALF), np.float32)
        self._scratch = PerThread(partial(_new_scratch, round_up(width, QUAD)))
        grid_pays = HAS_BYTE_PRODUCTS and n_centers * (width - 4) >= GRID_FROM and n_centers >= 12
        self._radius = 1.5 * middle.spread * self.scale * math.sqrt(width) if grid_pays else 0.0

    def pack(self, centers: Array, drift: Array) -> None:
        self._centers = centers
        pack_narrow(centers, self._radius, self._packed)
        narrow.measure_loss(drift, self._loss)
        self._by_neighbours = self._finder.find(centers, self._packed.terms, self.scale)
        for scratch in self._scratch:
            scratch.credit[:] += narrow.SPAN // 2  # a way that failed gets another try now and then

    def _label(self, rows: Array, slack: Array) -> tuple[Array, bool]:
        labels = np.empty(round_up(len(rows), LANES), np.int32)
        all_finite = narrow.label_narrow(
            rows, self._centers, self._packed, self._scratch.get(), labels, slack
        )
        return labels[: len(rows)], all_finite

    def start(self, rows: Array) -> tuple[Array, Array]:
        slack = np.empty(round_up(len(rows), LANES), np.float32)
        return self._label(rows, slack)[0], slack

    def renew(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        count = narrow.loosen_narrow(labels, bounds, self._loss, moved, former)
        listed, before, n_centers = moved, former, len(self._centers)
        most = count + LANES * min(count, n_centers)
        is_grouped = self._by_neighbours and most * BREAK_EVEN < count * n_centers
        if is_grouped:
            listed, before = np.empty((2, most + narrow.SPARE), np.int32)
            count = group_by_label(
                moved[:count], former[:count], np.zeros(n_centers, np.int32), listed, before
            )
        count = count and narrow.settle_narrow(
            rows,
            self._centers,
            self._packed,
            self._scratch.get(),
            listed,
            before,
            count,
            is_grouped,
            labels,
            bounds,
        )
        if is_grouped:
            moved[:count], former[:count] = listed[:count], before[:count]
        return count

    def label(self, rows: Array) -> Array:
        return self._label(rows, NO_SLACK)[0]

    def label_unchecked(self, rows: Array) -> Array | None:
        labels, all_finite = self._label(rows, NO_SLACK)
        return labels if all_finite else None


def _new_scratch(width: int) -> narrow.NarrowScratch:
    return narrow.NarrowScratch(
        Panels(
            values=aligned_zeros((BATCH // LANES, width, LANES), np.float32),
            words=aligned_zeros((width // 2, LANES), np.int32),
            starts=np.empty(BATCH, np.int32),
            norms=np.empty(BATCH, np.float32),
        ),
        labels=np.empty((2, narrow.SPAN), np.int32),
        slack=np.empty((2, narrow.SPAN), np.float32),
        unsure=np.empty((2, narrow.SPAN + narrow.SPARE), np.int32),
        credit=np.full(3, narrow.SPAN),
    )
