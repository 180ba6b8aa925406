"""Fewer centres from many weighted ones, in one process."""

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.kernels.merging import LANES, fill_squares, merge_cheapest, try_swaps
from hpcclust.parallel.streams import stream_key


def ward_merged(centers: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """The centres and masses after merging until at most `count` have any mass. Each keeps its place."""
    n_centers, width = centers.shape
    padded = np.zeros((round_up(n_centers, LANES), width))
    left = np.zeros(len(padded))
    padded[:n_centers], left[:n_centers] = centers, masses
    stripes = padded.reshape(-1, LANES, width).transpose(0, 2, 1).copy()
    surplus = max(0, int(np.count_nonzero(left)) - count)
    merge_cheapest(stripes, left, surplus, np.full(len(left), -1), np.where(left > 0, 0, np.inf))
    return stripes.transpose(0, 2, 1).reshape(-1, width)[:n_centers], left[:n_centers]


def merged(centers: Array, masses: Array, count: int) -> Array:
    """At most `count` centres, left by Ward merges of the given ones."""
    centers, masses = ward_merged(centers, masses, count)
    return centers[masses > 0]


def swapped(points: Array, masses: Array, centers: Array, n_swaps: int, seed: int) -> Array:
    """Centres that serve the points, all of some mass, no worse."""
    padded = round_up(len(points), LANES)
    between, to_centers = np.zeros((len(points), padded)), np.zeros((len(centers), padded))
    fill_squares(points, points, between)
    fill_squares(centers, points, to_centers)
    scratch, labels = (
        (np.empty_like(to_centers), np.zeros(padded), np.empty((len(centers), 2))),
        np.empty(padded, int),
    )
    if try_swaps(between, masses, n_swaps, stream_key(seed, "swaps"), scratch, to_centers, labels) == np.inf:
        return centers
    labels, means = labels[: len(points)], np.zeros_like(centers)
    np.add.at(means, labels, points * (masses / np.bincount(labels, masses)[labels])[:, None])
    return means
