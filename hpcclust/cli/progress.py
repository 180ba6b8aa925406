"""A bar on a terminal, plain periodic lines in a log."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from hpcclust.cli.console import note, speaks
from hpcclust.parallel.launcher import launch

if TYPE_CHECKING:
    from hpcclust.engine.driver import Progress

LINE_SECONDS = 10.0


@contextlib.contextmanager
def progress_display(quiet: bool) -> Iterator[Callable[[Progress], None] | None]:
    if quiet or not speaks():
        yield None
    elif _on_terminal():
        with _bar() as show:
            yield show
    else:
        yield _lines()


def _on_terminal() -> bool:
    """A launcher gives its ranks pipes, so what counts is where its own stderr goes."""
    if sys.stderr.isatty() or not launch().variable:
        return sys.stderr.isatty()
    import psutil

    with contextlib.suppress(OSError, psutil.Error):
        for parent in psutil.Process().parents():
            if parent.name().startswith(("mpirun", "mpiexec", "orterun", "prterun")):
                return os.readlink(f"/proc/{parent.pid}/fd/2").startswith(("/dev/pts/", "/dev/tty"))
    return False


def _objective(progress: Progress) -> str:
    return "" if progress.objective is None else f"objective {progress.objective:.8g}"


@contextlib.contextmanager
def _bar() -> Iterator[Callable[[Progress], None]]:
    from tqdm import tqdm

    layout = "{desc} |{bar}| {n_fmt}/{total_fmt} [{elapsed}{postfix}]"
    with tqdm(
        leave=False, bar_format=layout, ncols=None if sys.stderr.isatty() else 79, delay=0.1, miniters=0
    ) as bar:

        def show(progress: Progress) -> None:
            bar.total, bar.n = progress.limit, progress.n_steps
            bar.set_description_str(progress.stage, refresh=False)
            bar.set_postfix_str(_objective(progress), refresh=False)
            bar.update(0)

        yield show


def _lines() -> Callable[[Progress], None]:
    started = time.monotonic()
    due = started

    def show(progress: Progress) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + LINE_SECONDS
            step = f"step {progress.n_steps}" + (f" of at most {progress.limit}" if progress.limit else "")
            note(
                f"[{now - started:.0f} s] "
                + ", ".join(filter(None, (progress.stage, step, _objective(progress))))
            )

    return show
