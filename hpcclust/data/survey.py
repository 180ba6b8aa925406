"""One checking pass over a Dataset, and what it finds out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.digest import combine_digests, digest_block
from hpcclust.data.spill import pieces
from hpcclust.errors import InputError
from hpcclust.kernels.survey import magnitude_range
from hpcclust.parallel.sums import BitRange

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset

# Within these limits, weighted sums of squares stay inside float64.
LARGEST_VALUE = 1e120
SMALLEST_SCALE = 1e-120
WEIGHT_LIMIT = 1e40
N_PROBES = 31


class Middle(NamedTuple):
    origin: Array  # a typical row, which outliers do not move
    spread: float  # a typical distance from it in one column; positive


def probe_numbers(n_rows: int) -> Array:
    """A few evenly spaced rows."""
    return np.arange(n_rows, 2 * N_PROBES * n_rows, 2 * n_rows) // (2 * N_PROBES)


def middle_of(probes: Array, otherwise: float) -> Middle:
    """The spread is `otherwise` if all probes are equal."""
    probes = probes.astype(np.float64)
    origin = np.sort(probes, axis=0)[len(probes) // 2]
    deviations = np.sort(np.abs(probes - origin).max(axis=1))
    return Middle(origin, float(deviations[len(probes) // 2] or deviations[-1] or otherwise or 1.0))


class Survey(NamedTuple):
    origin: Array  # these two as in Middle
    spread: float
    value_bits: BitRange
    weight_bits: BitRange
    digest: str | None  # of streamed data, for which another pass would be dear


def survey(data: Dataset) -> Survey:
    is_file = data.source is not None
    with data.team.together():
        found = data.map(
            lambda block: (checked_ranges(block, is_file), data.is_streamed and digest_block(block)),
            cost=data.n_columns,
        )
    digest = combine_digests((part for _, part in found), data.team) if data.is_streamed else None
    ranges = np.array([(np.inf, 0, np.inf, 0), *(part for part, _ in found)])
    signs = np.array([-1, 1, -1, 1])
    least, greatest, lightest, heaviest = data.team.allreduce((ranges * signs).max(axis=0), "max") * signs
    if 0 < greatest < SMALLEST_SCALE:
        raise InputError(f"no value is larger than {greatest:g}, too small to square: rescale the data")
    weight_bits = BitRange(0, 1)
    if data.is_weighted:
        if heaviest == 0:
            raise InputError("all sample weights are zero")
        if heaviest < 1 / WEIGHT_LIMIT:
            raise InputError(f"no sample weight is larger than {heaviest:g}: rescale the weights")
        weight_bits = BitRange.of(lightest, heaviest, np.dtype(np.float64))

    middle = middle_of(data.take(probe_numbers(data.n_rows)), greatest)
    return Survey(*middle, BitRange.of(least, greatest, data.dtype), weight_bits, digest)


def checked_ranges(block: Block, is_file: bool) -> tuple[float, ...]:
    least, greatest = magnitude_range(block.rows)
    if greatest > LARGEST_VALUE:
        row, column = np.argwhere(~(np.abs(block.rows, dtype=np.float64) <= LARGEST_VALUE))[0]
        value = block.rows[row, column]
        place = f"row {block.start + row}, column {column} (counting from 0)"
        if np.isfinite(value):
            raise InputError(f"{place} is {value:g}; the largest magnitude allowed is {LARGEST_VALUE:g}")
        kind = "NaN" if np.isnan(value) else "infinity"
        advice = "; --missing drop or --missing mean deals with such values" if is_file else ""
        raise InputError(f"{place} is {kind}{advice}")
    if not block.weights.size:
        return least, greatest, np.inf, 0
    return least, greatest, block.weights.min(where=block.weights > 0, initial=np.inf), block.weights.max()


def check_weights(weights: Any, first_row: int, n_rows: int) -> Array:
    """One float64 weight for each of this rank's rows."""
    if weights is None and n_rows:
        raise InputError("sample_weight was given on some ranks but not on others")
    values = np.asarray(() if weights is None else weights, dtype=np.float64)
    if values.ndim == 0:
        values = np.full(n_rows, values)
    if values.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {values.shape}, but this process has {n_rows} rows")
    for first, piece in pieces(values):
        if (unusable := ~((piece >= 0) & (piece <= WEIGHT_LIMIT))).any():
            row = first + int(unusable.argmax())
            raise InputError(
                f"the weight of row {first_row + row} is {values[row]:g}; "
                f"it must be from 0 to {WEIGHT_LIMIT:g}"
            )
    return np.ascontiguousarray(values)
