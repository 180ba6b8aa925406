"""A checksum of rows that runs at the speed of memory."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.draws import mix
from hpcclust.kernels.jit import kernel


@kernel
def digest_rows(words: Array, keys: Array, first_row: int) -> np.uint64:
    """The sum, modulo 2^64, of a hash of each row's 32-bit words and its number in the whole input."""
    total = np.uint64(0)
    for row in range(words.shape[0]):
        combined = np.uint64(0)
        for column in range(words.shape[1]):
            combined += np.uint64(words[row, column]) * np.uint64(keys[column])
        total += mix(combined, first_row + row)
    return total
