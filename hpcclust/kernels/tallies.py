"""Weighted histograms per cluster. Weights are whole numbers, so the order of adding does not matter."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import kernel

WEIGHT, MINUS_LEAST, GREATEST = range(3)  # the fields of a bin
CACHED_ROWS = 128


@kernel
def tally_bins(rows: Array, labels: Array, weights: Array, lows: Array, widths: Array, bins: Array) -> None:
    """Add rows to bins[label, column, bin, field]. The outer bins take whatever is outside the window."""
    last = bins.shape[2] - 1.0
    for row in range(rows.shape[0]):
        weight, label = weights[row], np.uint32(labels[row])
        if labels[row] < 0 or weight == 0:
            continue
        for column in range(rows.shape[1]):
            value = rows[row, column]
            position = (value - lows[label, column]) / widths[label, column] * (last - 2) + 1
            place = np.uint32(min(max(position, 0.0), last))
            bins[label, column, place, WEIGHT] += weight
            bins[label, column, place, MINUS_LEAST] = max(bins[label, column, place, MINUS_LEAST], -value)
            bins[label, column, place, GREATEST] = max(bins[label, column, place, GREATEST], value)


@kernel
def tally_levels(
    rows: Array, labels: Array, weights: Array, columns: Array, offsets: Array, levels: Array, counts: Array
) -> None:
    """Add rows to counts[label, level]. levels[offsets[i]:offsets[i + 1]] are the values of columns[i]."""
    for start in range(0, len(rows), CACHED_ROWS):
        for place in range(len(columns)):
            column, first, last = np.uint64(columns[place]), offsets[place], offsets[place + 1] - 1
            least = levels[first]
            for row in range(np.uint64(start), np.uint64(min(start + CACHED_ROWS, len(rows)))):
                value, low, high = rows[row, column], first, last
                level = first + np.int64(min(value - least, last - first))  # right for consecutive codes
                while levels[np.uint64(level)] != value:
                    low, high = (level + 1, high) if levels[np.uint64(level)] < value else (low, level - 1)
                    level = (low + high) // 2
                counts[np.uint32(labels[row]), np.uint64(level)] += weights[row]


@kernel
def pick_modes(counts: Array, columns: Array, offsets: Array, levels: Array, centers: Array) -> None:
    """Put each cluster's most common levels, the first on a tie, in those `columns` of its centre."""
    for cluster in range(len(counts)):
        for place in range(len(columns)):
            mode = offsets[place]
            for level in range(mode + 1, offsets[place + 1]):
                mode = level if counts[cluster, level] > counts[cluster, mode] else mode
            centers[cluster, columns[place]] = levels[mode]
