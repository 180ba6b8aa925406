"""Rows and centres as small integers, with what it takes to bound the error of their products.

A point x becomes step * (codes + error). The step is the finest that keeps each code, and the length of
each half of a chunk of codes, within the limits under which `integer_tile` cannot overflow.
"""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.integer_tiles import CHUNK, ROW_BIAS, chunk_offset
from hpcclust.kernels.jit import inlined, kernel
from hpcclust.kernels.lanes import reinterpret
from hpcclust.kernels.screen import REACH, ROUNDOFF, UNDERFLOW, screened
from hpcclust.kernels.simd import convert, fma, lane_max, lane_sum, load, maximum, splat, store
from hpcclust.kernels.tiles import LANES

ROUNDER = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
LOW_HALF = np.tile(np.array([1, 1, 0, 0], np.float32), LANES // 4)  # the first two bytes of each word
SAFETY = np.float32(1.01)  # covers the rounding of the error bounds themselves


class Codebook(NamedTuple):
    """The centres in one precision. Per-centre arrays are padded to whole groups of panels."""

    in_bytes: bool
    row_limits: Array  # 1 / the largest code^2, 1 / the largest squared length of half a chunk
    center_limits: Array
    words: Array  # [panel, word, lane]
    offsets: Array  # [panel, chunk, lane]
    steps: Array
    norms: Array  # a lower bound on |c|^2; ABSENT for padding
    worst: Array  # over all centres: the length of the error, and that of codes + error


class Codes(NamedTuple):
    """Three views of the codes of some points."""

    bytes: Array
    halves: Array
    words: Array


@inlined
def norm_share(width: int) -> np.float32:
    """Times a squared length, at most its true value less the rounding errors of a score."""
    return np.float32(1 - (width / 8 + 32) * ROUNDOFF)


@inlined
def gauge(points: Array, point: int, limits: Array) -> tuple[np.float32, np.float32]:
    """A point's squared length and squared step."""
    width = points.shape[1]
    norm, longest = np.float32(0), np.float32(0)
    largest = splat(np.float32(0), LANES)
    for chunk in range(0, width, CHUNK):
        squares = splat(np.float32(0), LANES)
        for column in range(chunk, min(chunk + CHUNK, width), LANES):
            part = load(points, point * width + column, LANES)
            square = part * part
            squares += square
            largest = maximum(square, largest)
        length, low = lane_sum(squares), lane_sum(squares * load(LOW_HALF, 0, LANES))
        norm, longest = norm + length, max(max(low, length - low), longest)
    return norm, max(lane_max(largest) * limits[0], longest * limits[1]) + UNDERFLOW


@inlined
def encode(
    points: Array, point: int, step: np.float32, in_bytes: bool, codes: Codes, slot: int
) -> np.float32:
    """Write a point's codes, bytes with ROW_BIAS. Returns the squared length of the error."""
    width = points.shape[1]
    stretch = np.float32(1) / step
    rounder = splat(ROUNDER + np.float32(ROW_BIAS * in_bytes), LANES)
    errors = splat(np.float32(0), LANES)
    for column in range(0, width, LANES):
        part = load(points, point * width + column, LANES)
        shifted = fma(part, stretch, rounder)
        error = fma(part, stretch, rounder - shifted)
        errors = fma(error, error, errors)
        if in_bytes:
            store(codes.bytes, slot * width + column, convert(reinterpret(shifted, np.int32), np.int8))
        else:
            store(codes.halves, slot * width + column, convert(reinterpret(shifted, np.int32), np.int16))
    return lane_sum(errors)


@kernel
def average_nearby(centers: Array, anchor: Array, radius: float, origin: Array, mean: Array) -> tuple:
    """The mean of the anchor and the centres within `radius` of it.

    Returns its squared distance from `origin`, and their mean squared distance from itself.
    """
    count, scatter, shift = 1, 0.0, 0.0
    for column in range(centers.shape[1]):
        mean[column] = anchor[0, column]
    for center in range(len(centers)):
        squared = squared_distance(centers, center, anchor, 0)
        if squared <= radius * radius:
            count, scatter = count + 1, scatter + squared
            for column in range(centers.shape[1]):
                mean[column] += centers[center, column]
    for column in range(centers.shape[1]):
        mean[column] /= count
        scatter -= count * (mean[column] - anchor[0, column]) ** 2
        shift += (mean[column] - origin[column]) ** 2
    return shift, scatter / count


@kernel
def screen_centers(
    centers: Array, order: Array, origin: Array, scale: float, points: Array, blur: Array
) -> None:
    """centers[order] in screening units, and how far rounding can move a distance to each."""
    for center in range(len(centers)):
        for column in range(centers.shape[1]):
            points[center, column] = screened(centers[order[center], column], origin[column], scale)
        squares = splat(UNDERFLOW, LANES)
        for column in range(0, points.shape[1], LANES):
            part = load(points, center * points.shape[1] + column, LANES)
            squares = fma(part, part, squares)
        length = np.sqrt(lane_sum(squares))
        blur[center] = 3 * ROUNDOFF * length + np.sqrt(UNDERFLOW) if length < REACH / 2 else np.inf


@kernel
def fill_codebook(points: Array, book: Codebook, codes: Codes) -> None:
    width = points.shape[1]
    book.worst[0] = book.worst[1] = 0
    for center in range(len(points)):
        norm, squared_step = gauge(points, center, book.center_limits)
        step = np.sqrt(squared_step)
        book.steps[center], book.norms[center] = step, norm * norm_share(width) - UNDERFLOW
        book.worst[0] = max(
            book.worst[0], np.sqrt(encode(points, center, step, book.in_bytes, codes, 0)) * SAFETY
        )
        book.worst[1] = max(book.worst[1], np.sqrt(norm + UNDERFLOW) / step * SAFETY)
        panel, lane = divmod(center, LANES)
        for chunk in range(0, width if book.in_bytes else 0, CHUNK):
            low = high = 0
            for word in range(chunk // 4, min(chunk + CHUNK, width) // 4):
                codes.words[0, word] ^= np.int32(-0x7F7F7F80)  # takes ROW_BIAS off all four bytes
                low += codes.bytes[0, 4 * word] + codes.bytes[0, 4 * word + 1]
                high += codes.bytes[0, 4 * word + 2] + codes.bytes[0, 4 * word + 3]
            book.offsets[panel, chunk // CHUNK, lane] = chunk_offset(low, high)
        for word in range(codes.words.shape[1]):
            book.words[panel, word, lane] = codes.words[0, word]
