"""The figures of docs/kmeans.md. Needs the bench extra and a quiet machine."""

from timing import describe_machine, free_the_peers, print_header, print_row, timed

free_the_peers()

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from machine_limits import products_a_second, reading_seconds

import hpcclust as hc

SHAPES = [
    (2_000_000, 3, 64),
    (4_000_000, 8, 8),
    (1_000_000, 16, 64),
    (400_000, 64, 256),
    (200_000, 128, 1024),
    (50_000, 768, 256),
    # Nothing was tuned on these.
    (1_500_000, 5, 30),
    (2_000_000, 12, 5),
    (600_000, 28, 100),
    (200_000, 100, 150),
    (100_000, 200, 500),
    (30_000, 1024, 100),
]
ITERATIONS = 20


def make(kind: str, n_rows: int, width: int, k: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Rows and k of them to start from. Clusters have standard deviation 1."""
    random = np.random.default_rng(0)
    if kind == "uniform":
        rows = random.random((n_rows, width), dtype)
    else:
        # Overlapping centres are about 4 apart at any width, so no shape converges within 20 iterations.
        overlapping = 3 / np.sqrt(width) * max(1, k ** (1 / width) / 2)
        spread = overlapping if kind == "overlapping" else 6 * max(1, k ** (1 / width))
        rows = random.standard_normal((n_rows, width), dtype)
        rows += random.normal(0, spread, (k, width)).astype(dtype)[random.integers(k, size=n_rows)]
    return rows, rows[random.choice(n_rows, k, replace=False)]


def fit_with(estimator: type, rows: object, start: np.ndarray) -> object:
    return estimator(len(start), init=start, n_init=1, max_iter=ITERATIONS, tol=0).fit(rows)


def fit_faiss(rows: np.ndarray, start: np.ndarray) -> None:
    """faiss computes in float32 whatever it is given, and is told not to subsample."""
    import faiss

    model = faiss.Kmeans(rows.shape[1], len(start), niter=ITERATIONS, max_points_per_centroid=len(rows))
    model.train(rows, init_centroids=start.astype(np.float32))


def peers() -> dict:
    from sklearn.cluster import KMeans
    from sklearnex.cluster import KMeans as IntelKMeans

    return {
        "scikit-learn": partial(fit_with, KMeans),
        "intelex": partial(fit_with, IntelKMeans),
        "faiss": fit_faiss,
    }


def cases(arguments: argparse.Namespace):
    for dtype in arguments.dtypes:
        for n_rows, width, k in (SHAPES[number] for number in arguments.shapes):
            yield f"{n_rows:,} x {width}, k={k}", dtype, *make(arguments.kind, n_rows, width, k, dtype)


def lloyd(arguments: argparse.Namespace) -> None:
    """The same start and 20 iterations, beside each peer."""
    contenders, ratios = {"hpcclust": partial(fit_with, hc.KMeans), **peers()}, []
    print_header(["shape", "type", *(f"{name} s" for name in contenders), "speed-up"])
    for shape, dtype, rows, start in cases(arguments):
        for fit in contenders.values():
            fit(rows[: 40 * len(start)], start)
        # Taking turns, all contenders meet the same spells of a busy host.
        rounds = [
            [timed(partial(fit, rows, start))[0] for fit in contenders.values()]
            for _ in range(arguments.repeats)
        ]
        seconds = np.min(rounds, axis=0)
        ratios.append(min(seconds[1:]) / seconds[0])
        print_row([shape, dtype, *seconds, ratios[-1]])
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, least {min(ratios):.2f}")


def limits(arguments: argparse.Namespace) -> None:
    """The fit of `lloyd` beside what its passes would take at the machine's limits, skipping nothing."""
    floats, bytes_ = products_a_second(in_bytes=False), products_a_second(in_bytes=True)
    print(f"products a second: {floats:.3g} in float32, {bytes_:.3g} in bytes")
    print_header(["shape", "type", "hpcclust s", "reading s", "float32 s", "bytes s", "over the limit"])
    passes = ITERATIONS + 1  # the last labels the rows
    for shape, dtype, rows, start in cases(arguments):
        seconds = timed(partial(fit_with, hc.KMeans, rows, start), arguments.repeats + 1)[0]
        reading, products = passes * reading_seconds(rows), passes * rows.size * len(start)
        over = seconds / max(reading, products / bytes_)
        print_row([shape, dtype, seconds, reading, products / floats, products / bytes_, over])


def ranks(arguments: argparse.Namespace) -> None:
    """hpcclust alone on scattered rows. Run it under mpirun."""
    for shape, dtype, rows, start in cases(arguments):
        fit_with(hc.KMeans, hc.scatter(rows[: 40 * len(start)]), start)
        # A new Dataset each time, so that the checking pass is timed too.
        runs = [
            timed(partial(fit_with, hc.KMeans, hc.scatter(rows), start)) for _ in range(arguments.repeats)
        ]
        if hc.scatter(start).team.rank == 0:
            layout = f"{runs[0][1].run_['ranks']} x {hc.thread_count()}"
            print_row([shape, dtype, layout, min(seconds for seconds, _ in runs)])


def approximate(arguments: argparse.Namespace) -> None:
    """SuperKMeans in flat mode on all rows. It takes no start, so both begin from random rows."""
    from superkmeans import SuperKMeans

    print_header(["shape", "hpcclust s", "SuperKMeans s", "speed-up", "its objective / ours"])
    for shape, _, rows, start in cases(arguments):
        fit_with(hc.KMeans, rows[: 40 * len(start)], start)
        ours, model = timed(partial(fit_with, hc.KMeans, rows, start))
        settings = {
            "iters": ITERATIONS,
            "sampling_fraction": 1.0,
            "early_termination": False,
            "hierarchical": False,
        }
        peer = SuperKMeans(len(start), rows.shape[1], max_points_per_cluster=len(rows), **settings)
        theirs, centers = timed(partial(peer.train, rows))
        objective, model.cluster_centers_ = model.inertia_, centers
        print_row([shape, ours, theirs, theirs / ours, f"{-model.score(rows) / objective:.4f}"])


def default(arguments: argparse.Namespace) -> None:
    """Default settings, seeding included, as means over seeds."""
    from sklearn.cluster import KMeans

    problems = [
        (f"{arguments.kind}, 1,000,000 x 16", make(arguments.kind, *SHAPES[2], "float32")[0], [64], 3)
    ]
    if arguments.data:
        read = partial(np.loadtxt, delimiter=",")
        problems = [
            ("shuttle", read(arguments.data / "mssc/shuttle.csv.gz"), [7, 25], 10),
            ("page", read(arguments.data / "mssc/page.csv"), [5, 20], 10),
            ("unbalance", read(arguments.data / "labelled/unbalance.csv", skiprows=1)[:, :2], [8], 10),
        ]
    print_header(["data", "k", "hpcclust s", "scikit-learn s", "speed-up", "objective, against scikit-learn"])
    for name, rows, ks, n_seeds in problems:
        for k in ks:
            means = []
            for kind in (hc.KMeans, KMeans):
                kind(k, max_iter=2).fit(rows[:100_000])
                runs = [timed(partial(kind(k, random_state=seed).fit, rows)) for seed in range(n_seeds)]
                means.append(np.mean([(seconds, -judge(model, rows)) for seconds, model in runs], axis=0))
            (ours, our_objective), (theirs, their_objective) = means
            print_row([name, k, ours, theirs, theirs / ours, f"{our_objective / their_objective - 1:+.2%}"])


def judge(model: object, rows: np.ndarray) -> float:
    """Minus the objective in float64, which scikit-learn's own inertia is not on float32 rows."""
    centers = model.cluster_centers_.astype(np.float64)
    return -np.square(rows - centers[model.labels_]).sum()


def process(arguments: argparse.Namespace) -> None:
    """Whole processes: compiling, starting, and peak memory."""
    with tempfile.TemporaryDirectory() as folder:

        def run(*words: object, launcher: tuple[str, ...] = ()) -> tuple[float, tuple[str, int]]:
            command = [*launcher, sys.executable, "-m", "hpcclust", *map(str, words)]
            environment = {**os.environ, "HPCCLUST_CACHE_DIR": folder + "/cache"}

            def wait() -> tuple[str, int]:
                with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as child:
                    return child.stdout.read(), os.wait4(child.pid, 0)[2].ru_maxrss * 1024

            return timed(wait)

        for width in (16, 128):
            run("generate", f"{width}.h5", "-n", 100_000, "-d", width)
            for entry in Path(folder).glob("cache/*"):
                entry.unlink()
            fit = json.loads(run("fit", f"{width}.h5", "-k", 8, "--json", "-q")[1][0])
            print(f"first fit, {width} columns: compiling {fit['timings']['compiling']:.1f} s")
        run("generate", "small.h5", "-n", 5000)
        small = min(run("fit", "small.h5", "-k", 8, "-o", "result.h5", "-q")[0] for _ in range(3))
        print(f"small fit: {small:.2f} s")
        print(f"--help: {min(run('--help')[0] for _ in range(3)):.2f} s")
        for n_rows, width, k in [(40_000_000, 2, 64), (4_000_000, 64, 512)]:
            run("generate", "large.h5", "-n", n_rows, "-d", width, "-k", k)
            with h5py.File(folder + "/large.h5") as file:
                share = file["points"].nbytes / 2
            peak = run(
                "fit",
                "large.h5",
                "-k",
                k,
                "-o",
                "result.h5",
                "-q",
                "--max-iter",
                5,
                launcher=("mpiexec", "-n", "2"),
            )[1][1]
            allowed = 1.5 * share + 32 * n_rows / 2 + 400e6
            print(
                f"{n_rows:,} x {width}, k={k}: share {share / 1e6:.0f} MB, "
                f"peak {peak / 1e6:.0f} MB of {allowed / 1e6:.0f} MB"
            )


if __name__ == "__main__":
    tables = {table.__name__: table for table in (lloyd, limits, ranks, approximate, default, process)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--kind", choices=["overlapping", "separated", "uniform"], default="overlapping")
    parser.add_argument("--shapes", type=int, nargs="+", default=range(6), help="numbers from 0 to 11")
    parser.add_argument("--dtypes", nargs="+", default=["float32", "float64"])
    parser.add_argument("--repeats", type=int, default=3, help="each contender's best time counts")
    parser.add_argument("--data", type=Path, metavar="DIR", help="for `default`: the public data sets")
    parsed = parser.parse_args()
    print(describe_machine())
    tables[parsed.table](parsed)
