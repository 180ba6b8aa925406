"""Matched accuracy, ARI and NMI of k-means, k-medoids and the searches on labelled UCI data.

DIR holds NAME.csv, with a header and the class in the last column. k is the number of classes; apart from
that, the classes are used for scoring only. Nothing depends on time, so the tables repeat exactly.
"""

import argparse
from pathlib import Path

import numpy as np
from bench_searches import SEARCHES
from sklearn.base import clone
from timing import print_header, print_row

import hpcclust as hc
from hpcclust.studies.agreement import agreement

SETS = ("iris", "wine", "glass", "seeds", "ecoli", "breast_cancer", "new_thyroid", "haberman", "cmc")
PLAIN = {"kmeans": hc.KMeans, "kmedoids": hc.KMedoids}


def line(rows: np.ndarray, truth: np.ndarray, objective: str, n_seeds: int, max_iter: int) -> list[object]:
    k = len(set(truth))
    searches = [kind(k, objective=objective, max_iter=max_iter) for kind in SEARCHES.values()]
    results = []
    for estimator in (PLAIN[objective](k), *searches):
        models = [clone(estimator).set_params(random_state=seed).fit(rows) for seed in range(n_seeds)]
        results.append([(model.inertia_, *agreement(truth, model.labels_)[:3]) for model in models])
    best = np.min(results, axis=(0, 1))[0]
    cells = [
        f"{100 * accuracy:.1f} / {ari:.2f} / {nmi:.2f}"
        + (f" (+{excess:.2f}%)" if (excess := 100 * (value / best - 1)) >= 0.005 else "")
        for value, accuracy, ari, nmi in np.mean(results, axis=1)
    ]
    return [k, f"{best:.7g}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--objectives", nargs="+", choices=PLAIN, default=list(PLAIN))
    parser.add_argument("--standardize", action="store_true", help="scale each column to unit variance")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--max-iter", type=int, default=4, help="generations of each search (default: 4)")
    arguments = parser.parse_args()
    for objective in arguments.objectives:
        print("\nmeans of the seeds: accuracy % / ARI / NMI (objective above the best)\n")
        print_header(["data", "k", "best objective", objective, *SEARCHES])
        for name in SETS:
            table = np.loadtxt(arguments.data / f"{name}.csv", str, delimiter=",", skiprows=1)
            rows, truth = table[:, :-1].astype(float), table[:, -1]
            rows = rows / rows.std(axis=0) if arguments.standardize else rows
            print_row([name, *line(rows, truth, objective, arguments.seeds, arguments.max_iter)])


if __name__ == "__main__":
    main()
