"""A checksum of a Dataset's values that does not depend on ranks, blocks or file names."""

import functools
from collections.abc import Iterable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.kernels.digest import digest_rows
from hpcclust.parallel.streams import row_uniforms
from hpcclust.parallel.team import Team


@functools.lru_cache(maxsize=2)
def _keys(n_words: int) -> Array:
    return (row_uniforms(n_words, 0, n_words) * 2.0**32).astype(np.uint32) | np.uint32(1)


def digest_block(block: Block) -> int:
    def of(values: Array, first: int) -> int:
        words = values.reshape(len(block), -1).view(np.uint32)
        return int(digest_rows(words, _keys(words.shape[1]), first))

    return of(block.rows, block.start) + (of(block.weights, block.start + 2**62) if block.weights.size else 0)


def combine_digests(digests: Iterable[int], team: Team) -> str:
    """Collective."""
    return f"{int(team.allreduce(np.array([sum(digests) % 2**64], np.uint64))[0]):016x}"
