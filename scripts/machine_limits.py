"""The most that this machine's cores can read and multiply, all working at once."""

import numba
import numpy as np
from timing import timed

import hpcclust as hc
from hpcclust.arrays import aligned_zeros
from hpcclust.kernels.integer_tiles import integer_tile
from hpcclust.kernels.simd import store
from hpcclust.kernels.tiles import HEIGHT, LANES, product_tile
from hpcclust.parallel.threads import thread_map

WORDS = 256  # of a tile's rows; everything stays in the L1 cache
TILES = 100_000


@numba.njit(nogil=True)
def _float_tiles(panel, rows, picks, out):
    for _ in range(TILES):
        tile = product_tile(panel, 0, rows, picks, 0)
        for place in range(HEIGHT):
            store(out, place * LANES, tile[place])


@numba.njit(nogil=True)
def _byte_tiles(panel, rows, picks, out):
    for _ in range(TILES):
        tile = integer_tile(True, panel, panel, 0, rows, picks, 0, (np.intp(out.ctypes.data), np.intp(0)))
        for place in range(HEIGHT):
            store(out, place * LANES, tile[place])


def products_a_second(in_bytes: bool) -> float:
    tiles, dtype, per_word = (_byte_tiles, np.int32, 4) if in_bytes else (_float_tiles, np.float32, 1)

    def multiply(_: int) -> None:
        shapes = (1, WORDS, LANES), (HEIGHT, WORDS), (HEIGHT, LANES)
        panel, rows, out = (aligned_zeros(shape, dtype) for shape in shapes)
        tiles(panel, rows, np.arange(HEIGHT, dtype=np.int32), out)

    seconds = timed(lambda: thread_map(multiply, range(hc.thread_count())), 10)[0]
    return hc.thread_count() * TILES * HEIGHT * LANES * WORDS * per_word / seconds


def reading_seconds(rows: np.ndarray) -> float:
    parts = np.array_split(rows, hc.thread_count())
    return timed(lambda: thread_map(np.max, parts), 10)[0]
