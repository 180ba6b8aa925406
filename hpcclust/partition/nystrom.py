"""Nystrom's method: eigenvectors of the Gaussian kernel on a few landmarks, extended to all rows."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from threadpoolctl import threadpool_limits

from hpcclust.arrays import Array, aligned_zeros
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import unwatched
from hpcclust.engine.metrics import in_order, pairwise_distances, prepared
from hpcclust.engine.plus_plus import plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.kernels.embedding import EmbeddingScratch, embed_rows
from hpcclust.kernels.metrics import WIDTH
from hpcclust.partition.lloyd import Lloyd

ROWS_PER_LANDMARK = 40
SETTLING_STEPS = 5
# This share of the mean affinity ties all rows together, so that a few stray ones cannot pass for a cluster.
BACKGROUND = 1e-4
LOOSE_DEGREE = 200  # times the background
MAX_LOOSE_SHARE = 0.1
MAX_WIDTHS = 12


class Embedding(NamedTuple):
    landmarks: Array
    projection: Array  # [feature, landmark]
    gamma: float
    spectral: bool

    def of(self, rows: Array) -> Array:
        picks, features = in_order(len(self.landmarks)), np.empty((len(rows), len(self.projection)))
        projection = np.zeros((len(self.projection), len(picks)))
        projection[:, : len(self.landmarks)] = self.projection
        sizes = rows.shape[1], len(picks), 1
        scratch = EmbeddingScratch(*(aligned_zeros((size * WIDTH,), np.float64) for size in sizes))
        rows, landmarks = prepared(rows, "sqeuclidean"), prepared(self.landmarks, "sqeuclidean")
        embed_rows(rows, landmarks, picks, projection, self.gamma, self.spectral, scratch, features)
        return prepared(features, "cosine") if self.spectral else features


def learn_embedding(
    data: Dataset, n_clusters: int, n_landmarks: int, gamma: float | None, spectral: bool, seed: int
) -> Embedding:
    """Collective."""
    landmarks, masses = _landmarks(
        summarize(data, ROWS_PER_LANDMARK * n_landmarks, seed).dataset(), n_landmarks, seed
    )
    squares, shares = pairwise_distances(landmarks, landmarks, "sqeuclidean"), masses / masses.sum()

    def solve() -> tuple[Array, float]:
        with threadpool_limits(1):  # bits must not depend on the thread count
            if spectral:
                return _spectral_features(squares, shares, n_clusters, gamma)
            return _kernel_features(
                squares, shares, n_clusters, gamma or 1 / _typical_square(squares, shares)
            )

    projection, chosen = data.team.on_root(solve)
    return Embedding(landmarks, np.ascontiguousarray(projection.T), float(chosen), bool(spectral))


def _landmarks(sample: Dataset, count: int, seed: int) -> tuple[Array, Array]:
    """Centres of small k-means clusters, which lie evenly and away from the noise, and their masses."""
    rows, weights = sample.take_weighted(np.arange(sample.n_rows))
    lloyd = Lloyd(sample, rows[plus_plus(rows, weights, count, seed)].astype(np.float64))
    lloyd.nearest.move_to(lloyd.run(unwatched(sample.team), SETTLING_STEPS, 0).centers)
    means, masses = lloyd.nearest.means()
    return means[masses > 0], masses[masses > 0]


def _median(values: Array, shares: Array) -> float:
    return float(np.quantile(values, 0.5, weights=shares, method="inverted_cdf"))


def _typical_square(squares: Array, shares: Array) -> float:
    return _median(squares.ravel(), np.outer(shares, shares).ravel()) or squares.max() or 1.0


def _top_pairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, descending, and their vectors."""
    values, vectors = eigh(matrix, subset_by_index=(max(0, len(matrix) - count), len(matrix) - 1))
    return values[::-1], vectors[:, ::-1]


def _kernel_features(squares: Array, shares: Array, n_clusters: int, gamma: float) -> tuple[Array, float]:
    """Features whose dot products approximate the kernel itself."""
    roots = np.sqrt(shares)[:, None]
    values, vectors = _top_pairs(np.exp(-gamma * squares) * roots * roots.T, max(64, 4 * n_clusters))
    kept = values > 1e-10 * values[0]
    return roots * vectors[:, kept] / np.sqrt(values[kept]), gamma


def _spectral_features(
    squares: Array, shares: Array, n_clusters: int, gamma: float | None
) -> tuple[Array, float]:
    """The leading eigenvectors of the degree-normalised kernel, at the width that sets them apart most."""
    if len(shares) <= n_clusters:
        return np.eye(len(shares)), gamma or 1 / squares.min(where=squares > 0, initial=squares.max() or 1)
    squares = squares + np.diag(np.full(len(shares), np.inf))  # or a lone landmark would be a perfect cluster

    def solve(gamma: float) -> tuple[float, Array, float]:
        affinities = np.exp(-gamma * squares)
        background = max(BACKGROUND * (shares @ affinities @ shares), 1e-100)
        affinities += background
        degrees = affinities @ shares
        scales = np.sqrt(shares / degrees)[:, None]
        values, vectors = _top_pairs(affinities * scales * scales.T, n_clusters + 1)
        # Too narrow a kernel sets dense cores apart by cutting all other rows loose, which must not count.
        is_too_narrow = shares[degrees < LOOSE_DEGREE * background].sum() > MAX_LOOSE_SHARE
        gap = 0.0 if is_too_narrow else (1 - values[-1]) / max(1 - values[-2], BACKGROUND)
        return gap, scales * vectors[:, :-1], gamma

    if gamma:
        gammas = [gamma]
    else:
        narrowest = 4 / (_median(squares.min(axis=1), shares) or 1)
        widest = min(1 / _typical_square(np.nan_to_num(squares, posinf=0), shares), narrowest)
        gammas = np.geomspace(
            narrowest, widest, min(MAX_WIDTHS, 1 + int(np.log2(narrowest / widest)))
        ).tolist()
    return max(map(solve, gammas), key=lambda found: found[0])[1:]
