"""Fewer centres from many weighted ones, in one process."""

import numpy as np

from hpcclust.arrays import Array, round_up
from hpcclust.data.survey import middle_of, probe_numbers
from hpcclust.engine.driver import unwatched
from hpcclust.engine.folding import folded
from hpcclust.engine.linkage.merges import cut, linkage_matrix
from hpcclust.engine.linkage.ward import ward_linkage
from hpcclust.kernels.merging import LANES, fill_squares, merge_cheapest, try_swaps
from hpcclust.parallel.streams import stream_key
from hpcclust.parallel.team import Team

FOLD_FROM = 256  # centres; among so many, partners are shortlisted on folded columns
TREE_FROM = 2000  # and from here on, a whole tree on all threads is faster than one merge after another


def _folded(centers: Array, masses: Array) -> Array:
    """About the median, where most centres keep their digits. The heaviest may be a far fill value."""
    some = np.flatnonzero(masses)
    origin = middle_of(centers[some[probe_numbers(len(some))]], 1.0).origin
    return folded(centers - origin, np.zeros_like(origin), 0)


def ward_merged(centers: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """The centres and masses after merging until at most `count` have any mass. Each keeps its place."""
    centers = np.array(centers, np.float64, order="C")
    points = _folded(centers, masses) if len(centers) > FOLD_FROM else centers
    padded = np.zeros((round_up(len(centers), LANES), points.shape[1]))
    left = np.zeros(len(padded))
    padded[: len(centers)], left[: len(centers)] = points, masses
    stripes = padded.reshape(-1, LANES, points.shape[1]).transpose(0, 2, 1).copy()
    scratch = np.full(len(left), -1), np.where(left > 0, 0, np.inf), np.empty(LANES)
    merge_cheapest(centers, stripes, left, max(0, int(np.count_nonzero(left)) - count), scratch)
    return centers, left[: len(centers)]


def merged(centers: Array, masses: Array, count: int) -> Array:
    """At most `count` centres, left by Ward merges of the given ones."""
    if np.count_nonzero(masses) <= max(TREE_FROM, count):
        centers, masses = ward_merged(centers, masses, count)
        return centers[masses > 0]
    centers, masses = centers[masses > 0].astype(np.float64), masses[masses > 0]
    labels = cut(linkage_matrix(ward_linkage(_folded(centers, masses), masses, unwatched(Team()))), count)
    return _means(centers, masses, labels, count)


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
    return _means(points, masses, labels[: len(points)], len(centers))


def _means(points: Array, masses: Array, labels: Array, count: int) -> Array:
    means = np.zeros((count, points.shape[1]))
    np.add.at(means, labels, points * (masses / np.bincount(labels, masses)[labels])[:, None])
    return means
