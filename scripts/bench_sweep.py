"""Times every method and subcommand through Python, the command line and mpirun, and ranks the gaps.

The inputs are awkward on purpose, and nothing is tuned to them. Each measurement is a process of its
own, which gives its peak memory and a way to cut it short. Results are appended to a file, and a second
call measures only what that file lacks.
"""

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from sklearn import cluster, kernel_approximation, metrics, pipeline

import hpcclust as hc
from hpcclust.kernels.cache import compile_clock
from hpcclust.registry import METHODS, resolve


class Case(NamedTuple):
    n_rows: int
    width: int
    k: int
    reshape: Callable[[np.ndarray], np.ndarray] = np.asarray

    def rows(self) -> np.ndarray:
        random = np.random.default_rng(7)
        rows = random.standard_normal((self.n_rows, self.width), np.float32)
        centers = random.normal(0, 3, (min(self.k + 3, 500), self.width)).astype(np.float32)
        rows += centers[random.integers(len(centers), size=self.n_rows)]
        return self.reshape(rows)


CASES = {
    "150 rows": Case(150, 4, 3),
    "10k rows": Case(10_000, 10, 12),
    "100k rows": Case(100_000, 10, 12),
    "1M rows": Case(1_000_000, 10, 12),
    "10M rows": Case(10_000_000, 10, 12),
    "1 column": Case(100_000, 1, 12),
    "2,000 columns": Case(5_000, 2_000, 12),
    "k=2": Case(100_000, 10, 2),
    "k=5,000": Case(50_000, 10, 5_000),
    "float64": Case(100_000, 10, 12, np.float64),
    "integers": Case(100_000, 10, 12, lambda rows: (rows * 3).astype(np.int16)),
    "Fortran order": Case(100_000, 10, 12, np.asfortranarray),
    "sorted": Case(100_000, 10, 12, lambda rows: rows[rows[:, 0].argsort()]),
    "duplicated": Case(100_000, 10, 12, lambda rows: np.resize(rows[:199], rows.shape)),
    "heavy tails": Case(100_000, 10, 12, np.exp),
}
TEN_TIMES = [("10k rows", "100k rows"), ("100k rows", "1M rows"), ("1M rows", "10M rows")]
GENERATIONS = 2  # a search would otherwise run for as long as it keeps improving
SEARCHES = ("ant", "cuckoo", "gsa")
MATRIX_ROWS = 20_000  # peers that need all pairs are left out above this


def ours(task: str, rows: np.ndarray, k: int) -> Callable[[], object]:
    if task in METHODS:
        model = resolve(METHODS[task])()
        settings = {"n_clusters": k, "random_state": 0} | (
            {"max_iter": GENERATIONS} if task in SEARCHES else {}
        )
        model.set_params(**{name: value for name, value in settings.items() if name in model.get_params()})
        return partial(model.fit, rows)
    return after_fit(task, hc.KMeans, hc.silhouette_score, rows, k)


def after_fit(task: str, kind: type, silhouette: Callable, rows: np.ndarray, k: int) -> Callable[[], object]:
    model = kind(k, init="random", n_init=1, max_iter=1, random_state=0).fit(rows)
    return (
        partial(silhouette, rows, model.labels_)
        if task == "silhouette"
        else partial(getattr(model, task), rows)
    )


def peer(task: str, rows: np.ndarray, k: int) -> Callable[[], object]:
    if task == "kmeans":
        return partial(cluster.KMeans(k, random_state=0).fit, rows)
    if task == "kernel":
        features = kernel_approximation.Nystroem(n_components=min(256, len(rows)), random_state=0)
        return partial(pipeline.make_pipeline(features, cluster.KMeans(k, random_state=0)).fit, rows)
    if task == "kmedoids":
        import kmedoids

        return lambda: kmedoids.fasterpam(metrics.pairwise_distances(rows).T, k, random_state=0)
    if task == "fuzzy":
        import skfuzzy

        return partial(skfuzzy.cmeans, rows.T, k, 2.0, 1e-5, 300, seed=0)
    if task == "agglomerative":
        import fastcluster

        return partial(fastcluster.linkage_vector, rows, "ward")
    return after_fit(task, cluster.KMeans, metrics.silhouette_score, rows, k)


def has_peer(task: str, case: Case) -> bool:
    if task in ("kmedoids", "agglomerative", "silhouette"):
        return case.n_rows <= MATRIX_ROWS
    if task in ("fuzzy", "kernel"):
        return case.n_rows * case.k <= 200_000
    return task in ("kmeans", "predict", "transform")


def in_child(prepare: Callable, task: str, rows: np.ndarray, k: int, patience: float) -> dict:
    """Warm seconds and the memory added to the input's, or what went wrong."""
    mine, theirs = multiprocessing.Pipe()

    def measure() -> None:
        try:
            prepare(task, rows[:: max(1, len(rows) // 400)].copy(order="K"), min(k, 12))()
            work, before = prepare(task, rows, k), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            compiled, seconds = compile_clock.seconds, timed(work)[0]
            if seconds < 0.3 or compile_clock.seconds > compiled:
                seconds = timed(work, 2 if seconds < 0.3 else 1)[0]
            theirs.send(
                {
                    "seconds": seconds,
                    "MB": (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) >> 10,
                }
            )
        except Exception as error:
            theirs.send({"failure": f"{type(error).__name__}: {error}"})

    child = multiprocessing.get_context("fork").Process(target=measure)
    child.start()
    result = mine.recv() if mine.poll(patience) else {"failure": f"over {patience:g} s"}
    child.kill()
    child.join()
    return result


def through_python(arguments: argparse.Namespace, wanted: Callable[..., bool]):
    for name in arguments.cases:
        case = CASES[name]
        tasks = [task for task in arguments.tasks if wanted("python", task, name)]
        rows = case.rows() if tasks else None
        for task in tasks:
            result = in_child(ours, task, rows, case.k, arguments.patience)
            if has_peer(task, case):
                result["peer"] = in_child(peer, task, rows, case.k, arguments.patience).get("seconds")
            yield {"interface": "python", "task": task, "case": name, **result}


def commands(tasks: list[str]) -> dict[tuple[str, str], str]:
    listed = {}
    for task in (task for task in tasks if task in METHODS):
        k = "-k 12" if "n_clusters" in resolve(METHODS[task])().get_params() else ""
        budget = f"--max-iter {GENERATIONS}" if task in SEARCHES else ""
        listed[task, "100k rows"] = f"fit plain.h5 --method {task} {k} {budget} --seed 0 -o out.h5"
    return listed | {
        ("kmeans", "compressed"): "fit gzip.h5 -k 12 --seed 0 -o out.h5",
        ("kmeans", "cold cache"): "fit plain.h5 -k 12 --seed 0 -o out.h5",
        ("choose k", "100k rows"): "fit plain.h5 -k 8:16 --seed 0",
        ("predict", "100k rows"): "predict result.h5 plain.h5 -o out.h5",
        ("report", "100k rows"): "report result.h5 -o out.html",
        ("convert", "100k rows"): "convert plain.csv out.h5",
        ("generate", "1M rows"): "generate out.h5",
        ("compare", "10k rows"): "compare small.h5 -k 12 --methods cuckoo --seeds 2 --max-evals 200",
        ("doctor", "none"): "doctor",
    }


def through_commands(arguments: argparse.Namespace, wanted: Callable[..., bool]):
    with tempfile.TemporaryDirectory() as folder:
        rows = CASES["100k rows"].rows()
        for name, table, compression in [
            ("plain", rows, None),
            ("gzip", rows, "gzip"),
            ("small", rows[:10_000], None),
        ]:
            with h5py.File(f"{folder}/{name}.h5", "w") as file:
                file.create_dataset("points", data=table, compression=compression)
        np.savetxt(f"{folder}/plain.csv", rows, "%.6g", ",")
        program = [sys.executable, "-m", "hpcclust"]
        run = partial(subprocess.run, cwd=folder, capture_output=True, text=True)
        run([*program, *"fit plain.h5 -k 12 -o result.h5".split()], check=True)
        for (task, name), words in commands(arguments.tasks).items():
            for interface, launcher in (("command line", []), ("mpirun", ["mpiexec", "-n", "2"])):
                if wanted(interface, task, name):
                    cold = {"HPCCLUST_CACHE_DIR": f"{folder}/{interface}"} if name == "cold cache" else {}
                    seconds, done = timed(
                        partial(run, [*launcher, *program, *words.split()], env=os.environ | cold)
                    )
                    if "compiling kernels" in done.stderr and not cold:
                        seconds, done = timed(partial(run, done.args))
                    result = (
                        {"failure": done.stderr.strip()[-200:]} if done.returncode else {"seconds": seconds}
                    )
                    yield {"interface": interface, "task": task, "case": name, **result}


def summarize(results: list[dict]) -> None:
    found = {(result["interface"], result["task"], result["case"]): result for result in results}

    def cell(result: dict | None) -> str:
        if not result or "failure" in result:
            return "failed" if result else ""
        return f"{result['seconds']:.2g}" + (
            f" ({result['peer'] / result['seconds']:.1f}x)" if result.get("peer") else ""
        )

    tasks = list(dict.fromkeys(task for interface, task, _ in found if interface == "python"))
    print("\nPython: seconds (and the speed-up over the peer)\n")
    print_header(["input", *tasks])
    for name in CASES:
        print_row([name, *(cell(found.get(("python", task, name))) for task in tasks)])
    print("\nWhole processes: seconds\n")
    print_header(["task", "input", "command line", "mpirun -n 2"])
    for interface, task, name in found:
        if interface == "command line":
            print_row(
                [task, name, cell(found[interface, task, name]), cell(found.get(("mpirun", task, name)))]
            )
    print("\nTen times the rows: factor in time, and MB beyond the input\n")
    print_header(["task", *(f"to {larger}" for _, larger in TEN_TIMES)])
    for task in tasks:
        pairs = [[found.get(("python", task, name), {}) for name in pair] for pair in TEN_TIMES]
        print_row(
            [
                task,
                *(
                    f"{b['seconds'] / a['seconds']:.1f}x, {b['MB']}" if "MB" in a and "MB" in b else ""
                    for a, b in pairs
                ),
            ]
        )
    print("\nWorst gaps\n")
    raced = [
        (result["peer"] / result["seconds"], key)
        for key, result in found.items()
        if result.get("peer") and "MB" in result
    ]
    for ratio, (_, task, name) in sorted(raced)[:12]:
        print(f"{ratio:.2f}x  {task}, {name}")
    for (interface, task, name), result in found.items():
        if "failure" in result:
            print(f"failed  {task}, {name}, {interface}: {result['failure']}")


def main() -> None:
    all_tasks = [*METHODS, "predict", "transform", "silhouette"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file of JSON lines, created or continued")
    parser.add_argument("--tasks", nargs="+", choices=all_tasks, default=all_tasks)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--python-only", action="store_true")
    parser.add_argument("--patience", type=float, default=120, help="seconds for one measurement")
    arguments = parser.parse_args()
    arguments.results.touch()
    results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    done = {(result["interface"], result["task"], result["case"]) for result in results}
    print(describe_machine())
    for interface in [through_python] if arguments.python_only else [through_python, through_commands]:
        for result in interface(arguments, lambda *key: key not in done):
            results.append(result)
            with arguments.results.open("a") as file:
                print(json.dumps(result), file=file)
    summarize(results)


if __name__ == "__main__":
    main()
