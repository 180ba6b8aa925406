"""Nystrom's method: eigenvectors of the Gaussian kernel on a few landmarks, extended to all rows."""

import contextlib
import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, eigh, eigvalsh_tridiagonal
from scipy.linalg.lapack import ssytrd

from hpcclust.arrays import Array, aligned_zeros
from hpcclust.data.block import read_only
from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import unwatched
from hpcclust.engine.metrics import in_order, pairwise_distances, prepared
from hpcclust.engine.plus_plus import rough_plus_plus
from hpcclust.engine.summary import summarize
from hpcclust.kernels.embedding import EmbeddingScratch, embed_rows
from hpcclust.kernels.metrics import WIDTH
from hpcclust.kernels.tiles import LANES
from hpcclust.parallel.streams import stream_key
from hpcclust.partition.lloyd import Lloyd
from hpcclust.partition.serial_blas import on_root_thread

ROWS_PER_LANDMARK = 40
SEEDING_ROWS_PER_LANDMARK = 10
SETTLING_STEPS = 5
# This share of the mean affinity ties all rows together, so that a few stray ones cannot pass for a cluster.
BACKGROUND = 1e-4
LOOSE_DEGREE = 200  # times the background
MAX_LOOSE_SHARE = 0.1
MAX_WIDTHS = 12
TYPICAL_LANDMARKS = 64  # whose distances to all others give the median
# These keep the normalised kernel within the range of float32.
FAINTEST = 40  # the most that a kernel value falls, in powers of e
LEAST_SHARE = 1e-12


class Embedding(NamedTuple):
    landmarks: Array
    projection: Array  # [feature, landmark]
    gamma: float
    spectral: bool

    def of(self, rows: Array) -> Array:
        """The features, in the projection's type. Spectral ones have unit length."""
        picks, dtype = (in_order(len(self.landmarks)), in_order(len(self.projection))), self.projection.dtype
        scratch = EmbeddingScratch(
            aligned_zeros((rows.shape[1], WIDTH), np.float64),
            aligned_zeros((len(picks[0]) + 1, LANES), np.float64),
            *(aligned_zeros((len(each), LANES), dtype) for each in picks),
        )
        rows, landmarks = prepared(rows, "sqeuclidean"), prepared(self.landmarks, "sqeuclidean")
        features = np.empty((len(rows), len(self.projection)), dtype)
        embed_rows(
            rows, landmarks, read_only(self.projection), picks, self.gamma, self.spectral, scratch, features
        )
        return features


def learn_embedding(
    data: Dataset, n_clusters: int, n_landmarks: int, gamma: float | None, spectral: bool, seed: int
) -> Embedding:
    """Collective."""
    landmarks, masses = _landmarks(
        summarize(data, ROWS_PER_LANDMARK * n_landmarks, seed).dataset(), n_landmarks, seed
    )
    squares, shares = pairwise_distances(landmarks, landmarks, "sqeuclidean"), masses / masses.sum()

    def solve() -> tuple[Array, float]:
        if spectral:
            return _spectral_features(squares, shares, n_clusters, gamma)
        return _kernel_features(squares, shares, n_clusters, gamma or 1 / _typical_square(squares, shares))

    projection, chosen = on_root_thread(data.team, solve)
    return Embedding(landmarks, np.ascontiguousarray(projection.T), float(chosen), bool(spectral))


def _landmarks(sample: Dataset, count: int, seed: int) -> tuple[Array, Array]:
    """Centres of small k-means clusters, which lie evenly and away from the noise, and their masses."""
    few = summarize(sample, SEEDING_ROWS_PER_LANDMARK * count, stream_key(seed, "landmarks"))
    if sample.n_rows <= count:
        rows, places = np.unique(few.rows, axis=0, return_inverse=True)
        return rows.astype(np.float64), np.bincount(places.ravel(), few.weights)
    lloyd = Lloyd(sample, few.rows[rough_plus_plus(few.rows, few.weights, sample.survey, count, seed)])
    lloyd.nearest.move_to(lloyd.run(unwatched(sample.team), SETTLING_STEPS, 0).centers)
    means, masses = lloyd.nearest.means()
    return means[masses > 0], masses[masses > 0]


def _median(values: Array, shares: Array) -> float:
    return float(np.quantile(values, 0.5, weights=shares, method="inverted_cdf"))


def _typical_square(squares: Array, shares: Array) -> float:
    some = slice(None, None, 1 + len(shares) // TYPICAL_LANDMARKS)
    return _median(squares[some].ravel(), np.outer(shares[some], shares).ravel()) or squares.max() or 1.0


def _top_pairs(matrix: Array, count: int) -> tuple[Array, Array]:
    """The largest eigenvalues, descending, and their vectors."""
    wanted = max(0, len(matrix) - count), len(matrix) - 1
    with contextlib.suppress(LinAlgError):  # LAPACK's solver for a subset can fail on many equal values
        values, vectors = eigh(matrix.T, lower=False, subset_by_index=wanted)
        if len(values) == len(matrix) - wanted[0]:
            return values[::-1], vectors[:, ::-1]
    values, vectors = eigh(matrix, driver="evd")
    return values[::-1][:count], vectors[:, ::-1][:, :count]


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
        closest = squares.min(where=squares > 0, initial=squares.max() or 1)
        return np.eye(len(shares), dtype=np.float32), gamma or 1 / closest
    gamma = gamma or _clearest_gamma(squares, shares, n_clusters)
    normalised, scales, _ = _normalised_kernel(squares, shares, gamma)
    return scales * _top_pairs(normalised, n_clusters)[1], gamma


def _normalised_kernel(squares: Array, shares: Array, gamma: float) -> tuple[Array, Array, float]:
    """The matrix, the factors that made it symmetric, and the share that only the background holds.

    It is in float32, which halves the time for eigenvalues and resolves gaps far below the background.
    """
    affinities = np.exp(np.minimum(squares, FAINTEST / gamma) * -gamma, dtype=np.float32)
    np.fill_diagonal(affinities, 0)  # or a lone landmark would be a perfect cluster
    shares = np.maximum(shares, LEAST_SHARE).astype(np.float32)
    degrees = affinities @ shares
    background = BACKGROUND * (shares @ degrees)
    degrees += background
    scales = np.sqrt(shares / degrees)[:, None]
    affinities += background
    affinities *= scales
    affinities *= scales.T
    return affinities, scales, shares[degrees < LOOSE_DEGREE * background].sum()


def _clearest_gamma(squares: Array, shares: Array, n_clusters: int) -> float:
    """Of widths from the landmarks' spacing to their typical distance, that of the widest spectral gap."""
    size = len(shares)
    nearest = squares.min(axis=1, where=~np.eye(size, dtype=bool), initial=np.inf)
    narrowest = 4 / (_median(nearest, shares) or 1)
    widest = min(1 / _typical_square(squares, shares), narrowest)
    gammas = np.geomspace(narrowest, widest, min(MAX_WIDTHS, 1 + int(np.log2(narrowest / widest)))).tolist()

    @functools.cache
    def cuts(step: int) -> tuple[float, float]:
        """1 - the eigenvalue: of the last vector kept, and of the next. Both grow with the width."""
        normalised, _, loose_share = _normalised_kernel(squares, shares, gammas[step])
        # Too narrow a kernel sets dense cores apart by cutting all other rows loose, which must not count.
        if loose_share > MAX_LOOSE_SHARE:
            return BACKGROUND, 0.0
        # These two steps take a third less time than `eigvalsh`.
        _, diagonal, beside, _, _ = ssytrd(normalised.T, lwork=16 * size, overwrite_a=True)
        pair = size - n_clusters - 1, size - n_clusters
        beyond, last = 1 - eigvalsh_tridiagonal(diagonal, beside, "i", pair, check_finite=False)
        return max(last, BACKGROUND), beyond

    def gap(narrow: int, wide: int) -> float:
        """At one width, or a bound for all between two."""
        return cuts(wide)[1] / cuts(narrow)[0]

    spans = [(0, len(gammas) - 1)]
    best = max(spans[0], key=lambda step: gap(step, step))
    for narrow, wide in spans:
        if wide - narrow > 1 and gap(narrow, wide) > gap(best, best):
            middle = (narrow + wide) // 2
            best = max(sorted([best, middle]), key=lambda step: gap(step, step))
            spans += (narrow, middle), (middle, wide)
    return gammas[best]
