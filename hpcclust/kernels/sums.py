"""Sums without rounding error, so that no order of rows, threads or ranks can change them.

*Digits* hold any float64 values as one long integer. *Limbs* are for whole rows of values in a known
range: each value is cut into pieces on fixed grids, coarse to fine, and pieces on one grid add up
exactly in float64.
"""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import (
    Vec,
    absolute,
    convert,
    float_bits,
    fma,
    lane_bits,
    lane_max,
    lane_sum,
    load,
    load_first,
    maximum,
    prefetch,
    splat,
    store,
)

DIGIT_BITS = 30  # leaves room in an int64 for 2^33 terms
N_DIGITS = 72
_DIGIT_MASK = (1 << DIGIT_BITS) - 1
STRIP = 8  # columns whose limbs lie together
RUN = 512
RUN_LIMB_BITS = 42


@inlined
def _cut(value: Vec, grid: float) -> tuple[Vec, Vec]:
    """A vector or scalar as its piece on a grid, and the rest."""
    piece = (value + grid) - grid
    return piece, value - piece


@inlined
def add_to_digits(digits: Array, total: int, value: float) -> None:
    """digits[total] += value, which must be finite."""
    bits = float_bits(value)
    exponent = (bits >> 52) & 0x7FF
    mantissa = (bits & ((1 << 52) - 1)) | (np.int64(exponent > 0) << 52)
    position = np.uint32(max(exponent, 1) - 1)
    first = position // np.uint32(DIGIT_BITS)
    shift = np.int64(position % np.uint32(DIGIT_BITS))
    sign = 1 | (bits >> 63)
    high = mantissa >> (DIGIT_BITS - shift)
    line = np.uint64(total)
    digits[line, first] += sign * ((mantissa << shift) & _DIGIT_MASK)
    digits[line, first + np.uint32(1)] += sign * (high & _DIGIT_MASK)
    digits[line, first + np.uint32(2)] += sign * (high >> DIGIT_BITS)


@inlined
def _add_run(values: Array, first: int, digits: Array) -> bool:
    """Add RUN values to the first total by way of three limbs. False, and nothing done, if they need more."""
    zero = largest = splat(0.0, STRIP)
    for start in range(first, first + RUN, STRIP):
        largest = maximum(absolute(load(values, start, STRIP)), largest)
    if not 1e-250 < lane_max(largest) < 1e250:
        return False
    coarse = math.ldexp(1.5, (float_bits(lane_max(largest)) >> 52) - 1022 + 52 - RUN_LIMB_BITS)
    middle, fine = coarse * 2.0**-RUN_LIMB_BITS, coarse * 4.0**-RUN_LIMB_BITS
    high = medium = low = zero
    left_over = 0
    for start in range(first, first + RUN, STRIP):
        piece, rest = _cut(load(values, start, STRIP), coarse)
        high += piece
        piece, rest = _cut(rest, middle)
        medium += piece
        piece, rest = _cut(rest, fine)
        low += piece
        left_over |= lane_bits(rest != 0)
    if not left_over:
        for limb in (high, medium, low):
            add_to_digits(digits, 0, lane_sum(limb))
    return not left_over


@kernel
def add_values(values: Array, totals: Array, digits: Array) -> None:
    """digits[totals[i]] += values[i]. Empty `totals` mean the first."""
    for first in range(0, values.size, RUN):
        if totals.size or first + RUN > values.size or not _add_run(values, first, digits):
            for i in range(first, min(first + RUN, values.size)):
                add_to_digits(digits, totals[i] if totals.size else 0, values[i])


@kernel
def read_digits(digits: Array, values: Array) -> None:
    """Each total as a float64. Leaves `digits` spent."""
    for total in range(digits.shape[0]):
        # Carry toward digits of the least magnitude, so that no two of them cancel.
        for place in range(N_DIGITS - 1):
            carry = (digits[total, place] + (1 << (DIGIT_BITS - 1))) >> DIGIT_BITS
            digits[total, place] -= carry << DIGIT_BITS
            digits[total, place + 1] += carry
        value = 0.0
        for place in range(N_DIGITS):
            if digits[total, place]:
                value += math.ldexp(float(digits[total, place]), place * DIGIT_BITS - 1074)
        values[total] = value


@inlined
def _move_piece(piece: Vec, sums: Array, into: int, out_of: int, limb: int) -> None:
    store(sums, into + limb * STRIP, load(sums, into + limb * STRIP, STRIP) + piece)
    if out_of >= 0:
        store(sums, out_of + limb * STRIP, load(sums, out_of + limb * STRIP, STRIP) - piece)


@inlined
def _move_strip(values: Vec, grids: Array, sums: Array, into: int, out_of: int) -> None:
    """Add values to the limbs from one flat index on, and take them from another unless it is negative."""
    piece, values = _cut(values, grids[0])
    _move_piece(piece, sums, into, out_of, 0)
    if grids.size == 2:  # the fewest; only ranges of many limbs leave bits below their last grid
        _move_piece(values, sums, into, out_of, 1)
        return
    limb = 1
    while limb < grids.size and (limb < 3 or lane_bits(values != 0)):
        piece, values = _cut(values, grids[limb])
        _move_piece(piece, sums, into, out_of, limb)
        limb += 1


@inlined
def _move_weight(weight: float, into: int, out_of: int, grids: Array, masses: Array) -> None:
    for limb in range(grids.size):
        piece, weight = _cut(weight, grids[limb])
        masses[limb, np.uint32(into)] += piece
        if out_of >= 0:
            masses[limb, np.uint32(out_of)] -= piece


@kernel
def move_rows(
    rows: Array,
    weights: Array,
    labels: Array,
    moved: Array,
    moved_from: Array,
    grids: Array,
    sums: Array,
    mass_grids: Array,
    masses: Array,
) -> None:
    """Move rows from their former cluster (-1 for none) to their label's.

    That is in sums[cluster, strip, limb] and masses[limb, cluster].
    """
    width, strip_size = rows.shape[1], grids.size * STRIP
    cluster_size = sums.shape[1] * strip_size
    for place in range(moved.size):
        row, former = np.uint32(moved[place]), moved_from[place]
        start, ahead = np.int64(row) * width, moved[np.uint64(min(place + 16, moved.size - 1))] * width
        into, out_of = labels[row] * cluster_size, former * cluster_size
        if weights.size:
            _move_weight(weights[row], labels[row], former, mass_grids, masses)
        else:
            masses[0, np.uint32(labels[row])] += 1
            if former >= 0:
                masses[0, np.uint32(former)] -= 1
        prefetch(rows, ahead + width - 1)
        column = 0
        while column < width:
            prefetch(rows, ahead + column)
            values = convert(load_first(rows, start + column, width - column, STRIP), np.float64)
            if weights.size:
                product = values * weights[row]
                _move_strip(fma(values, weights[row], product * -1.0), grids, sums, into, out_of)
                values = product
            _move_strip(values, grids, sums, into, out_of)
            column, into, out_of = column + STRIP, into + strip_size, out_of + strip_size


@inlined
def _two_sum(high: float, low: float, term: float) -> tuple[float, float]:
    """high + low + term as a rounded sum and what the rounding lost; also for vectors."""
    total = high + term
    virtual = total - high
    return total, low + ((high - (total - virtual)) + (term - virtual))


@kernel
def divide_limbs(sums: Array, masses: Array, means: Array, total_masses: Array) -> None:
    """Each cluster's mass and, if it has any, mean. Equal rows give exactly their own value."""
    n_clusters, n_strips, n_limbs, _ = sums.shape
    for cluster in range(n_clusters):
        mass, mass_low = 0.0, 0.0
        for limb in range(len(masses)):
            mass, mass_low = _two_sum(mass, mass_low, masses[limb, cluster])
        total_masses[cluster] = mass + mass_low
        if mass == 0:
            continue
        for strip in range(cluster * n_strips, (cluster + 1) * n_strips):
            start = strip * n_limbs * STRIP
            high = load(sums, start, STRIP)
            low = high * 0.0
            for limb in range(1, n_limbs):
                high, low = _two_sum(high, low, load(sums, start + limb * STRIP, STRIP))
            mean = high / mass
            remainder = fma(mean, -mass_low, fma(mean, -mass, high) + low)
            store(means, strip * STRIP, mean + remainder / mass)
