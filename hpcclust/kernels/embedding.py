"""New coordinates for rows: along a few axes, or from their Gaussian kernel values with a few landmarks."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH, pack_panel, raw_tile
from hpcclust.kernels.powers import exp2
from hpcclust.kernels.simd import fma, load, minimum, splat, store
from hpcclust.kernels.tiles import HEIGHT, LANES, product_tile

BAND = 16  # rows that are staged together, and meet each panel while it is in the cache
FARTHEST = 1e15  # keeps float32 sums of squares finite


@kernel
def stage_rows(rows: Array, origin: Array, scale: float, staged: Array) -> None:
    """staged = (rows - origin) x scale, in float32."""
    for row in range(len(rows)):
        for column in range(rows.shape[1]):
            staged[row, column] = min(max((rows[row, column] - origin[column]) * scale, -FARTHEST), FARTHEST)


@kernel
def project_rows(
    rows: Array, origin: Array, scale: float, panels: Array, picks: Array, staged: Array, out: Array
) -> None:
    """out[row, axis] = the staged row times an axis in panels[panel, column, lane], for whole bands."""
    for start in range(0, len(rows), BAND):
        stage_rows(rows[start : start + BAND], origin, scale, staged)
        for panel in range(len(panels)):
            for first in range(0, BAND, HEIGHT):
                tile = product_tile(panels[panel], 0, staged, picks, first)
                for place in range(HEIGHT):
                    store(out, (start + first + place) * out.shape[1] + panel * LANES, tile[place])


class EmbeddingScratch(NamedTuple):
    panel: Array
    affinities: Array  # [landmark, lane]
    features: Array  # [lane]


@kernel
def embed_rows(
    rows: Array,
    landmarks: Array,
    picks: Array,
    projection: Array,
    gamma: float,
    relative: bool,
    scratch: EmbeddingScratch,
    out: Array,
) -> None:
    """out[row, i] = the sum over landmarks of exp(-gamma x squared distance) x projection[i, landmark].

    `projection` is padded with zeros like `picks`. If `relative`, a row's kernel values are divided by
    their largest, so that a row far from all landmarks keeps its direction instead of underflowing.
    """
    panel, affinities, features = scratch
    rate = gamma / np.log(2.0)
    for start in range(0, len(rows), WIDTH):
        pack_panel(rows, start, panel, 0)
        least = splat(np.inf if relative else 0.0, WIDTH)
        for first in range(0, len(picks), HEIGHT):
            tile = raw_tile(SQEUCLIDEAN, panel, 0, landmarks, picks, first)
            for place in range(HEIGHT):
                store(affinities, (first + place) * WIDTH, tile[place])
                least = minimum(tile[place], least)
        for at in range(0, len(picks) * WIDTH, WIDTH):
            store(affinities, at, exp2((least - load(affinities, at, WIDTH)) * rate))
        for feature in range(len(projection)):
            even = odd = splat(0.0, WIDTH)
            for landmark in range(0, len(picks), 2):
                at = np.uint64(landmark)
                even = fma(load(affinities, landmark * WIDTH, WIDTH), projection[feature, at], even)
                odd = fma(
                    load(affinities, (landmark + 1) * WIDTH, WIDTH),
                    projection[feature, at + np.uint64(1)],
                    odd,
                )
            store(features, 0, even + odd)
            for lane in range(min(WIDTH, len(rows) - start)):
                out[start + lane, feature] = features[lane]
