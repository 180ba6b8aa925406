"""The island searches on the k-means objective. docs/searches.md has the results.

    python scripts/bench_searches.py table|hg-means|ablation --data DIR
    python scripts/bench_searches.py large|large-separate  # 10 million rows in 300 or 100 blobs
    python scripts/bench_searches.py ranks --data DIR

DIR holds the instances as headerless NAME.csv or NAME.csv.gz, best_known.csv (dataset, k, objective, proven)
and hg_means.csv (dataset, k, objective, seconds). Finished runs are kept in --results and not repeated.
"""

import argparse
import csv
import functools
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import numpy as np  # noqa: E402

import hpcclust as hc  # noqa: E402
from hpcclust.engine.nearest import NearestCenters  # noqa: E402
from hpcclust.swarm.hybrid.population import Population  # noqa: E402
from hpcclust.swarm.search import Found  # noqa: E402


@dataclass
class FreshDescents(Population):
    """The baseline: the searches' own seeding and descent, again and again."""

    def work(self, island, task, allowance, random):
        walk = self.objective.start(allowance, random)
        n_evals, former = walk.n_evals, np.inf
        while walk.tired and walk.value < former:  # the task's quota cut the descent short
            former, walk = walk.value, self.objective.walk(walk.solution, allowance)
            n_evals += walk.n_evals
        return Found(walk.solution[None], np.array([walk.value]), n_evals)


class Restarts(hc.AntColony):
    hybrid = FreshDescents


SEARCHES = {"ant": hc.AntColony, "cuckoo": hc.CuckooSearch, "gsa": hc.GravitationalSearch}
CONTENDERS = {
    **SEARCHES,
    "ant without trails": functools.partial(hc.AntColony, ablate=True),
    "cuckoo without flights": functools.partial(hc.CuckooSearch, ablate=True),
    "gsa without attraction": functools.partial(hc.GravitationalSearch, ablate=True),
    "restarts": Restarts,
}
HARD = {
    "liver": (30, 40),
    "u1060": (60, 80),
    "pcb3038": (60, 100),
    "image": (40, 60, 80),
    "page": (50, 60, 100),
}
ROUNDING = 1e-7  # of the references and of the sums
ABLATION_SECONDS, ABLATION_SEEDS = 1.5, 3
LARGE_SECONDS, RANKS_SECONDS = 20, 4


class Runs:
    """Timed fits that stop at a target, remembered in a file of JSON lines."""

    def __init__(self, data, results):
        self._data, self._results = data, results
        lines = results.read_text().splitlines() if results.exists() else []
        self._done = dict(map(json.loads, lines))

    def instances(self, name):
        with open(self._data / name) as file:
            return [
                {**row, "k": int(row["k"]), "objective": float(row["objective"])}
                for row in csv.DictReader(file)
            ]

    @functools.cache  # noqa: B019
    def rows(self, dataset):
        return np.loadtxt(next(self._data.glob(f"{dataset}.csv*")), delimiter=",")

    def remembered(self, key, work):
        if key not in self._done:
            self._done[key] = work()
            with open(self._results, "a") as file:
                print(json.dumps([key, self._done[key]]), file=file)
        return self._done[key]

    def fit(self, table, method, instance, limit, tolerance, seed=0):
        """The excess in percent, the seconds of the whole fit, and whether it came within `tolerance`."""
        dataset, k, reference = instance["dataset"], instance["k"], instance["objective"]
        target = reference * (1 + tolerance)

        def work():
            rows = self.rows(dataset)
            warm_up(method, min(rows.shape[1], 40))
            model = CONTENDERS[method](k, time_limit=limit(rows), target=target, random_state=seed)
            return timed(lambda: model.fit(rows).inertia_)

        seconds, objective = self.remembered(f"{table}/{method}/{dataset}/{k}/{seed}", work)
        return max(0.0, 100 * (objective / reference - 1)), seconds, objective <= target


@functools.cache
def warm_up(method, n_columns):
    CONTENDERS[method](3, max_iter=3, random_state=0).fit(np.random.default_rng(0).random((50, n_columns)))


def table(runs, methods):
    """Every reference, in 5 s (30 s above 10,000 rows)."""
    instances = runs.instances("best_known.csv")
    print_header(
        ["search", "mean excess %", "worst %", "references reached", "proven optima", "median s", "total s"]
    )
    for method in methods or SEARCHES:
        fits = [
            runs.fit("table", method, it, lambda rows: 30 if len(rows) > 10_000 else 5, ROUNDING)
            for it in instances
        ]
        excess, seconds, reached = np.array(fits).T
        proven = [
            abs(fit[0]) < 1e-7 for fit, it in zip(fits, instances, strict=True) if it["proven"] == "true"
        ]
        counts = f"{reached.sum():.0f} of {len(fits)}", f"{sum(proven)} of {len(proven)}"
        print_row([method, excess.mean(), excess.max(), *counts, np.median(seconds), seconds.sum()])
        for (above, _, hit), it in zip(fits, instances, strict=True):
            if not hit:
                print(f"{method} on {it['dataset']}, k={it['k']}: {above:.5f}% above", file=sys.stderr)


def hg_means(runs, methods):
    """One core, to within 0.01% of HG-means' objective, in at most its time."""
    hc.set_threads(1)
    instances = runs.instances("hg_means.csv")
    print_header(["search", "reached", "median share of HG-means' time", "within a fifth"])
    for method in methods or SEARCHES:
        shares = []
        for it in instances:
            allowed = float(it["seconds"])
            _, seconds, reached = runs.fit("hg-means", method, it, lambda _, limit=allowed: limit, 1e-4)
            shares.append(seconds / allowed if reached else np.inf)
        shares = np.array(shares)
        print_row(
            [
                method,
                f"{np.isfinite(shares).sum()} of {len(shares)}",
                np.median(shares),
                (shares <= 0.2).sum(),
            ]
        )


def ablation(runs, methods):
    """Time to within 0.01% of the reference. A miss counts as the time limit."""
    instances = [it for it in runs.instances("best_known.csv") if it["k"] in HARD.get(it["dataset"], ())]
    print_header(["search", "reached", "geometric mean s", "mean s", "mean excess %"])
    for method in methods or CONTENDERS:
        fits = [
            runs.fit("ablation", method, it, lambda _: ABLATION_SECONDS, 1e-4, seed)
            for it in instances
            for seed in range(ABLATION_SEEDS)
        ]
        excess, seconds, reached = np.array(fits).T
        seconds = np.where(reached, seconds, ABLATION_SECONDS)
        typical = np.exp(np.log(seconds).mean())
        print_row([method, f"{reached.sum():.0f} of {len(fits)}", typical, seconds.mean(), excess.mean()])


def fit_on_ranks(n_ranks, path, *options):
    """Through the command line, with one thread a rank. The seconds leave out reading and compiling."""
    result = path.with_name("result.h5")
    launch = "mpiexec", "-n", n_ranks, sys.executable, "-m", "hpcclust"
    fit = "fit", path, "-o", result, "--threads", 1, "--seed", 0, "--quiet"
    subprocess.run([str(word) for word in (*launch, *fit, *options)], stdout=subprocess.DEVNULL, check=True)
    model = hc.load_model(result)
    seconds = sum(model.run_["timings"][part] for part in ("computing", "communicating", "waiting"))
    return {"seconds": seconds, "objective": model.inertia_, "n_evals": getattr(model, "n_evals_", None)}


def fit_scikit_learn(path):
    from sklearn.cluster import KMeans

    rows = hc.load(path, dataset="points").local_rows()
    seconds, model = timed(lambda: KMeans(100, random_state=0).fit(rows))
    # Its own inertia_ is added up in float32.
    return {
        "seconds": seconds,
        "objective": NearestCenters(hc.Dataset.private(rows), model.cluster_centers_).objective(),
    }


def large(runs, methods, n_blobs=300, spread=2.0):
    """10M x 16, k=100, on 2 ranks, in at most twice the time of one default scikit-learn fit."""
    with tempfile.TemporaryDirectory() as folder:
        hc.generate(path := Path(folder) / "large.h5", 10_000_000, 16, n_blobs, spread=spread)
        fits = {}

        def measure(name, work, *arguments):
            fits[name] = runs.remembered(f"large/{n_blobs}/{name}", lambda: work(*arguments))

        measure("scikit-learn", fit_scikit_learn, path)
        measure("ten restarts", fit_on_ranks, 2, path, "-k", 100, "--n-init", 10)
        limit = min(LARGE_SECONDS, 2 * fits["scikit-learn"]["seconds"])
        for method in methods or SEARCHES:
            measure(method, fit_on_ranks, 2, path, "-k", 100, "--method", method, "--time-limit", limit)
    print_header(["method", "seconds", "objective", "against ten restarts %"])
    for name, fit in fits.items():
        change = 100 * (fit["objective"] / fits["ten restarts"]["objective"] - 1)
        print_row([name, fit["seconds"], f"{fit['objective']:.10g}", change])


def ranks(runs, methods):
    """Evaluations in the same time on 2 ranks and on 1, each with one thread."""
    print_header(["instance", "search", "1 rank", "2 ranks", "ratio"])
    for dataset, k in ("pcb3038", 100), ("letter", 50):
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "rows.npy", runs.rows(dataset))
            for method in methods or SEARCHES:
                options = "-k", k, "--method", method, "--time-limit", RANKS_SECONDS
                one, two = (
                    runs.remembered(
                        f"ranks/{dataset}/{method}/{count}",
                        functools.partial(fit_on_ranks, count, path, *options),
                    )["n_evals"]
                    for count in (1, 2)
                )
                print_row([f"{dataset}, k={k}", method, one, two, two / one])


def main():
    benchmarks = {
        "table": table,
        "hg-means": hg_means,
        "ablation": ablation,
        "large": large,
        "large-separate": functools.partial(large, n_blobs=100, spread=4.0),
        "ranks": ranks,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--results", type=Path, default=Path("searches.jsonl"), metavar="FILE")
    parser.add_argument("--method", action="append", choices=CONTENDERS, help="default: all")
    arguments = parser.parse_args()
    if not arguments.data and not arguments.benchmark.startswith("large"):
        parser.error(f"{arguments.benchmark} needs --data")
    print(describe_machine())
    benchmarks[arguments.benchmark](Runs(arguments.data, arguments.results), arguments.method)


if __name__ == "__main__":
    main()
