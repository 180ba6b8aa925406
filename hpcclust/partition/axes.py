"""The leading principal axes of wide rows, from a sample, and the rows' coordinates along them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from hpcclust.arrays import Array, aligned_zeros, round_up
from hpcclust.data.block import read_only
from hpcclust.data.dataset import Dataset
from hpcclust.data.queries import random_rows
from hpcclust.engine.metrics import as_panels, in_order
from hpcclust.kernels.embedding import BAND, project_rows, stage_rows
from hpcclust.kernels.tiles import LANES
from hpcclust.parallel.streams import generator
from hpcclust.partition.serial_blas import on_root_thread

SAMPLE_ROWS = 2048
POWER_STEPS = 2


class Axes(NamedTuple):
    origin: Array
    unit: float  # brings gaps from the origin into the range of float32
    directions: Array  # [axis, column], orthonormal

    def coordinates(self, data: Dataset) -> Dataset:
        """Collective."""
        n_axes, panels = len(self.directions), as_panels(self.directions, LANES)

        def project(rows: Array) -> Array:
            staged = aligned_zeros((BAND, data.n_columns), np.float32)
            found = np.empty((round_up(len(rows), BAND), len(panels) * LANES), np.float32)
            project_rows(rows, self.origin, 1 / self.unit, panels, in_order(BAND), staged, found)
            return found[: len(rows), :n_axes] * np.float64(self.unit)

        return data.derived(lambda block: project(block.rows), n_axes)


def leading_axes(data: Dataset, count: int, seed: int) -> Axes:
    """Collective. By subspace iteration, on rows of unit length, so that far ones cannot take all axes."""
    rows = read_only(data.take(random_rows(data, max(SAMPLE_ROWS, 4 * count), seed)))
    origin, unit = data.survey.origin, data.survey.spread

    def iterate() -> Array:
        gaps = np.empty(rows.shape, np.float32)
        stage_rows(rows, origin, 1 / unit, gaps)
        weights = 1 / np.maximum(np.einsum("ij,ij->i", gaps, gaps), 1e-20)[:, None]
        loadings = generator(seed, "axes").standard_normal((len(rows), count), np.float32) * np.sqrt(weights)
        for _ in range(POWER_STEPS):
            loadings = gaps @ _orthonormal(gaps.T @ loadings) * weights
        return np.ascontiguousarray(_orthonormal(gaps.T @ loadings).T)

    return Axes(origin, unit, on_root_thread(data.team, iterate))


def _orthonormal(columns: Array) -> Array:
    return qr(columns, mode="economic", check_finite=False)[0]
