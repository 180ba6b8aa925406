"""Collective questions about a Dataset whose answers do not grow with its rows."""

from collections.abc import Callable

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block, read_only
from hpcclust.data.dataset import Dataset
from hpcclust.errors import InputError
from hpcclust.kernels.survey import hash_rows
from hpcclust.parallel.streams import generator, row_uniforms, stream_key


def top_rows(data: Dataset, count: int, score: Callable[[Block], Array]) -> Array:
    """The numbers of the `count` rows that score highest, best first, the lowest number on a tie."""

    def best_of(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
        scores = np.concatenate([np.empty(0), *(part[0] for part in parts)])
        indices = np.concatenate([np.empty(0, np.int64), *(part[1] for part in parts)])
        if len(scores) > count:
            contenders = scores >= np.partition(scores, -count)[-count]
            scores, indices = scores[contenders], indices[contenders]
        order = np.lexsort((indices, -scores))[:count]
        return scores[order], indices[order]

    mine = best_of(data.map(lambda block: best_of([(score(block), np.arange(block.start, block.stop))])))
    return data.team.combine(mine, best_of)[1]


def top_distinct_rows(data: Dataset, count: int, score: Callable[[Block], Array]) -> Array:
    """The values of the rows that `top_rows` finds, passing over copies of a better one."""
    rows = data.take(top_rows(data, count, score))
    if len(np.unique(_hashes(rows))) == count:
        return rows

    def best_of(parts: list[tuple[Array, ...]]) -> tuple[Array, ...]:
        nothing = np.empty(0), np.empty(0, np.int64), np.empty(0, np.uint64)
        scores, indices, hashes = (np.concatenate(field) for field in zip(nothing, *parts, strict=True))
        order = np.lexsort((indices, -scores))
        kept = order[np.sort(np.unique(hashes[order], return_index=True)[1])[:count]]
        return scores[kept], indices[kept], hashes[kept]

    def of_block(block: Block) -> tuple[Array, ...]:
        return best_of([(score(block), np.arange(block.start, block.stop), _hashes(block.rows))])

    return data.take(best_of(data.team.allgather(best_of(data.map(of_block))))[1])


def _hashes(rows: Array) -> Array:
    hashes = np.empty(len(rows), dtype=np.uint64)
    hash_rows(read_only(rows), hashes)
    return hashes


def random_rows(data: Dataset, count: int, seed: int) -> Array:
    """The numbers of up to `count` different rows, drawn with odds in proportion to their weights."""
    if not data.is_weighted:
        return generator(seed, "rows").choice(data.n_rows, min(count, data.n_rows), replace=False)
    key = stream_key(seed, "rows")
    return top_rows(
        data, count, lambda block: block.weights / -np.log(row_uniforms(key, block.start, len(block)))
    )


def count_distinct(data: Dataset, enough: int) -> int:
    """The number of distinct rows of positive weight, or `enough` if there are at least so many."""
    found: set[int] = set()

    def look(block: Block) -> None:
        # A few rows nearly always settle it, so the slices start small.
        start, size = 0, 2 * enough
        while start < len(block) and len(found) < enough:
            hashes = _hashes(block.rows[start : start + size])
            if data.is_weighted:
                hashes = hashes[block.weights[start : start + size] > 0]
            found.update(np.unique(hashes)[:enough].tolist())
            start, size = start + size, 8 * size

    data.map(look, cost=0)
    if data.team.any(len(found) >= enough):
        return enough
    return min(enough, len(set().union(*data.team.allgather(found))))


def require_distinct(data: Dataset, n_clusters: int) -> None:
    if n_clusters > data.n_rows:
        raise InputError(
            f"{n_clusters} clusters need as many rows, but there are only n_samples={data.n_rows}"
        )
    if (distinct := count_distinct(data, n_clusters)) < n_clusters:
        counted = " of positive weight" if data.is_weighted else ""
        raise InputError(
            f"{n_clusters} clusters were asked for, but there are only {distinct} distinct rows{counted}"
        )
