"""Signals that ask a fit to save its state and stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any

STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM)

_received: signal.Signals | None = None
_stoppable = False


class StopRequested(BaseException):
    """Unwinds a fit to the place that saves it. The argument names the signal."""


def _note(number: int, _frame: Any) -> None:
    global _received
    _received = signal.Signals(number)


@contextlib.contextmanager
def stop_signals_noted() -> Iterator[None]:
    """In this context the stop signals do not end the process, but take effect where it is `stoppable`."""
    global _received
    if threading.current_thread() is not threading.main_thread():  # only that thread can set handlers
        yield
        return
    former = {number: signal.signal(number, _note) for number in STOP_SIGNALS}
    try:
        yield
    finally:
        _received = None
        for number, handler in former.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)


@contextlib.contextmanager
def stoppable() -> Iterator[None]:
    """For use within `stop_signals_noted`."""
    global _stoppable
    former, _stoppable = _stoppable, True
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            signal.signal(number, _note)  # again, since starting MPI may have replaced it
    try:
        yield
    finally:
        _stoppable = former


def stop_if_requested() -> None:
    """Any thread may call this."""
    if _stoppable and _received:
        raise StopRequested(_received.name)
