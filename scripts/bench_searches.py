"""The island searches on the k-means objective. docs/searches.md has the results.

    python scripts/bench_searches.py table|hg-means|ablation|ranks --data DIR
    python scripts/bench_searches.py unseen --data LABELLED
    python scripts/bench_searches.py shapes|large

DIR holds the instances as headerless NAME.csv or NAME.csv.gz, best_known.csv (dataset, k, objective, proven)
and hg_means.csv (dataset, k, objective, seconds). LABELLED holds NAME.csv with a header and the class last.
Finished runs are kept in --results and not repeated.
"""

import argparse
import csv
import functools
import itertools
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import numpy as np  # noqa: E402
from scipy.stats import wilcoxon  # noqa: E402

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
    "ant or gsa, ablated": functools.partial(hc.AntColony, ablate=True),  # both are left with single jumps
    "cuckoo, ablated": functools.partial(hc.CuckooSearch, ablate=True),
    "restarts": Restarts,
}
CONTROLS = {"ant": "ant or gsa, ablated", "gsa": "ant or gsa, ablated", "cuckoo": "cuckoo, ablated"}
HARD = {
    "liver": (30, 40),
    "u1060": (60, 80),
    "pcb3038": (60, 100),
    "image": (40, 60, 80),
    "page": (50, 60, 100),
}
UNSEEN = {
    "s1": (15,),
    "s2": (60,),
    "s4": (35,),
    "a2": (35, 120),
    "unbalance": (30,),
    "aggregation": (70,),
    "breast_cancer": (25,),
    "wholesale": (20,),
    "seeds": (30,),
    "50 separate blobs, 20,000 x 16": (50,),
    "30 blobs, 600 x 500": (20,),
    "log-normal, 10,000 x 5": (40,),
    "uniform, 5,000 x 8": (25,),
    "uniform, 4,000 x 3": (400,),
}
GENERATED = {
    "50 separate blobs, 20,000 x 16": lambda random: blobs(random, 20_000, 16, 50),
    "30 blobs, 600 x 500": lambda random: blobs(random, 600, 500, 30),
    "log-normal, 10,000 x 5": lambda random: random.lognormal(size=(10_000, 5)),
    "uniform, 5,000 x 8": lambda random: random.random((5000, 8)),
    "uniform, 4,000 x 3": lambda random: random.random((4000, 3)),
}
SHAPES = "100k rows", "1M rows", "1 column", "2,000 columns", "k=5,000"
ROUNDING = 1e-7  # of the references and of the sums
ABLATION_SECONDS, ABLATION_SEEDS, FEWER_SEEDS = 1.5, 10, 3
LONG_GENERATIONS = 60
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

    def labelled_rows(self, dataset):
        return np.genfromtxt(self._data / f"{dataset}.csv", delimiter=",", skip_header=1)[:, :-1]

    def remembered(self, key, work):
        if key not in self._done:
            self._done[key] = work()
            with open(self._results, "a") as file:
                print(json.dumps([key, self._done[key]]), file=file)
        return self._done[key]

    def fit(self, table, method, instance, limit, tolerance):
        """The excess in percent, the seconds of the whole fit, and whether it came within `tolerance`."""
        dataset, k, reference = instance["dataset"], instance["k"], instance["objective"]
        target = reference * (1 + tolerance)

        def work():
            rows = self.rows(dataset)
            warm_up(method, min(rows.shape[1], 40))
            model = CONTENDERS[method](k, time_limit=limit(rows), target=target, random_state=0)
            return timed(lambda: model.fit(rows).inertia_)

        seconds, objective = self.remembered(f"{table}/{method}/{dataset}/{k}", work)
        return max(0.0, 100 * (objective / reference - 1)), seconds, objective <= target


def blobs(random, n_rows, width, count):
    return random.normal(0, 4, (count, width))[random.integers(count, size=n_rows)] + random.normal(
        size=(n_rows, width)
    )


def cpu_fit(model, rows):
    """The CPU seconds on one thread, which other programs hardly disturb, and the objective."""
    hc.set_threads(1)
    started = time.process_time()
    with mock.patch("time.perf_counter", time.process_time):  # for a time limit
        objective = model.fit(rows).inertia_
    return time.process_time() - started, objective


@functools.cache
def warm_up(method, n_columns):
    CONTENDERS[method](3, max_iter=3, random_state=0).fit(np.random.default_rng(0).random((2000, n_columns)))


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

    def run(method, dataset, k, reference, seed):
        warm_up(method, 2)
        model = CONTENDERS[method](
            k, time_limit=ABLATION_SECONDS, target=reference * 1.0001, random_state=seed
        )
        seconds, objective = cpu_fit(model, runs.rows(dataset))
        return seconds, max(0.0, 100 * (objective / reference - 1))

    # Those that seldom reach the reference are slow, and need few runs to be told apart.
    fits = {method: [] for method in methods or CONTENDERS}
    for seed, it, method in itertools.product(range(ABLATION_SEEDS), instances, fits):
        if seed < FEWER_SEEDS or method not in ("cuckoo, ablated", "restarts"):
            case = method, it["dataset"], it["k"], it["objective"], seed
            fits[method].append(runs.remembered(f"ablation/{case}", functools.partial(run, *case)))
    print_header(["search", "reached", "geometric mean s", "mean excess %", "p against its ablation"])
    for method, found in fits.items():
        (seconds, excess), control = np.array(found).T, np.array(fits.get(CONTROLS.get(method), []))
        p_value = wilcoxon(np.log(seconds[: len(control)] / control[:, 0])).pvalue if len(control) else ""
        reached = f"{(excess <= 0.01).sum()} of {len(found)}"
        print_row([method, reached, np.exp(np.log(seconds).mean()), excess.mean(), p_value])


def unseen(runs, methods):
    """Default fits of data that nothing was tuned on, against the best of them and of a longer search."""
    contenders = {
        "KMeans": functools.partial(hc.KMeans, random_state=0),
        "100 restarts": functools.partial(hc.KMeans, n_init=100, random_state=0),
        **{method: functools.partial(CONTENDERS[method], random_state=0) for method in methods or SEARCHES},
        "longer": functools.partial(hc.AntColony, n_islands=8, max_iter=LONG_GENERATIONS, random_state=1),
    }
    for method in SEARCHES:
        warm_up(method, 2)
    print_header(["data", "k", *(f"{name}: excess %, s" for name in contenders)])
    table = []
    for dataset, ks in UNSEEN.items():
        rows = (
            GENERATED[dataset](np.random.default_rng(0))
            if dataset in GENERATED
            else runs.labelled_rows(dataset)
        )
        for k in ks:
            fits = [
                runs.remembered(f"unseen/{dataset}/{k}/{name}", functools.partial(cpu_fit, kind(k), rows))
                for name, kind in contenders.items()
            ]
            seconds, objectives = np.array(fits).T
            table.append(100 * (objectives / objectives.min() - 1))
            print_row([dataset, k, *map("{:.4f}, {:.2f}".format, table[-1], seconds)])
    for name, summary in ("mean", np.mean), ("worst", np.max):
        print_row([name, "", *summary(table, axis=0)])


def shapes(runs, methods):
    """Wall-clock seconds and the objective against KMeans, on the awkward inputs of bench_sweep.py."""
    from sweep.inputs import CASES

    def measure(key, model, rows):
        return runs.remembered(f"shapes/{key}", lambda: timed(lambda: model.fit(rows).inertia_))

    budgets = {"2 generations": {"max_iter": 2}, "time_limit=2": {"time_limit": 2}, "default": {}}
    print_header(["input", "search", "KMeans s", *(f"{name}: s, %" for name in budgets)])
    for shape, method in itertools.product(SHAPES, methods or SEARCHES):
        rows, k = CASES[shape].rows(), CASES[shape].k

        hc.KMeans(8).fit(rows[:2000]), CONTENDERS[method](3, max_iter=3).fit(rows[:2000])  # loads the kernels
        plain_seconds, plain = measure(f"{shape}/KMeans", hc.KMeans(k, random_state=0), rows)
        fits = [
            measure(f"{shape}/{method}/{name}", CONTENDERS[method](k, random_state=0, **budget), rows)
            for name, budget in budgets.items()
        ]
        print_row(
            [shape, method, plain_seconds, *(f"{s:.3g}, {100 * (it / plain - 1):+.3f}" for s, it in fits)]
        )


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


def large(runs, methods):
    """10M x 16, k=100, on 2 ranks, in at most twice the time of one default scikit-learn fit."""
    with tempfile.TemporaryDirectory() as folder:
        hc.generate(path := Path(folder) / "large.h5", 10_000_000, 16, 300, spread=2.0)
        fits = {}

        def measure(name, work, *arguments):
            fits[name] = runs.remembered(f"large/{name}", lambda: work(*arguments))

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
        "unseen": unseen,
        "shapes": shapes,
        "ranks": ranks,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--data", type=Path, metavar="DIR")
    parser.add_argument("--results", type=Path, default=Path("searches.jsonl"), metavar="FILE")
    parser.add_argument("--method", action="append", choices=CONTENDERS, help="default: all")
    arguments = parser.parse_args()
    if not arguments.data and arguments.benchmark not in ("large", "shapes"):
        parser.error(f"{arguments.benchmark} needs --data")
    print(describe_machine())
    benchmarks[arguments.benchmark](Runs(arguments.data, arguments.results), arguments.method)


if __name__ == "__main__":
    main()
