"""The buffers of the two screening kernels, behind one interface."""

import math
from typing import Any, Protocol

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.kernels.narrow import BATCH, NarrowCenters, NarrowScratch, assign_narrow, pack_narrow
from hpcclust.kernels.screen import ABSENT
from hpcclust.kernels.tiles import HALF, HEIGHT, LANES
from hpcclust.kernels.wide import WideCenters, WideScratch, assign_wide, pack_wide

WIDE_FROM = 32  # columns
SLOTS = 192  # rows in a batch of the wide kernel, which should stay in the L2 cache


class Screen(Protocol):
    scale: float
    drift: Array  # set by the caller before `pack`
    packed: Any
    assign: Any

    def pack(self, centers: Array) -> None: ...

    def new_scratch(self) -> Any: ...

    def new_bounds(self, n_rows: int) -> Array: ...

    def forget(self, bounds: Array) -> None:
        """Put every row in doubt."""


def screen_for(data: Dataset, centers: Array) -> Screen:
    return (WideScreen if data.n_columns >= WIDE_FROM else NarrowScreen)(data, centers)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, dtype=np.uint8)
    skip = -raw.__array_interface__["data"][0] % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


def _frame(data: Dataset) -> tuple[Array, Array]:
    """The origin and the power of two that bring the rows to screening units."""
    origin = np.zeros(round_up(data.n_columns, LANES), data.dtype)
    origin[: data.n_columns] = data.survey.origin
    limit = np.finfo(data.dtype).maxexp - 8
    exponent = min(max(-math.frexp(data.survey.spread)[1], -limit), limit)
    return origin, np.array([2.0**exponent], data.dtype)


class NarrowScreen:
    assign = staticmethod(assign_narrow)

    def __init__(self, data: Dataset, centers: Array) -> None:
        n_centers, self._width = centers.shape
        padded = round_up(n_centers, HEIGHT)
        self.drift = np.zeros(n_centers, np.float32)
        self.packed = NarrowCenters(
            *_frame(data),
            terms=np.zeros((padded, self._width + 1), np.float32),
            numbers=np.arange(padded, dtype=np.int32),
            loss=np.zeros(n_centers, np.float32),
        )
        self.scale = float(self.packed.scale[0])

    def pack(self, centers: Array) -> None:
        pack_narrow(centers, self.drift, self.packed)

    def new_scratch(self) -> NarrowScratch:
        return NarrowScratch(
            strip=aligned_zeros((LANES, HALF), np.float32),
            panel=aligned_zeros((self._width + HALF, LANES), np.float32),
            labels=np.empty(BATCH, np.int32),
            slack=np.empty(BATCH, np.float32),
        )

    def new_bounds(self, n_rows: int) -> Array:
        return np.zeros(n_rows, np.float32)

    def forget(self, bounds: Array) -> None:
        bounds.fill(0)


class WideScreen:
    assign = staticmethod(assign_wide)

    def __init__(self, data: Dataset, centers: Array) -> None:
        n_centers, width = centers.shape
        # The bounds of a row take at most half the memory of the row.
        most_groups = width * data.dtype.itemsize // 8 // HALF * HALF
        group_seats = round_up(-(-n_centers // most_groups), LANES)
        n_groups = -(-n_centers // group_seats)
        n_seats = n_groups * group_seats
        self._width = round_up(width, LANES)
        center_in = _seating(centers).astype(np.int32)
        halves = aligned_zeros((n_seats // LANES, self._width // 2, LANES, 2), np.int16)
        self.drift = np.zeros(n_centers, np.float32)
        self.packed = WideCenters(
            *_frame(data),
            seat_of=np.argsort(center_in).astype(np.int32),
            center_in=center_in,
            halves=halves,
            words=halves.reshape(-1).view(np.int32),
            lengths=np.zeros(n_seats, np.float32),
            norms=np.full(n_seats, ABSENT, np.float32),
            drift=self.drift,
            group_drift=np.zeros(round_up(n_groups, HALF), np.float32),
            group_seats=group_seats,
            n_groups=n_groups,
        )
        self.scale = float(self.packed.scale[0])

    def pack(self, centers: Array) -> None:
        pack_wide(centers, self.packed)

    def new_scratch(self) -> WideScratch:
        packed = self.packed
        halves = aligned_zeros((SLOTS, self._width), np.int16)
        return WideScratch(
            rows=np.empty(SLOTS, np.int64),
            values=aligned_zeros((self._width,), np.float32),
            halves=halves,
            words=halves.view(np.int32),
            lengths=np.empty(SLOTS, np.float32),
            norms=np.empty(SLOTS, np.float32),
            queues=np.empty((packed.n_groups, SLOTS + HEIGHT), np.int32),
            queued=np.zeros(packed.n_groups, np.int64),
            # The spare slot keeps a row's scores for different panels out of one cache set.
            scores=aligned_zeros((len(packed.halves), SLOTS + 1, LANES), np.float32),
            least=aligned_zeros((SLOTS, len(packed.group_drift)), np.float32),
        )

    def new_bounds(self, n_rows: int) -> Array:
        return np.empty((n_rows, len(self.packed.group_drift) + 1), np.float32)

    def forget(self, bounds: Array) -> None:
        bounds[:, : self.packed.n_groups] = 0


def _seating(centers: Array) -> Array:
    """An order of the centres in which those that share a panel are near each other."""
    return np.arange(len(centers))
