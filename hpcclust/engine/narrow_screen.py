"""The buffers of the narrow screening kernel."""

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.survey import Middle
from hpcclust.engine.screen import Screen
from hpcclust.kernels import narrow
from hpcclust.kernels.narrow import BATCH
from hpcclust.kernels.narrow_tiles import QUAD
from hpcclust.kernels.screen import ABSENT
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES
from hpcclust.parallel.threads import PerThread

ALL_ROWS = np.empty(0, np.int32)
NO_SLACK = np.empty(0, np.float32)


class NarrowScreen(Screen):
    spare_places = narrow.SPARE

    def __init__(self, middle: Middle, dtype: np.dtype, n_centers: int) -> None:
        super().__init__(middle, dtype)
        padded, width = round_up(n_centers, HEIGHT), len(middle.origin)
        self._packed = narrow.NarrowCenters(
            origin=middle.origin.astype(dtype),
            scale=self.scale,
            frame=np.zeros((round_up(width, QUAD) // QUAD, 2, HALF), dtype),
            terms=np.zeros((padded // HEIGHT, 1 + width, HEIGHT), np.float32),
            numbers=np.arange(padded, dtype=np.int32),
            label_mask=(1 << (padded - 1).bit_length()) - 1,
            loss=np.zeros(max(n_centers, HALF), np.float32),
        )
        self._packed.terms[-1, 0] = ABSENT
        self._scratch = PerThread(
            lambda: narrow.NarrowScratch(
                panels=aligned_zeros((BATCH // LANES, round_up(width, QUAD), LANES), np.float32),
                starts=np.empty(BATCH, np.int32),
                norms=np.empty(BATCH, np.float32),
                labels=np.empty(narrow.SPAN, np.int32),
                slack=np.empty(narrow.SPAN, np.float32),
            )
        )

    def pack(self, centers: Array, drift: Array) -> None:
        self._centers = centers
        narrow.pack_narrow(centers, drift, self._packed)

    def _label(self, rows: Array, slack: Array) -> tuple[Array, bool]:
        labels = np.empty(round_up(len(rows), BATCH), np.int32)
        all_finite = narrow.label_narrow(
            rows, self._centers, self._packed, self._scratch.get(), ALL_ROWS, len(rows), labels, slack
        )
        return labels[: len(rows)], all_finite

    def start(self, rows: Array) -> tuple[Array, Array]:
        slack = np.empty(round_up(len(rows), BATCH), np.float32)
        return self._label(rows, slack)[0], slack

    def renew(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        count = narrow.loosen_narrow(labels, bounds, self._packed.loss, moved, former)
        return count and narrow.settle_narrow(
            rows, self._centers, self._packed, self._scratch.get(), moved, former, count, labels, bounds
        )

    def label(self, rows: Array) -> Array:
        return self._label(rows, NO_SLACK)[0]

    def label_unchecked(self, rows: Array) -> Array | None:
        labels, all_finite = self._label(rows, NO_SLACK)
        return labels if all_finite else None
