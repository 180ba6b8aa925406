"""The buffers of the wide screening kernel."""

import math
import threading
from functools import partial

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.survey import Middle
from hpcclust.engine.screen import Screen
from hpcclust.kernels import wide
from hpcclust.kernels.integer_tiles import CHUNK, HAS_BYTE_PRODUCTS, code_limits
from hpcclust.kernels.quantize import Codebook, Codes, average_nearby, fill_codebook, screen_centers
from hpcclust.kernels.screen import ABSENT
from hpcclust.kernels.tiles import HALF, LANES
from hpcclust.kernels.wide_batch import N_KEPT, N_NUMBERS, SCORE_SLOTS, SLOTS, Batch, WideCenters
from hpcclust.parallel.threads import PerThread


class WideScreen(Screen):
    """Screens in bytes, and for the rest of a pass in int16 where those prove too coarse."""

    spare_places = 1

    def __init__(self, middle: Middle, dtype: np.dtype, n_centers: int) -> None:
        super().__init__(middle, dtype)
        width = len(middle.origin)
        # The bounds of a row take at most half the memory of the row.
        most_groups = max(1, width * dtype.itemsize // 8)
        group_shift = (max(-(-n_centers // most_groups), LANES) - 1).bit_length()
        self._group_starts = np.arange(0, n_centers, 1 << group_shift)
        self._packed = WideCenters(
            origin=np.zeros(round_up(width, LANES), dtype),
            scale=np.array([self.scale], dtype),
            origin_moved=np.ones(1, bool),
            seat_of=np.empty(n_centers, np.int32),
            center_in=np.empty(n_centers, np.int32),
            points=aligned_zeros((n_centers, round_up(width, LANES)), np.float32),
            blur=np.empty(n_centers, np.float32),
            drift=np.empty(n_centers, np.float32),
            group_drift=np.empty(len(self._group_starts), np.float32),
            group_shift=group_shift,
        )
        self._anchor, self._radius = middle.origin[None], 4 * middle.spread * math.sqrt(width)
        self._n_packs = 0
        self._fine = _Precision(self._packed, in_bytes=False)
        self._coarse = _Precision(self._packed, in_bytes=True)

    def pack(self, centers: Array, drift: Array) -> None:
        packed, middle = self._packed, np.empty(centers.shape[1])
        self._centers, self._precision = centers, self._coarse if HAS_BYTE_PRODUCTS else self._fine
        reseat = self._is_time_to_seat()
        # The error of a score grows with the centre's distance from the origin. But rows are gauged anew
        # whenever the origin moves.
        shift, scatter = average_nearby(centers, self._anchor, self._radius, packed.origin, middle)
        packed.origin_moved[0] = reseat or shift > scatter / 16
        if packed.origin_moved[0]:
            packed.origin[: len(middle)] = middle
        if reseat:
            # Outer centres have small clusters and drift most. Seated together, they spoil few groups.
            packed.center_in[:] = np.argsort(np.square(centers - middle).sum(axis=1))
            packed.seat_of[packed.center_in] = np.arange(len(centers))
        screen_centers(centers, packed.center_in, packed.origin, self.scale, packed.points, packed.blur)
        packed.drift[:] = np.inf if reseat else drift[packed.center_in]
        np.maximum.reduceat(packed.drift, self._group_starts, out=packed.group_drift)
        self._n_packs += 1
        self._fine.outdate()
        self._coarse.outdate()

    def _is_time_to_seat(self) -> bool:
        """At the start, and again once rows have become means, if the bounds are of little use so far."""
        if self._n_packs != 2:
            return self._n_packs == 0
        meetings, n_rows = self._fine.tally() + self._coarse.tally()
        return meetings > 0.9 * n_rows * len(self._group_starts)

    def start(self, rows: Array) -> tuple[Array, Array]:
        labels, (moved, former) = np.zeros(len(rows), np.int32), np.empty((2, len(rows) + 1), np.int32)
        bounds = aligned_zeros((-(-len(rows) // SLOTS), len(self._group_starts) + N_KEPT, SLOTS), np.float32)
        bounds.fill(0)  # a fresh page that is read before it is written faults twice
        self.renew(rows, labels, bounds, moved, former)
        return labels, bounds

    def renew(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        n_moved = done = 0
        while True:
            arrays = *self._precision.buffers(), labels, bounds, moved[n_moved:], former[n_moved:]
            more, done = wide.assign_wide(rows, done, self._centers, self._packed, *arrays)
            n_moved += more
            if done == len(rows):
                return n_moved
            self._precision = self._fine


class _Precision:
    """The wide kernel's buffers for one size of code, filled when a thread first needs them."""

    def __init__(self, packed: WideCenters, in_bytes: bool) -> None:
        self._packed, self._in_bytes = packed, in_bytes
        self._n_panels = (len(packed.group_drift) << packed.group_shift) // LANES
        self._n_words = packed.points.shape[1] // (4 if in_bytes else 2)
        self._lock = threading.Lock()
        self._batches = PerThread(partial(_new_batch, packed, self._n_panels, self._n_words))
        self._book: Codebook | None = None

    def outdate(self) -> None:
        self._book = None

    def tally(self) -> Array:
        """The meetings and the rows so far."""
        return sum((batch.tally[:2] for batch in self._batches), np.zeros(2))

    def buffers(self) -> tuple[Codebook, Batch]:
        batch = self._batches.get()
        with self._lock:
            if self._book is None:
                self._book = self._new_codebook()
                fill_codebook(self._packed.points, self._book, batch.codes)
        return self._book, batch

    def _new_codebook(self) -> Codebook:
        width = self._packed.points.shape[1]
        of_rows, of_centers = code_limits(self._in_bytes, width)
        return Codebook(
            self._in_bytes,
            row_limits=np.array(of_rows, np.float32) ** -2,
            center_limits=np.array(of_centers, np.float32) ** -2,
            words=aligned_zeros((self._n_panels, self._n_words, LANES), np.int32),
            offsets=aligned_zeros((self._n_panels, -(-width // CHUNK), LANES), np.int32),
            steps=np.zeros(self._n_panels * LANES, np.float32),
            norms=np.full(self._n_panels * LANES, ABSENT, np.float32),
            worst=np.zeros(2, np.float32),
        )


def _new_batch(packed: WideCenters, n_panels: int, n_words: int) -> Batch:
    words = aligned_zeros((SLOTS, n_words), np.int32)
    return Batch(
        values=aligned_zeros((SLOTS, packed.points.shape[1]), np.float32),
        codes=Codes(words.view(np.int8), words.view(np.int16), words),
        numbers=aligned_zeros((N_NUMBERS,), np.float32),
        labels=np.zeros(SLOTS, np.int32),
        rivals=np.zeros(SLOTS, np.int32),
        listed=np.zeros(SLOTS + HALF, np.int32),
        queue=np.zeros(SLOTS + HALF, np.int32),
        scores=aligned_zeros((n_panels, SCORE_SLOTS, LANES), np.float32),
        least=aligned_zeros((len(packed.group_drift), SLOTS), np.float32),
        tally=np.zeros(3, np.int64),
    )
