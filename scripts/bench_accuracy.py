"""Matched accuracy, ARI and NMI of k-means, k-medoids and the searches on labelled UCI data.

DIR holds NAME.csv, with a header and the class in a column "label". k is the number of classes; apart
from that, the classes are used for scoring only. The budget is in evaluations, so the tables repeat exactly.
"""

import argparse
from pathlib import Path

import numpy as np
from timing import print_header, print_row

import hpcclust as hc
from hpcclust.studies.agreement import agreement

SETS = ("iris", "wine", "glass", "seeds", "ecoli", "breast_cancer", "new_thyroid", "haberman", "cmc")
SEARCHES = {"ant": hc.AntColony, "cuckoo": hc.CuckooSearch, "gsa": hc.GravitationalSearch}
PLAIN = {"kmeans": hc.KMeans, "kmedoids": hc.KMedoids}


def cell(scores: np.ndarray, objectives: np.ndarray, best: float) -> str:
    accuracy, ari, nmi = scores
    return (
        f"{100 * accuracy:.1f} / {ari:.2f} / {nmi:.2f} (+{100 * max(objectives.mean() / best - 1, 0):.2f}%)"
    )


def line(rows: np.ndarray, truth: np.ndarray, objective: str, n_seeds: int, max_evals: int) -> list[object]:
    k = len(set(truth))
    searches = {name: kind(objective=objective) for name, kind in SEARCHES.items()}
    comparison = hc.compare(
        rows, searches, k, n_seeds=n_seeds, max_evals=max_evals, truth=truth, random_state=0
    )
    series = {each.entry.name: each for each in comparison.series}
    singles = [PLAIN[objective](k, random_state=seed).fit(rows) for seed in range(n_seeds)]
    results = [
        (
            np.mean([agreement(truth, model.labels_)[:3] for model in singles], axis=0),
            np.array([model.inertia_ for model in singles]),
        )
    ]
    for each in (series[name] for name in (objective, *SEARCHES)):
        results.append(
            ([each.values(key).mean() for key in ("accuracy", "ari", "nmi")], each.values("objective"))
        )
    best = min(objectives.min() for _, objectives in results)
    return [k, f"{best:.7g}", *(cell(*result, best) for result in results)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--objectives", nargs="+", choices=PLAIN, default=list(PLAIN))
    parser.add_argument("--standardize", action="store_true", help="scale each column to unit variance")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--max-evals", type=int, default=1000)
    arguments = parser.parse_args()
    for objective in arguments.objectives:
        print(f"\n{objective}: accuracy % / ARI / NMI (objective above the best), means of the seeds\n")
        print_header(["data", "k", "best objective", "one start", "restarts", *SEARCHES])
        for name in SETS:
            table = np.loadtxt(arguments.data / f"{name}.csv", str, delimiter=",", skiprows=1)
            rows, truth = table[:, :-1].astype(float), table[:, -1]
            rows = rows / rows.std(axis=0) if arguments.standardize else rows
            print_row([name, *line(rows, truth, objective, arguments.seeds, arguments.max_evals)])


if __name__ == "__main__":
    main()
