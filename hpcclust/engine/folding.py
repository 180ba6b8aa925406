"""Many columns folded into few, for choices that need distances only roughly."""

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.block import read_only
from hpcclust.kernels.folding import FOLDED_WIDTH, fold_rows
from hpcclust.parallel.streams import row_uniforms, stream_key
from hpcclust.parallel.threads import thread_map

TASK_VALUES = 1 << 20


def folded(rows: Array, origin: Array, seed: int) -> Array:
    """Float64 rows whose distances are mostly within a tenth of the true ones; `rows` if it is narrow."""
    width = rows.shape[1]
    if width <= 2 * FOLDED_WIDTH:
        return rows
    padded_origin, factors = np.zeros((2, round_up(width, FOLDED_WIDTH)))
    # With signs alone, different rows of zeros and ones would often fold into the same.
    draws = row_uniforms(stream_key(seed, "folding"), 0, width) - 0.5
    padded_origin[:width], factors[:width] = origin, draws + np.copysign(0.75, draws)
    result, step = np.empty((len(rows), FOLDED_WIDTH)), TASK_VALUES // width + 1

    def fold(start: int) -> None:
        fold_rows(read_only(rows[start : start + step]), padded_origin, factors, result[start : start + step])

    thread_map(fold, range(0, len(rows), step))
    return result
