"""Timing warm calls from Python: in one process beside the peers, and on two ranks."""

import json
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from timing import timed

import hpcclust as hc
from hpcclust.kernels.cache import compile_clock

from .contenders import JUDGES, objective, ours, peers
from .inputs import CASES

PATIENCE = 120  # seconds


def _peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def _warm_seconds(work: Callable, agree: Callable[[float], float] = float) -> tuple[float, object]:
    """The least of more runs the shorter they are. A run that compiled does not count."""
    compiled = compile_clock.seconds
    seconds, result = timed(work)
    if agree(compile_clock.seconds - compiled):
        seconds, result = timed(work)
    repeats = min(10, int(0.4 / agree(seconds)))
    return min(seconds, timed(work, repeats)[0]) if repeats else seconds, result


def _in_child(prepare: Callable, task: str, rows: np.ndarray, k: int, patience: float) -> dict:
    """A process of its own gives the peak memory, and a way to cut a contender short."""
    mine, theirs = multiprocessing.Pipe()

    def measure() -> None:
        os.setpgrp()  # so that any workers that a contender starts end with it
        try:
            prepare(rows[:: max(1, len(rows) // 60)].copy(order="K"), 2)()
            work, before = prepare(rows, k), _peak_megabytes()
            theirs.send({})
            seconds, result = _warm_seconds(work)
            theirs.send({"seconds": seconds, "MB": _peak_megabytes() - before})
            theirs.send({"objective": objective(task, rows, result)} if task in JUDGES else {})
        except Exception as error:
            theirs.send({"failure": f"{type(error).__name__}: {error}"})

    child, found = multiprocessing.get_context("fork").Process(target=measure), {}
    child.start()
    for limit in (PATIENCE, patience, PATIENCE):
        found |= mine.recv() if mine.poll(limit) else {"seconds": limit, "failure": "cut short"}
        if "failure" in found:
            break
    os.killpg(child.pid, signal.SIGKILL)
    child.join()
    return found


def in_one_process(name: str, tasks: list[str]) -> Iterator[dict]:
    case, rows = CASES[name], CASES[name].rows()
    for task in tasks:
        found = _in_child(partial(ours, task), task, rows, case.k, PATIENCE)
        # A peer that takes several times as long is cut short, and its time is then a lower bound.
        patience = max(1.5, min(10 * found.get("seconds", 0), 3 * found.get("seconds", 0) + 2))
        raced = {
            peer: _in_child(prepare, task, rows, case.k, patience)
            for peer, prepare in peers(task, case).items()
        }
        yield {"task": task, **found, "peers": raced}


def on_two_ranks(name: str, tasks: list[str]) -> Iterator[dict]:
    command = ["mpiexec", "-n", "2", sys.executable, "-m", __name__, name, *tasks]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True, check=True
    )
    return map(json.loads, done.stdout.splitlines())


def _as_a_rank(name: str, *tasks: str) -> None:
    from mpi4py.MPI import COMM_WORLD, MAX

    rows = CASES[name].rows()
    for task in tasks:
        work = ours(task, rows, CASES[name].k, hc.scatter)
        COMM_WORLD.barrier()
        seconds, _ = _warm_seconds(work, partial(COMM_WORLD.allreduce, op=MAX))
        if COMM_WORLD.rank == 0:
            print(json.dumps({"task": task, "seconds": seconds}), flush=True)


if __name__ == "__main__":
    _as_a_rank(*sys.argv[1:])
