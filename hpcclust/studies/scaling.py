"""Scaling studies: what one launch measures, and the curve that the launches make."""

from __future__ import annotations

import copy
import socket
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import joblib

from hpcclust.errors import InputError
from hpcclust.parallel.threads import thread_count, usable_cores

if TYPE_CHECKING:
    from hpcclust.arrays import Array
    from hpcclust.data.dataset import Dataset
    from hpcclust.data.source import Source
    from hpcclust.engine.estimator import Clusterer
    from hpcclust.parallel.team import Team

DEFAULT_ITERATIONS = 20
PARTS = ("startup", "reading", "computing", "communicating", "waiting")


class Point(NamedTuple):
    """The launch with the median time among the repeats at one rank count. Times are in seconds."""

    ranks: int
    threads: int
    rows: int
    islands: int | None
    iterations: int
    objective: float
    startup: float
    reading: float
    computing: float
    communicating: float
    waiting: float
    seconds: float  # of the fit: without start-up, and without reading unless the data is streamed
    fastest: float
    slowest: float
    speedup: float
    efficiency: float
    karp_flatt: float | None
    oversubscribed: bool


def with_fixed_work(estimator: Clusterer, given: Iterable[str]) -> Clusterer:
    """Turn off the stopping rules that were not `given`, so that every launch does the same iterations."""
    known = estimator.get_params()
    if known.get("time_limit") is not None:
        raise InputError("a time limit would give each rank count different work: use --max-iter instead")
    fixed = {"max_iter": DEFAULT_ITERATIONS, "tol": 0.0, "patience": None, "random_state": 0}
    return estimator.set_params(**{name: fixed[name] for name in (fixed.keys() & known.keys()) - set(given)})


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


def curve(launches: Iterable[Mapping[str, Any]], is_weak: bool) -> list[Point]:
    """Speed-up is relative to the least rank count; in a weak study it is scaled by the growth in work."""
    repeats = defaultdict(list)
    for launch in sorted(launches, key=lambda launch: (launch["ranks"], launch["seconds"])):
        repeats[launch["ranks"]].append(launch)
    points: list[Point] = []
    for runs in repeats.values():
        median = runs[len(runs) // 2]
        base = points[0]._asdict() if points else median
        growth = median["ranks"] / base["ranks"]
        speedup = base["seconds"] / median["seconds"] * (growth if is_weak else 1)
        points.append(
            Point(
                **median,
                fastest=runs[0]["seconds"],
                slowest=runs[-1]["seconds"],
                speedup=speedup,
                efficiency=speedup / growth,
                karp_flatt=(1 / speedup - 1 / growth) / (1 - 1 / growth) if points else None,
            )
        )
    return points


def remarks(points: list[Point], is_weak: bool) -> list[str]:
    found = []
    if any(point.oversubscribed for point in points):
        found.append("* oversubscribed: more threads than cores, so this point says nothing about scaling")
    if len({point.iterations for point in points}) > 1:
        found.append("the work is not equal: some fits converged early; lower --max-iter")
    if not is_weak and len(points) > 1:
        is_same = len({point.objective for point in points}) == 1
        found.append(f"the objective is {'the same' if is_same else 'NOT the same'} at every rank count")
    return found
