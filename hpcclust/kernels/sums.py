"""Sums without rounding error, so that no order of rows, threads or ranks can change them.

*Digits* hold any float64 values as one long integer. *Limbs* are for whole rows of values in a known
range: each value is cut into pieces on fixed grids, coarse to fine, and pieces on one grid add up
exactly in float64.
"""

import math

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.simd import Vec, convert, float_bits, fma, load, load_first, prefetch, store

DIGIT_BITS = 30  # leaves room in an int64 for 2^33 terms
N_DIGITS = 72
_DIGIT_MASK = (1 << DIGIT_BITS) - 1
STRIP = 4  # limb columns are padded to a multiple of this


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


@kernel
def add_values(values: Array, totals: Array, digits: Array) -> None:
    """digits[totals[i]] += values[i]. Empty `totals` mean the first."""
    for i in range(values.size):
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
def _move_strip(values: Vec, grids: Array, sums: Array, into: int, out_of: int) -> None:
    """Add the values at flat index `into` of the limbs, and take them off at `out_of` unless negative."""
    stride = sums.shape[2]
    for limb in range(grids.size):
        piece = (values + grids[limb]) - grids[limb]
        values -= piece
        store(sums, into + limb * stride, load(sums, into + limb * stride, STRIP) + piece)
        if out_of >= 0:
            store(sums, out_of + limb * stride, load(sums, out_of + limb * stride, STRIP) - piece)


@kernel
def move_rows(
    rows: Array,
    weights: Array,
    labels: Array,
    moved: Array,
    moved_from: Array,
    grids: Array,
    mass_grids: Array,
    sums: Array,
    masses: Array,
) -> None:
    """Move rows from their former cluster (-1 for none) to their label's, in sums[cluster, limb, column]."""
    width = rows.shape[1]
    size = sums.shape[1] * sums.shape[2]
    for place in range(moved.size):
        row, former = np.uint32(moved[place]), moved_from[place]
        label = np.uint32(labels[row])
        ahead = moved[min(place + 8, moved.size - 1)] * width
        start, into, out_of = np.int64(row) * width, np.int64(label) * size, former * size
        weight = weights[row] if weights.size else 1.0
        for column in range(0, width, STRIP):
            prefetch(rows, ahead + column)
            values = convert(load_first(rows, start + column, width - column, STRIP), np.float64)
            if weights.size:
                product = values * weight
                _move_strip(fma(values, weight, product * -1.0), grids, sums, into + column, out_of + column)
                values = product
            _move_strip(values, grids, sums, into + column, out_of + column)
        for limb in range(mass_grids.size):
            piece = (weight + mass_grids[limb]) - mass_grids[limb]
            weight -= piece
            masses[label, limb] += piece
            if former >= 0:
                masses[np.uint32(former), limb] -= piece


@inlined
def _two_sum(high: float, low: float, term: float) -> tuple[float, float]:
    """high + low + term as a rounded sum and what the rounding lost; also for vectors."""
    total = high + term
    virtual = total - high
    return total, low + ((high - (total - virtual)) + (term - virtual))


@kernel
def divide_limbs(sums: Array, masses: Array, means: Array, total_masses: Array) -> None:
    """Each cluster's mass and, if it has any, mean. Equal rows give exactly their own value."""
    n_clusters, n_limbs, stride = sums.shape
    for cluster in range(n_clusters):
        mass, mass_low = 0.0, 0.0
        for limb in range(masses.shape[1]):
            mass, mass_low = _two_sum(mass, mass_low, masses[cluster, limb])
        total_masses[cluster] = mass + mass_low
        if mass == 0:
            continue
        for column in range(0, stride, STRIP):
            start = cluster * n_limbs * stride + column
            high = load(sums, start, STRIP)
            low = high * 0.0
            for limb in range(1, n_limbs):
                high, low = _two_sum(high, low, load(sums, start + limb * stride, STRIP))
            mean = high / mass
            remainder = fma(mean, -mass_low, fma(mean, -mass, high) + low)
            store(means, cluster * stride + column, mean + remainder / mass)
