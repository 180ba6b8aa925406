"""The published variants at their defaults: excess in % over the best known k-means objective.

Each cell is the mean over seeds of the search's own best, and then of the fit after its last descent.
"""

import argparse
import csv
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris, load_wine
from timing import print_header, print_row

import hpcclust as hc

INSTANCES = (("iris", 3), ("iris", 8), ("liver", 15), ("u1060", 30))
SWARMS = {
    "cuckoo": hc.CuckooSearch(),
    "GSA": hc.GravitationalSearch(adaptive=False),
    "A2F-GSA": hc.GravitationalSearch(),
    "GSA, T=1000": hc.GravitationalSearch(adaptive=False, cycle_length=1000, max_iter=1000),
    "A2F-GSA, T=1000": hc.GravitationalSearch(cycle_length=1000, max_iter=1000),
}
COLONIES = {"defaults": hc.AntColony(), "q0=0.98, ρ=0.01": hc.AntColony(exploitation=0.98, evaporation=0.01)}


def before_and_after(model, rows, n_clusters, n_seeds):
    model.set_params(n_clusters=n_clusters, variant="published", n_islands=1)
    fits = (model.set_params(random_state=seed).fit(rows) for seed in range(n_seeds))
    return np.mean([(fit.history_["objective"][-1], fit.inertia_) for fit in fits], axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the instances and best_known.csv")
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    with open(arguments.data / "best_known.csv") as file:
        known = {(row["dataset"], int(row["k"])): float(row["objective"]) for row in csv.DictReader(file)}
    print_header(["instance", *SWARMS])
    for name, k in INSTANCES:
        rows = np.loadtxt(arguments.data / f"{name}.csv", delimiter=",")
        found = (before_and_after(model, rows, k, arguments.seeds) for model in SWARMS.values())
        cells = ("{:.2f} → {:.2f}".format(*np.maximum(0, 100 * (it / known[name, k] - 1))) for it in found)
        print_row([f"{name}, k={k}", *cells])
    print("\nThe ant colony's own objective, k=3\n")
    print_header(["data", *COLONIES])
    for name, rows in (("Fisher's Iris", load_iris().data), ("Wine", load_wine().data)):
        found = (before_and_after(model, rows, 3, arguments.seeds) for model in COLONIES.values())
        print_row([name, *("{:.4f} → {:.4f}".format(*it) for it in found)])


if __name__ == "__main__":
    main()
