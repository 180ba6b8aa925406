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
from hpcclust.parallel.threads import thread_map
from hpcclust.partition.serial_blas import on_root_thread

SAMPLE_ROWS = 2048
CHUNK_ROWS = 256  # for one thread; a fixed number keeps the bits the same
POWER_STEPS = 3


class Axes(NamedTuple):
    origin: Array
    unit: float  # brings gaps from the origin into the range of float32
    directions: Array  # [axis, column], orthonormal

    def coordinates(self, data: Dataset) -> Dataset:
        """Collective. In float32, as multiples of `unit`."""
        n_axes, panels = len(self.directions), as_panels(self.directions, LANES)

        def project(rows: Array) -> Array:
            staged = aligned_zeros((BAND, data.n_columns), np.float32)
            found = np.empty((round_up(len(rows), BAND), len(panels) * LANES), np.float32)
            project_rows(rows, self.origin, 1 / self.unit, panels, in_order(BAND), staged, found)
            return found[: len(rows), :n_axes]

        return data.derived(lambda block: project(block.rows), n_axes, np.float32)


def leading_axes(data: Dataset, count: int, seed: int) -> Axes:
    """Collective. By subspace iteration, on rows of unit length, so that far ones cannot take all axes."""
    rows = read_only(data.take(random_rows(data, max(SAMPLE_ROWS, 4 * count), seed)))
    origin, unit = data.survey.origin, data.survey.spread

    def stage(first: int) -> tuple[Array, Array]:
        gaps = np.empty(rows[first : first + CHUNK_ROWS].shape, np.float32)
        stage_rows(rows[first : first + CHUNK_ROWS], origin, 1 / unit, gaps)
        return gaps, np.maximum(np.einsum("ij,ij->i", gaps, gaps), 1e-20)[:, None]

    def iterate() -> Array:
        chunks = thread_map(stage, range(0, len(rows), CHUNK_ROWS))

        def scattered(directions: Array) -> Array:
            parts = thread_map(lambda chunk: chunk[0].T @ (chunk[0] @ directions / chunk[1]), chunks)
            return qr(sum(parts), mode="economic", check_finite=False)[0]

        directions = generator(seed, "axes").standard_normal((data.n_columns, count), np.float32)
        for _ in range(POWER_STEPS):
            directions = scattered(directions)
        return np.ascontiguousarray(directions.T)

    return Axes(origin, unit, on_root_thread(data.team, iterate))
