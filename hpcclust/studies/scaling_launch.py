"""The program that the ranks of a scaling study run. It prints what one fit took."""

import copy
import json
import socket
import sys
import time
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import joblib

from hpcclust.arrays import Array
from hpcclust.data.dataset import Dataset
from hpcclust.data.memory import set_memory_limit
from hpcclust.data.source import Source
from hpcclust.engine.estimator import Clusterer
from hpcclust.errors import InputError
from hpcclust.io.load import load
from hpcclust.parallel import failure
from hpcclust.parallel.team import Team
from hpcclust.parallel.threads import set_threads, thread_count, usable_cores
from hpcclust.parallel.world import team_for
from hpcclust.registry import METHODS, resolve

MARK = "hpcclust scale: "  # begins the line of the report, among whatever the launcher prints


class Task(NamedTuple):
    method: str
    parameters: dict[str, Any]
    by: str | None
    path: str
    dataset: str | None
    ranks: int
    most_ranks: int
    threads: int
    memory_limit: str | None


def run(task: Task) -> None:
    team = team_for()
    if team.size != task.ranks:
        raise InputError(f"the launcher was asked for {task.ranks} ranks, but started {team.size}")
    set_threads(task.threads)
    set_memory_limit(task.memory_limit)
    grown = ("n_islands", "max_evals") if task.by == "islands" else ()
    settings = {
        name: value * team.size if value and name in grown else value
        for name, value in task.parameters.items()
    }
    estimator = resolve(METHODS[task.method])(**settings)
    started = time.perf_counter()
    data = load(task.path, task.dataset)
    if task.by == "rows":
        assert data.source
        source = FirstRows(data.source, data.n_rows // task.most_ranks * team.size)
        del data
        data = Dataset.from_source(source, team)
    measured = measure_fit(estimator, data)
    if team.rank == 0:
        print(MARK + json.dumps({**measured, "working": time.perf_counter() - started}), flush=True)


class FirstRows:
    """A Source cut short."""

    def __init__(self, source: Source, n_rows: int) -> None:
        self._source = source
        self.n_rows, self.n_columns, self.dtype = n_rows, source.n_columns, source.dtype
        self.chunk_rows, self.description = source.chunk_rows, source.description

    def read(self, start: int, out: Array) -> None:
        self._source.read(start, out)


def measure_fit(estimator: Clusterer, data: Dataset) -> dict[str, Any]:
    """Collective. Times one fit, after a short one that loads or compiles its kernels."""
    warm_up = copy.deepcopy(estimator)
    if "max_iter" in warm_up.get_params():
        warm_up.set_params(max_iter=2)
    warm_up.fit(copy.copy(data))  # on a copy, so that the timed fit surveys the data itself
    del warm_up
    is_oversubscribed = _is_oversubscribed(data.team)  # also lines the ranks up
    timings = dict(estimator.fit(data).run_["timings"])
    del timings["compiling"]
    loading = data.team.allgather(data.read_seconds)
    return {
        "ranks": data.team.size,
        "threads": thread_count(),
        "rows": data.n_rows,
        "islands": estimator.get_params().get("n_islands"),
        "iterations": int(estimator.n_iter_),
        "objective": float(estimator.inertia_),
        **timings,
        "seconds": sum(timings.values()) - sum(loading) / len(loading),
        "oversubscribed": is_oversubscribed,
    }


def _is_oversubscribed(team: Team) -> bool:
    """Whether the threads of any rank, or of any host, outnumber the cores that they may use."""
    cores: dict[str, set[int]] = defaultdict(set)
    threads: Counter[str] = Counter()
    for host, its_cores in team.allgather((socket.gethostname(), usable_cores())):
        cores[host] |= its_cores
        threads[host] += thread_count()
    here, mine, allowed = socket.gethostname(), len(usable_cores()), joblib.cpu_count()
    capacity = allowed if allowed < mine else len(cores[here])  # a container's CPU quota
    return team.any(thread_count() > mine or threads[here] > capacity)


if __name__ == "__main__":
    try:
        run(Task(*json.loads(sys.argv[1])))
    except InputError as error:
        message = f"hpcclust: error: {error}"
        failure.fail(error, lambda: print(message, file=sys.stderr), InputError.STATUS)
        sys.exit(InputError.STATUS)
