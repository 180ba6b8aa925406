"""The buffers of the two screening kernels, behind one interface."""

import math
import threading
from functools import partial
from typing import Protocol

import numpy as np

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.dataset import Dataset
from hpcclust.kernels import narrow, wide
from hpcclust.kernels.integer_tiles import CHUNK, HAS_BYTE_PRODUCTS
from hpcclust.kernels.quantize import Codebook, Codes, average_nearby, fill_codebook, screen_centers
from hpcclust.kernels.screen import ABSENT
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES
from hpcclust.kernels.wide_batch import N_NUMBERS, SCORE_SLOTS, SLOTS, Batch, WideCenters
from hpcclust.parallel.threads import PerThread

WIDE_FROM = 32  # columns
SPARE_PLACES = 2 * narrow.SPARE  # after a list of doubtful rows


class Screen(Protocol):
    scale: float

    def pack(self, centers: Array, drift: Array) -> None:
        """Take new centres, which are at most `drift` from the former ones."""

    def new_bounds(self, n_rows: int) -> Array:
        """Bounds that rule nothing out."""

    def assign(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        """Renew labels and bounds for the last `pack`, and return how many rows changed label.

        These are listed with their former labels, in arrays that are SPARE_PLACES longer than `rows`.
        """


def screen_for(data: Dataset, n_centers: int) -> Screen:
    return (WideScreen if data.n_columns >= WIDE_FROM else NarrowScreen)(data, n_centers)


def _frame(data: Dataset) -> tuple[Array, Array]:
    """The origin and the power of two that bring the rows to screening units."""
    origin = np.zeros(round_up(data.n_columns, LANES), data.dtype)
    origin[: data.n_columns] = data.survey.origin
    limit = np.finfo(data.dtype).maxexp - 8
    exponent = min(max(-math.frexp(data.survey.spread)[1], -limit), limit)
    return origin, np.array([2.0**exponent], data.dtype)


class NarrowScreen:
    def __init__(self, data: Dataset, n_centers: int) -> None:
        padded, width = round_up(n_centers, HEIGHT), data.n_columns
        self._packed = narrow.NarrowCenters(
            *_frame(data),
            terms=np.zeros((padded, width), np.float32),
            norms=np.full(padded, ABSENT, np.float32),
            numbers=np.arange(padded, dtype=np.int32),
            label_mask=(1 << (padded - 1).bit_length()) - 1,
            loss=np.zeros(n_centers, np.float32),
        )
        self.scale = float(self._packed.scale[0])
        self._scratch = PerThread(
            lambda: narrow.NarrowScratch(
                strip=aligned_zeros((LANES, HALF), np.float32),
                panels=aligned_zeros((narrow.STAGES, round_up(width, HALF), LANES), np.float32),
                norms=np.empty(narrow.STAGES * LANES, np.float32),
                labels=np.empty(narrow.STAGES * LANES, np.int32),
                slack=np.empty(narrow.STAGES * LANES, np.float32),
            )
        )

    def pack(self, centers: Array, drift: Array) -> None:
        self._centers = centers
        narrow.pack_narrow(centers, drift, self._packed)

    def new_bounds(self, n_rows: int) -> Array:
        return np.zeros(n_rows, np.float32)

    def assign(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        packed, scratch = self._packed, self._scratch.get()
        count = narrow.loosen_narrow(labels, bounds, packed.loss, moved)
        return count and narrow.settle_narrow(
            rows, self._centers, packed, scratch, moved, count, labels, bounds, former
        )


class WideScreen:
    """Screens in bytes, and for the rest of a pass in int16 where those prove too coarse."""

    def __init__(self, data: Dataset, n_centers: int) -> None:
        # The bounds of a row take at most half the memory of the row.
        most_groups = data.n_columns * data.dtype.itemsize // 8
        group_shift = (max(-(-n_centers // most_groups), LANES) - 1).bit_length()
        self._group_starts = np.arange(0, n_centers, 1 << group_shift)
        self._packed = WideCenters(
            *_frame(data),
            seat_of=np.empty(n_centers, np.int32),
            center_in=np.empty(n_centers, np.int32),
            points=aligned_zeros((n_centers, round_up(data.n_columns, LANES)), np.float32),
            blur=np.empty(n_centers, np.float32),
            drift=np.empty(n_centers, np.float32),
            group_drift=np.empty(len(self._group_starts), np.float32),
            group_shift=group_shift,
        )
        self.scale = float(self._packed.scale[0])
        self._anchor, self._radius = (
            data.survey.origin[None],
            4 * data.survey.spread * math.sqrt(data.n_columns),
        )
        self._n_packs, self._most_meetings = 0, data.n_local * len(self._group_starts)
        self._fine = _Precision(self._packed, in_bytes=False)
        self._coarse = _Precision(self._packed, in_bytes=True)

    def pack(self, centers: Array, drift: Array) -> None:
        packed, middle = self._packed, np.empty(centers.shape[1])
        self._centers, self._precision = centers, self._coarse if HAS_BYTE_PRODUCTS else self._fine
        # The error of a score grows with the centre's distance from the origin.
        average_nearby(centers, self._anchor, self._radius, middle)
        packed.origin[: len(middle)] = middle
        reseat = self._is_time_to_seat()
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
        return self._fine.meetings() + self._coarse.meetings() > 1.8 * self._most_meetings

    def new_bounds(self, n_rows: int) -> Array:
        return np.zeros((-(-n_rows // SLOTS), len(self._group_starts) + 1, SLOTS), np.float32)

    def assign(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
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

    def meetings(self) -> int:
        return sum(int(batch.meetings[0]) for batch in self._batches)

    def buffers(self) -> tuple[Codebook, Batch]:
        batch = self._batches.get()
        with self._lock:
            if self._book is None:
                self._book = self._new_codebook()
                fill_codebook(self._packed.points, self._book, batch.codes)
        return self._book, batch

    def _new_codebook(self) -> Codebook:
        n_chunks = -(-self._packed.points.shape[1] // CHUNK)
        # Rounding can lengthen half a chunk by 3, and the product of two lengths must fit the tile's sums.
        longest = min(32000, math.sqrt(2**30 / n_chunks) - 4)
        of_rows, of_centers = ((127, 234), (64, 135)) if self._in_bytes else ((32000, longest),) * 2
        return Codebook(
            self._in_bytes,
            row_limits=np.array(of_rows, np.float32) ** -2,
            center_limits=np.array(of_centers, np.float32) ** -2,
            words=aligned_zeros((self._n_panels, self._n_words, LANES), np.int32),
            offsets=aligned_zeros((self._n_panels, n_chunks, 2, LANES), np.int32),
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
        meetings=np.zeros(1, np.int64),
    )
