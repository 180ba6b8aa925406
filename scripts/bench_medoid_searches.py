"""The three searches with the k-medoids objective, on the OR-Library and TSPLIB p-median instances.

DIR holds pmedN.txt, NAME.tsp and best_known.csv (dataset,k,objective,proven,source,distance). Finished runs
are appended to the results file and not repeated. "Excess" is the percentage above the reference.
"""

import argparse
import functools
import time
from pathlib import Path

import numpy as np
from bench_searches import CONTENDERS, SEARCHES, Runs
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from timing import describe_machine, print_header, print_row

from hpcclust.engine.driver import working_clock

SECONDS = {"pmed": 5.0, "tsplib": 30.0, "ablation": 1.5}
HARD = {
    "pmed40": (90,),
    "fl1400": (60, 80, 90, 150, 350, 450),
    "pcb3038": (50, 100, 200, 300, 500),
}
ROUNDING = 0.005  # references are quoted to two decimals


@functools.lru_cache(maxsize=1)
def read_instance(folder: Path, name: str, distance: str) -> tuple[np.ndarray, str]:
    """The rows to cluster, and the metric."""
    if distance == "shortest_path":
        (n_vertices, *_), *edges = np.loadtxt(folder / f"{name}.txt", int)
        graph = np.zeros((n_vertices, n_vertices))
        for first, second, cost in edges:  # of repeated edges, the last counts
            graph[first - 1, second - 1] = graph[second - 1, first - 1] = cost
        return shortest_path(graph), "precomputed"
    lines = (folder / f"{name}.tsp").read_text().splitlines()
    points = np.loadtxt([line for line in lines if line.strip()[:1].isdigit()])[:, 1:]
    return (
        (points, "euclidean") if distance == "euclidean" else (np.floor(cdist(points, points)), "precomputed")
    )


def run(arguments: argparse.Namespace, instance: dict, method: str, seed: int) -> dict[str, float]:
    rows, metric = read_instance(arguments.data, instance["dataset"], instance["distance"])
    k, reference = instance["k"], instance["objective"] + ROUNDING
    target, started = reference * (1 + arguments.within / 100), working_clock()
    search = CONTENDERS[method](k, objective="kmedoids", metric=metric, target=target, random_state=seed)
    medoids = search.set_params(time_limit=arguments.seconds).fit(rows).medoid_indices_
    seconds = working_clock() - started
    value = (rows[:, medoids] if metric == "precomputed" else cdist(rows, rows[medoids])).min(axis=1).sum()
    return {"objective": value, "excess": max(0.0, 100 * (value / reference - 1)), "seconds": seconds}


def chosen(instances: list[dict], table: str) -> list[dict]:
    if table == "ablation":
        return [row for row in instances if row["k"] in HARD.get(row["dataset"], ())]
    return [row for row in instances if row["dataset"].startswith("pmed") == (table == "pmed")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=SECONDS)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--results", type=Path, required=True, metavar="FILE")
    parser.add_argument("--seconds", type=float, help="for each run; by default 5, 30 and 1.5")
    parser.add_argument("--within", type=float, default=0.0, help="stop a run at this excess (default: 0)")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--methods", nargs="+", choices=CONTENDERS)
    parser.add_argument("--pause-after", type=float, default=np.inf, metavar="SECONDS")
    arguments = parser.parse_args()
    arguments.seconds = arguments.seconds or SECONDS[arguments.table]
    methods = arguments.methods or list(CONTENDERS if arguments.table == "ablation" else SEARCHES)
    runs = Runs(arguments.data, arguments.results)
    CONTENDERS["ant"](3, objective="kmedoids", max_iter=3).fit(np.random.default_rng(0).random((50, 2)))
    pause = time.monotonic() + arguments.pause_after

    print(describe_machine())
    print_header(["instance", "k", "distance", *(f"{method}: excess %, s" for method in methods)])
    table = []
    for instance in chosen(runs.instances("best_known.csv"), arguments.table):
        place = [instance[column] for column in ("dataset", "k", "distance")]
        table.append([])
        for method in methods:
            for seed in range(arguments.seeds):
                key = " ".join(map(str, (*place, method, seed, arguments.seconds, arguments.within)))
                found = runs.remembered(key, functools.partial(run, arguments, instance, method, seed))
                table[-1].append((found["excess"], found["seconds"]))
                if time.monotonic() > pause:
                    raise SystemExit("paused; run the same command again to go on")
        means = np.reshape(table[-1], (len(methods), -1, 2)).mean(axis=1)
        print_row([*place, *(f"{excess:.4f}, {seconds:.2f}" for excess, seconds in means)])

    print()
    print_header(
        ["method", "at the reference", "mean excess %", "worst %", "median s", "mean s", "longest s"]
    )
    by_method = (
        np.reshape(table, (len(table), len(methods), -1, 2)).swapaxes(0, 1).reshape(len(methods), -1, 2)
    )
    for method, (excess, seconds) in zip(methods, by_method.swapaxes(1, 2), strict=True):
        hits = f"{np.count_nonzero(excess == 0)} of {excess.size}"
        print_row(
            [method, hits, excess.mean(), excess.max(), np.median(seconds), seconds.mean(), seconds.max()]
        )


if __name__ == "__main__":
    main()
