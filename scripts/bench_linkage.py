"""Agglomerative against fastcluster and genieclust, with its heights checked against theirs."""

import argparse

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import fastcluster
import genieclust
import numpy as np

import hpcclust as hc

N_CLUSTERS = 10


def make_rows(kind: str, n_rows: int, n_columns: int) -> np.ndarray:
    random = np.random.default_rng(0)
    centers = random.normal(0, 3 if kind == "blobs" else 0, (N_CLUSTERS, n_columns))
    return centers[random.integers(N_CLUSTERS, size=n_rows)] + random.normal(size=(n_rows, n_columns))


def best_time(work):
    """Short runs are repeated, so that neither side is judged by a cold start."""
    seconds, result = timed(work)
    return (seconds, result) if seconds > 0.5 else timed(work, int(min(20, 1 / seconds)))


def peer_heights(rows: np.ndarray, linkage: str) -> dict:
    """Each peer's fastest route to this linkage."""
    route = fastcluster.linkage_vector if linkage in ("single", "ward") else fastcluster.linkage
    peers = {"fastcluster": lambda: route(rows, linkage)[:, 2]}
    if linkage == "single":
        peers["genieclust"] = lambda: genieclust.Genie(N_CLUSTERS, gini_threshold=1.0).fit(rows).distances_
    return peers


def compare(kind: str, rows: np.ndarray, linkage: str) -> list:
    model = hc.Agglomerative(N_CLUSTERS, linkage=linkage)
    model.fit(rows[:3000])  # loads the kernels
    ours, heights = best_time(lambda: model.fit(rows).linkage_matrix_[:, 2])
    peers = {name: best_time(work) for name, work in peer_heights(rows, linkage).items()}
    seconds = {name: found[0] for name, found in peers.items()}
    error = float(np.abs(heights / peers["fastcluster"][1] - 1).max())
    times = [ours, seconds["fastcluster"], seconds.get("genieclust", "")]
    return [f"{kind}, {rows.shape[1]}", linkage, *times, min(seconds.values()) / ours, error]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[2, 16])
    parser.add_argument("--kinds", nargs="+", choices=["blobs", "noise"], default=["blobs", "noise"])
    parser.add_argument("--linkages", nargs="+", default=["single", "ward", "complete", "average"])
    arguments = parser.parse_args()
    print(describe_machine())
    print_header(
        ["data, columns", "linkage", "ours, s", "fastcluster", "genieclust", "speed-up", "height error"]
    )
    for n_columns in arguments.columns:
        for kind in arguments.kinds:
            for linkage in arguments.linkages:
                print_row(compare(kind, make_rows(kind, arguments.rows, n_columns), linkage))


if __name__ == "__main__":
    main()
