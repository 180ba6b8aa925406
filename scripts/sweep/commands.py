"""Timing whole processes: the command line, alone and under mpirun."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from timing import timed

from hpcclust.registry import METHODS, resolve

from .contenders import GENERATIONS, SEARCHES
from .inputs import CASES

WAYS = {"command line": [], "mpirun": ["mpiexec", "-n", "2"], "cold cache": [], "scikit-learn": []}
PEER = """import sys, h5py, sklearn.cluster
model = sklearn.cluster.KMeans(int(sys.argv[2])).fit(h5py.File(sys.argv[1])["points"][()])
h5py.File("out.h5", "w").update(labels=model.labels_, centers=model.cluster_centers_)"""
FILES = [
    "150 rows",
    "10k rows",
    "100k rows",
    "10M rows",
    "2,000 columns",
    "k=5,000",
    "integers",
    "compressed",
]
SUBCOMMANDS = {
    ("choose k", "100k rows"): "fit INPUT -k 8:16 --seed 0",
    ("predict", "100k rows"): "predict result.h5 INPUT -o out.h5",
    ("report", "100k rows"): "report result.h5 -o out.html",
    ("convert", "100k rows"): "convert plain.csv out.h5",
    ("generate", "1M rows"): "generate out.h5",
    ("compare", "10k rows"): "compare INPUT -k 12 --methods cuckoo --seeds 2 --max-evals 200",
    ("scale", "100k rows"): "scale strong -k 12 -n 100k -d 10 --ranks 1,2 -o out",
    ("doctor", "none"): "doctor",
}


def _runs(tasks: list[str]) -> Iterator[tuple[str, str, str, list[str]]]:
    """The way, task, input and arguments of each."""
    for task in (task for task in tasks if task in METHODS):
        for name in FILES if task == "kmeans" else ["100k rows"]:
            k = str(CASES.get(name, CASES["100k rows"]).k)
            words = ["fit", f"{name}.h5", "--method", task, "--seed", "0", "-o", "out.h5"]
            words += ["-k", k] * ("n_clusters" in resolve(METHODS[task])().get_params())
            words += ["--max-iter", str(GENERATIONS)] * (task in SEARCHES)
            for way in ["command line", "mpirun"] + ["cold cache"] * (name == "100k rows"):
                yield way, task, name, ["-m", "hpcclust", *words]
            if task == "kmeans":
                yield "scikit-learn", task, name, ["-c", PEER, f"{name}.h5", k]
    for (task, name), line in SUBCOMMANDS.items():
        for way in ["command line"] + ["mpirun"] * (task != "scale"):
            yield (
                way,
                task,
                name,
                ["-m", "hpcclust", *(word.replace("INPUT", f"{name}.h5") for word in line.split())],
            )


def as_processes(tasks: list[str], wanted: Callable[[str, str, str], bool]) -> Iterator[dict]:
    if not (runs := [run for run in _runs(tasks) if wanted(*run[:3])]):
        return
    with tempfile.TemporaryDirectory() as folder:
        for name in FILES:
            rows, compression = (
                CASES.get(name, CASES["100k rows"]).rows(),
                "gzip" if name == "compressed" else None,
            )
            with h5py.File(f"{folder}/{name}.h5", "w") as file:
                file.create_dataset("points", data=rows, compression=compression)
        np.savetxt(f"{folder}/plain.csv", CASES["100k rows"].rows(), "%.6g", ",")
        run = partial(subprocess.run, cwd=folder, capture_output=True, text=True)
        run(
            [sys.executable, "-m", "hpcclust", "fit", "100k rows.h5", "-k", "12", "-o", "result.h5"],
            check=True,
        )
        for way, task, name, arguments in runs:
            Path(folder, "out.h5").unlink(missing_ok=True)  # hpcclust would not overwrite the peer's
            cold = {"HPCCLUST_CACHE_DIR": str(Path(folder, task))} if way == "cold cache" else {}
            seconds, done = timed(
                partial(run, [*WAYS[way], sys.executable, *arguments], env=os.environ | cold)
            )
            if "compiling kernels" in done.stderr and not cold:
                seconds, done = timed(partial(run, done.args))
            result = {"failure": done.stderr.strip()[-200:]} if done.returncode else {"seconds": seconds}
            yield {"way": way, "task": task, "case": name, **result}
