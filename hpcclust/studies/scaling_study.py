"""Running a scaling study: a launch for each rank count and repeat, from a process that is no rank itself."""

import contextlib
import dataclasses
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import joblib

from hpcclust.engine.estimator import Clusterer
from hpcclust.errors import InputError
from hpcclust.parallel import failure
from hpcclust.parallel.launcher import launch
from hpcclust.parallel.starting import OVERSUBSCRIBE, launch_command
from hpcclust.registry import method_name
from hpcclust.studies import scaling_launch
from hpcclust.studies.scaling import Point, curve

log = logging.getLogger("hpcclust")

DEFAULT_ROWS, DEFAULT_COLUMNS, DEFAULT_CLUSTERS, DEFAULT_ITERATIONS = 1_000_000, 32, 64, 20
SPREAD = 0.5  # overlapping clusters, on which iterations do not run out of work


def with_fixed_work(estimator: Clusterer, given: Collection[str], by: str | None) -> Clusterer:
    """Turn off the stopping rules that were not `given`, so that every launch does the same iterations."""
    known = estimator.get_params()
    if known.get("time_limit") is not None:
        raise InputError("a time limit would give each rank count different work: use --max-iter instead")
    if by == "islands" and "n_islands" not in known:
        raise InputError(f"{method_name(estimator)} has no islands; a weak study can grow its rows only")
    fixed = {"max_iter": DEFAULT_ITERATIONS, "tol": 0.0, "patience": None, "random_state": 0}
    fixed |= {"n_islands": 1} if by == "islands" else {}
    return estimator.set_params(
        **{name: fixed[name] for name in fixed if name in known and name not in given}
    )


@dataclasses.dataclass
class Study:
    """A weak study grows `by` "rows" or "islands". Without an `input`, data is generated within `folder`."""

    estimator: Clusterer
    by: str | None = None
    input: str | None = None
    dataset: str | None = None
    rows: int | None = None
    columns: int | None = None
    folder: str = "."  # which all nodes must see
    threads: int = 1
    memory_limit: str | None = None
    launcher: str | None = None

    def run(self, ranks: Sequence[int] | None = None, repeats: int = 3) -> list[Point]:
        """Raises CalledProcessError if a launch fails."""
        if launch().size > 1:
            failure.report_from_first_task_only()
            raise InputError("scale starts its own ranks: run it without mpirun or srun")
        if self.input and (self.rows or self.columns):
            raise InputError("--rows and --columns describe generated data, so they do not go with an INPUT")
        ranks = ranks or self._default_ranks()
        with self._input_file(max(ranks)) as path:
            # Round robin, so that a drift in the machine's speed reaches all rank counts alike.
            launches = [self._time(path, count, max(ranks)) for count in [*ranks] * repeats]
        return curve(launches, is_weak=bool(self.by))

    def _default_ranks(self) -> list[int]:
        most = int(os.environ.get("SLURM_NTASKS", 0)) or max(2, joblib.cpu_count() // self.threads)
        return sorted({most, *(1 << power for power in range(most.bit_length()))})

    @contextlib.contextmanager
    def _input_file(self, most_ranks: int) -> Iterator[str]:
        if self.input:
            yield self.input
            return
        n_rows = (self.rows or DEFAULT_ROWS) * (most_ranks if self.by == "rows" else 1)
        k = min(n_rows, getattr(self.estimator, "n_clusters", None) or DEFAULT_CLUSTERS)
        with tempfile.TemporaryDirectory(prefix=".scale", dir=self.folder) as folder:
            path = os.path.abspath(f"{folder}/points.h5")
            shape = "-n", n_rows, "-d", self.columns or DEFAULT_COLUMNS, "-k", k, "--spread", SPREAD
            self._launch(most_ranks, "hpcclust", "generate", path, *shape)
            yield path

    def _time(self, path: str, ranks: int, most_ranks: int) -> dict[str, Any]:
        method, parameters = method_name(self.estimator), self.estimator.get_params()
        task = scaling_launch.Task(
            method,
            parameters,
            self.by,
            path,
            self.dataset,
            ranks,
            most_ranks,
            self.threads,
            self.memory_limit,
        )
        started = time.perf_counter()
        printed = self._launch(ranks, scaling_launch.__name__, json.dumps(task))
        if not (report := printed.partition(scaling_launch.MARK)[2]):
            raise InputError(f"the launch of {ranks} rank(s) reported nothing; check --launcher")
        measured = json.loads(report.splitlines()[0])
        measured["startup"] = time.perf_counter() - started - measured.pop("working")
        log.info("%d rank(s): %.3g s", ranks, measured["seconds"])
        return measured

    def _launch(self, ranks: int, module: str, *words: object) -> str:
        launcher = launch_command(ranks, self.threads, self.launcher)
        return subprocess.run(
            [*launcher, sys.executable, "-m", module, *map(str, words)],
            env={**OVERSUBSCRIBE, **os.environ},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
