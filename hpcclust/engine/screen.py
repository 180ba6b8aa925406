"""What the nearest-centre engine asks of a screening kernel."""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.survey import Middle


class Screen:
    """Works on (value - origin) * scale, where the scale is a power of two."""

    spare_places = 0  # that `renew` needs after its lists

    def __init__(self, middle: Middle, dtype: np.dtype) -> None:
        limit = np.finfo(dtype).maxexp - 8
        self.scale = 2.0 ** min(max(-math.frexp(middle.spread)[1], -limit), limit)

    def pack(self, centers: Array, drift: Array) -> None:
        """Take new centres, which are at most `drift` from the former ones."""
        raise NotImplementedError

    def start(self, rows: Array) -> tuple[Array, Array]:
        """Labels and bounds, from nothing."""
        raise NotImplementedError

    def renew(self, rows: Array, labels: Array, bounds: Array, moved: Array, former: Array) -> int:
        """Bring labels and bounds from the `pack` before the last to the last.

        Returns how many rows changed label, and lists them with their former labels.
        """
        raise NotImplementedError

    def label(self, rows: Array) -> Array:
        """Labels alone."""
        return self.start(rows)[0]

    def label_unchecked(self, rows: Array) -> Array | None:
        """The labels of rows that may hold NaN or infinity, or None if they have to be checked first."""
        return None
