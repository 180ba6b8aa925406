"""New coordinates for rows: along a few axes, or from their Gaussian kernel values with a few landmarks."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.metrics import SQEUCLIDEAN, WIDTH, pack_panel, raw_tile
from hpcclust.kernels.powers import exp2, rough_exp2
from hpcclust.kernels.simd import convert, load, maximum, minimum, splat, store
from hpcclust.kernels.tiles import HEIGHT, LANES, product_tile

BAND = 16  # rows that are staged together, and meet each panel while it is in the cache
LEAST_POWER = -64.0  # of 2, for a kernel value: less would be slow in float32, and adds nothing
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
    squares: Array  # [landmark, lane], and one line more
    affinities: Array  # [landmark, lane], in the projection's type
    features: Array  # [feature, lane], likewise


@inlined
def _measure(rows: Array, start: int, landmarks: Array, picks: Array, scratch: EmbeddingScratch) -> None:
    """The squared distances of LANES rows, and in the last line the least of them."""
    for lane in range(0, LANES, WIDTH):
        pack_panel(rows, start + lane, scratch.panel, 0)
        least = splat(np.inf, WIDTH)
        for first in range(0, len(picks), HEIGHT):
            tile = raw_tile(SQEUCLIDEAN, scratch.panel, 0, landmarks, picks, first)
            for place in range(HEIGHT):
                store(scratch.squares, (first + place) * LANES + lane, tile[place])
            for place in range(0, HEIGHT, 2):
                least = minimum(minimum(tile[place], tile[place + 1]), least)
        store(scratch.squares, len(picks) * LANES + lane, least)


@inlined
def _exponentiate(rate: float, relative: bool, squares: Array, affinities: Array) -> None:
    least = load(squares, affinities.size, LANES) * (1.0 if relative else 0.0)
    for at in range(0, affinities.size, LANES):
        power = maximum((least - load(squares, at, LANES)) * rate, LEAST_POWER)
        values = rough_exp2(power) if affinities.itemsize == 4 else exp2(power)
        store(affinities, at, convert(values, affinities.dtype))


@kernel
def embed_rows(
    rows: Array,
    landmarks: Array,
    projection: Array,
    picks: tuple[Array, Array],
    gamma: float,
    unit: bool,
    scratch: EmbeddingScratch,
    out: Array,
) -> None:
    """out[row, i] = the sum over landmarks of exp(-gamma x squared distance) x projection[i, landmark].

    `picks` are those of the landmarks and of the features. If `unit`, the result is scaled to length 1, and
    a row far from all landmarks keeps its direction instead of underflowing.
    """
    features = scratch.features
    for start in range(0, len(rows), LANES):
        _measure(rows, start, landmarks, picks[0], scratch)
        _exponentiate(gamma / np.log(2.0), unit, scratch.squares, scratch.affinities)
        for first in range(0, len(projection), HEIGHT):
            tile = product_tile(scratch.affinities, 0, projection, picks[1], first)
            for place in range(HEIGHT):
                store(features, (first + place) * LANES, tile[place])
        for lane in range(min(LANES, len(rows) - start)):
            square = 0.0
            for feature in range(len(projection) if unit else 0):
                square += np.float64(features[feature, lane]) ** 2
            factor = 1 / np.sqrt(square) if square else 1.0
            for feature in range(len(projection)):
                out[start + lane, feature] = features[feature, lane] * factor
