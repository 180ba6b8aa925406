"""The figures of docs/choosing-k.md. Needs a quiet machine.

DIR holds s1.csv, s2.csv, a1.csv, a2.csv and a3.csv, each with a header and the true cluster last.
"""

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from bench_kmedoids import make
from sklearn import metrics

import hpcclust as hc


def labelled(n_rows: int, width: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    rows = make("blobs", n_rows, width, 50).astype(dtype)
    return rows, hc.KMeans(50, random_state=0).fit(rows).labels_


def exact(_: argparse.Namespace) -> None:
    print_header(["data", "hpcclust s", "scikit-learn s", "ratio", "difference"])
    narrow = (1, "float64"), (2, "float64"), (16, "float64"), (16, "float32"), (128, "float32")
    for n_rows, width, dtype in (*((20_000, *kind) for kind in narrow), (5000, 2000, "float32")):
        rows, labels = labelled(n_rows, width, dtype)
        seconds, value = timed(partial(hc.silhouette_score, rows, labels), 3)
        peer_seconds, expected = timed(partial(metrics.silhouette_score, rows, labels), 2)
        name = f"{n_rows:,} x {width:,} {dtype}"
        print_row([name, seconds, peer_seconds, peer_seconds / seconds, abs(value - expected)])


def sampled(_: argparse.Namespace) -> None:
    print_header(["rows", "sample_size", "seconds", "value", "stated error"])
    hc.silhouette(*labelled(5000, 16, "float32"), sample_size=100)  # loads compiled code
    for n_rows, size in ((70_000, None), (70_000, 20_000), (1_000_000, None)):
        seconds, found = timed(partial(hc.silhouette, *labelled(n_rows, 16, "float32"), size, 0))
        print_row([f"{n_rows:,}", size, seconds, f"{found.value:.5f}", found.error])


def shared(_: argparse.Namespace) -> None:
    rows, ks = make("blobs", 20_000, 16, 12), range(2, 21)
    hc.choose_k(hc.KMeans(), rows[:5000], [2, 3])  # loads compiled code

    def one_by_one(score) -> list[float]:
        return [score(rows, hc.KMeans(k, random_state=0).fit(rows).labels_) for k in ks]

    print_header(["k = 2 to 20", "seconds"])
    print_row(["choose_k", timed(lambda: hc.choose_k(hc.KMeans(random_state=0), rows, ks))[0]])
    print_row(["a fit and a silhouette for each k", timed(lambda: one_by_one(hc.silhouette_score))[0]])


def truth(options: argparse.Namespace) -> None:
    print_header(["data", "true k", "method", "best k of 2 to 60, by seed"])
    for name in ("s1", "s2", "a1", "a2", "a3"):
        table = np.loadtxt(options.data / f"{name}.csv", delimiter=",", skiprows=1)
        for method in (hc.KMeans, hc.KMedoids):
            found = [
                hc.choose_k(method(random_state=seed), table[:, :-1], range(2, 61))
                for seed in range(options.seeds)
            ]
            print_row([name, len(set(table[:, -1])), method.__name__, [choice.best_k for choice in found]])


def main() -> None:
    tables = {table.__name__: table for table in (exact, sampled, shared, truth)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    if "truth" in options.tables and not options.data:
        parser.error("truth needs --data DIR")
    print(describe_machine())
    for name in options.tables:
        tables[name](options)


if __name__ == "__main__":
    main()
