"""The figures of docs/kmedoids.md. Needs the packages kmedoids and onebatch, and a quiet machine.

Each side runs in a process of its own, which gives its peak memory. Losses are recounted with SciPy.
"""

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import argparse
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances

import hpcclust as hc


def make(kind: str, n_rows: int, width: int, k: int) -> np.ndarray:
    """k unit Gaussians whose centres have standard deviation 3, or one Gaussian with no clusters at all."""
    random = np.random.default_rng(0)
    centers = random.normal(0, 3 if kind == "blobs" else 0, (k, width)).astype(np.float32)
    return random.standard_normal((n_rows, width), np.float32) + centers[random.integers(k, size=n_rows)]


def ours(rows: np.ndarray, k: int, metric: str, seed: int, **settings: int) -> np.ndarray:
    return hc.KMedoids(k, metric=metric, random_state=seed, **settings).fit(rows).medoid_indices_


def matrix_of(rows: np.ndarray, metric: str) -> np.ndarray:
    # Only the Euclidean matrix is threaded by itself.
    return pairwise_distances(rows, metric=metric, n_jobs=None if metric == "euclidean" else -1)


def fasterpam(rows: np.ndarray, k: int, metric: str, seed: int) -> np.ndarray:
    return fasterpam_on_matrix(matrix_of(rows, metric), k, metric, seed)


def ours_on_matrix(matrix: np.ndarray, k: int, metric: str, seed: int) -> np.ndarray:
    return ours(matrix, k, "precomputed", seed)


def fasterpam_on_matrix(matrix: np.ndarray, k: int, metric: str, seed: int) -> np.ndarray:
    """The transposed matrix is in Fortran order, which the package reads several times faster."""
    import kmedoids

    return kmedoids.fasterpam(matrix.T, k, random_state=seed, n_cpu=hc.thread_count()).medoids


def onebatch(rows: np.ndarray, k: int, metric: str, seed: int) -> np.ndarray:
    from onebatch import OneBatchPAM

    return OneBatchPAM(k, metric, random_state=seed).fit(rows).medoid_indices_


def loss(rows: np.ndarray, medoids: np.ndarray, metric: str) -> float:
    name, parts = metric.replace("manhattan", "cityblock"), np.array_split(rows, len(rows) // 10_000 + 1)
    return sum(cdist(part, rows[medoids], name).min(axis=1).sum() for part in parts)


def measure(fit, kind: str, n_rows: int, options: argparse.Namespace) -> tuple[float, float, int]:
    """Mean seconds and loss over the seeds, and peak megabytes."""
    rows = make(kind, n_rows, options.columns, options.k)
    given = matrix_of(rows, options.metric) if options.table == "matrix" else rows
    fit(given[:5000, :5000].copy(), min(options.k, 500), options.metric, 0)  # loads compiled code
    runs = [timed(partial(fit, given, options.k, options.metric, seed)) for seed in range(options.seeds)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 // 10**6
    losses = [loss(rows, medoids, options.metric) for _, medoids in runs]
    return float(np.mean([seconds for seconds, _ in runs])), float(np.mean(losses)), peak


TABLES = {
    "exact": ([20_000], {"hpcclust": ours, "FasterPAM": fasterpam}),
    "matrix": ([10_000], {"hpcclust": ours_on_matrix, "FasterPAM": fasterpam_on_matrix}),
    "large": ([1_000_000], {"hpcclust": ours, "OneBatchPAM": onebatch}),
    "growth": ([100_000, 1_000_000, 10_000_000], {"hpcclust": ours}),
    "limit": ([50_000], {"all candidates": ours, "sampled": partial(ours, max_exact_rows=1)}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--kinds", nargs="+", choices=("blobs", "gaussian"), default=("blobs", "gaussian"))
    parser.add_argument("--rows", type=int, nargs="+")
    parser.add_argument("--columns", type=int, default=16)
    parser.add_argument("-k", type=int, default=50)
    parser.add_argument("--metric", default="euclidean")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    sizes, sides = TABLES[options.table]
    print(describe_machine())
    print_header(["data", "rows", "method", "seconds", "loss", "peak MB"])
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for kind in options.kinds:
            for n_rows in options.rows or sizes:
                for name, fit in sides.items():
                    seconds, found, peak = pool.submit(measure, fit, kind, n_rows, options).result()
                    print_row([kind, f"{n_rows:,}", name, seconds, f"{found:,.0f}", peak])


if __name__ == "__main__":
    main()
