"""Tours of TSPLIB instances against their proven optima. A run stops when it reaches the optimum."""

import argparse
import csv
from pathlib import Path

import numpy as np
from scipy.spatial.distance import pdist
from timing import describe_machine, print_header, print_row, timed

from hpcclust.optimize import ant_system

RULES = {
    **{
        deposit: {"deposit": deposit, "local_search": None}
        for deposit in ("cycle", "density", "quantity", "max-min")
    },
    "max-min, 2-opt": {"local_search": "2-opt"},
    "max-min, 3-opt": {},
    "3-opt, no trails": {"alpha": 0},
}


def instances(arguments):
    with open(arguments.data / "optima.csv") as file:
        optima = {row["dataset"]: int(row["objective"]) for row in csv.DictReader(file)}
    for name in arguments.instances or optima:
        text = (arguments.data / f"{name}.tsp").read_text().partition("NODE_COORD_SECTION")[2]
        points = np.loadtxt(text.splitlines(), usecols=(1, 2), comments="EOF")
        yield name, np.floor(pdist(points) + 0.5), optima[name]


def excess(result, optimum):
    return 100 * (result.length / optimum - 1)


def time_defaults(arguments):
    ant_system(np.ones(6), max_iter=1)  # loads the kernels
    print(f"{describe_machine()}; at most {arguments.seconds:g} s a run\n")
    print_header(["instance", "optimal runs", "mean excess %", "worst excess %", "most s to 0.5%", "mean s"])
    for name, distances, optimum in instances(arguments):
        excesses, near_at, seconds = [], [], []
        for seed in range(arguments.seeds):
            took, result = timed(lambda: ant_system(distances, arguments.seconds, seed, target=optimum))  # noqa: B023
            is_near = result.history["objective"] <= 1.005 * optimum
            near_at.append(result.history["seconds"].min(where=is_near, initial=np.inf))
            excesses.append(excess(result, optimum))
            seconds.append(took)
        hits = f"{excesses.count(0)}/{arguments.seeds}"
        print_row([name, hits, np.mean(excesses), max(excesses), max(near_at), np.mean(seconds)])


def compare_rules(arguments):
    print(f"Mean excess in % after {arguments.rules:,} tours on one island\n")
    print_header(["instance", *RULES])
    for name, distances, optimum in instances(arguments):
        budget, means = {"max_evals": arguments.rules, "target": optimum, "n_islands": 1}, []
        for rule in RULES.values():
            runs = (ant_system(distances, None, seed, **budget, **rule) for seed in range(arguments.seeds))
            means.append(np.mean([excess(run, optimum) for run in runs]))
        print_row([name, *means])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("instances", nargs="*")
    parser.add_argument("--data", type=Path, required=True, help="EUC_2D .tsp files and optima.csv")
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rules", type=int, metavar="TOURS", help="compare the rules at this budget instead")
    arguments = parser.parse_args()
    (compare_rules if arguments.rules else time_defaults)(arguments)


if __name__ == "__main__":
    main()
