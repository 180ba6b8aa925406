"""A travelling salesman's problem: distances, candidate lists and local search."""

import zlib
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import issymmetric
from scipy.spatial.distance import squareform

from hpcclust.arrays import Array
from hpcclust.data.survey import LARGEST_VALUE
from hpcclust.errors import InputError
from hpcclust.kernels.tours.exchanges import improve_tours, measure_tours

ASYMMETRY = 1e-9  # relative; less is the rounding of whatever computed the distances


class Tours(NamedTuple):
    cities: Array  # one tour a row
    places: Array  # the inverse permutations

    @classmethod
    def empty(cls, count: int, n_cities: int) -> "Tours":
        return cls(*np.empty((2, count, n_cities), np.int32))


class Cities:
    """Checked distances, with each city's `n_candidates` nearest others in `near`."""

    def __init__(self, distances: Any, n_candidates: int | None) -> None:
        self.distances = distances = _checked(distances)
        self.count = len(distances)
        self.is_symmetric = issymmetric(distances)
        if not self.is_symmetric and issymmetric(distances, rtol=ASYMMETRY):
            self.distances, self.is_symmetric = np.minimum(distances, distances.T), True
        width = min(n_candidates or self.count, self.count - 1)
        self.near = np.empty((self.count, width), np.int32)
        for city, row in enumerate(self.distances):
            close = np.flatnonzero(row <= np.partition(row, width)[width])
            close = close[close != city]
            self.near[city] = close[np.argsort(row[close], kind="stable")[:width]]

    def checksum(self) -> int:
        return zlib.crc32(self.distances.data)

    def visibility(self, beta: float) -> Array:
        """(1 / distance) ** beta of the candidates, against that of a city's nearest distinct one."""
        lengths = np.take_along_axis(self.distances, self.near, axis=1)
        shortest = lengths.min(axis=1, where=lengths > 0, initial=LARGEST_VALUE, keepdims=True)
        return (shortest / np.maximum(lengths, shortest / 2)) ** beta

    def neighbours_in(self, tour: Array | None) -> Array:
        """Where an ant may go from each city along the tour: on, and back if that costs the same. Or -1."""
        neighbours = np.full((self.count, 2), -1, np.int32)
        if tour is not None:
            ring = np.concatenate([tour[-1:], tour, tour[:1]])
            neighbours[tour, 0], neighbours[tour, 1] = ring[2:], ring[:-2] if self.is_symmetric else ring[2:]
        return neighbours

    def improve(self, tours: Tours, three_edges: bool, settled: Array) -> None:
        scratch = np.empty(self.count + 1, np.int32), np.empty(self.count, np.bool_)
        improve_tours(self.distances, self.near, (three_edges, self.is_symmetric), settled, *tours, *scratch)

    def measure(self, tours: Tours) -> Array:
        lengths = np.empty(len(tours.cities))
        measure_tours(self.distances, *tours, self.is_symmetric, lengths)
        return lengths


def _checked(given: Any) -> Array:
    try:
        distances = np.array(given, dtype=np.float64, order="C")
        if distances.ndim == 1 and distances.size:
            distances = squareform(distances)
    except (TypeError, ValueError) as error:
        raise InputError(f"distances must be a square or condensed matrix of numbers: {error}") from None
    if distances.ndim != 2 or not 0 < len(distances) == distances.shape[1]:
        raise InputError(
            f"distances must be a square matrix, not of shape {distances.shape}; "
            "for coordinates, pass scipy.spatial.distance.pdist(points)"
        )
    np.fill_diagonal(distances, 0)
    if not (is_valid := (distances >= 0) & (distances <= LARGEST_VALUE)).all():
        start, end = np.unravel_index(is_valid.argmin(), distances.shape)
        raise InputError(
            f"the distance from city {start} to {end} is {distances[start, end]}, "
            f"but must lie between 0 and {LARGEST_VALUE:g}"
        )
    return distances
