"""Ending the whole job when a rank dies of an exception. Otherwise the rest would wait for ever."""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

from hpcclust.parallel.launcher import launch

PATIENCE = 3.0  # seconds that a failed rank waits to learn whether the others failed too

_last_words: Any = None  # a communicator used for nothing else
_is_silent = False


def end_job_on_uncaught_error(comm: Any) -> None:
    """Collective. Called when ranks first work together; importing hpcclust installs no hook."""
    global _last_words
    if _last_words is None:
        _wrap_excepthook()
    # Every rank of `comm` must make the copy, also one that already has a wider communicator.
    copy = comm.Dup()
    if _last_words is None or copy.Get_size() > _last_words.Get_size():
        _last_words = copy
    else:
        copy.Free()


def report_from_first_task_only() -> None:
    """For an error that all tasks of a launch meet, when they cannot reach each other to say so."""
    global _is_silent
    _is_silent = launch().rank > 0
    _wrap_excepthook()


def let_first_task_speak() -> None:
    """Launchers kill the other tasks when one fails, perhaps before the first has shown the cause."""
    if launch().rank > 0:
        time.sleep(2)


def _world() -> Any:
    from mpi4py import MPI

    return MPI.COMM_WORLD


def _wrap_excepthook() -> None:
    show = sys.excepthook
    sys.excepthook = lambda kind, error, trace: fail(error, lambda: show(kind, error, trace), 1)


def fail(error: BaseException, show: Callable[[], object], status: int) -> None:
    """Show an error that ends this rank, once if all ranks have it. Aborts the job if some carry on."""
    if _is_silent:
        let_first_task_speak()
        return
    if _last_words is None or _has_finished():
        show()
        return
    arrived = _last_words.Ibarrier()
    deadline = time.monotonic() + PATIENCE
    while not (everyone := arrived.Test()) and time.monotonic() < deadline:
        time.sleep(0.002)
    if not everyone or _last_words.allgather(repr(error)).index(repr(error)) == _last_words.Get_rank():
        show()
    sys.stdout.flush()
    sys.stderr.flush()
    if everyone:
        _last_words.Barrier()
    if not everyone or _last_words.Get_size() < _world().Get_size():
        time.sleep(0.2)  # lets the launcher forward the message
        _world().Abort(status)
        os._exit(status)


def _has_finished() -> bool:
    from mpi4py import MPI

    return MPI.Is_finalized()
