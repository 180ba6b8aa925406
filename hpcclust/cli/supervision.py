"""The options and the setting of a long computation: threads, memory, progress and checkpoints."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import hpcclust as hc
from hpcclust.cli.progress import progress_display
from hpcclust.errors import InputError

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset
    from hpcclust.parallel.team import Team


def add_resource_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=int, metavar="N", help="threads per rank (default: its share of the node)"
    )
    parser.add_argument(
        "--memory-limit",
        metavar="SIZE",
        help="per rank, such as 2G; larger data is streamed (default: its share of the node or job)",
    )


def start_team(arguments: argparse.Namespace) -> Team:
    """The first thing that a subcommand does, so that from here on the ranks fail together."""
    from hpcclust.parallel.world import team_for

    team = team_for()
    hc.set_threads(arguments.threads)
    hc.set_memory_limit(arguments.memory_limit)
    if getattr(arguments, "checkpoint", None):
        _check_checkpoint(arguments, team)
    elif getattr(arguments, "checkpoint_every", None) is not None:
        raise InputError("--checkpoint-every needs --checkpoint FILE")
    return team


def _check_checkpoint(arguments: argparse.Namespace, team: Team) -> None:
    from hpcclust.io.output import check_output

    taken = {os.path.realpath(arguments.checkpoint + ending) for ending in ("", ".previous")}
    for given in filter(None, (getattr(arguments, name, None) for name in ("output", "centers"))):
        for path in [given] if isinstance(given, str) else given:
            if os.path.realpath(path) in taken:
                raise InputError(f"{path} cannot be both the output and the checkpoint")
    check_output(arguments.checkpoint, team)


def add_supervision_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")
    parser.add_argument(
        "--checkpoint",
        metavar="FILE",
        help="save the state here, also on SIGUSR1 or SIGTERM (exit status 75), and resume from it",
    )
    parser.add_argument(
        "--checkpoint-every", type=float, metavar="SECONDS", help="default: 60; 0 saves after every step"
    )


@contextlib.contextmanager
def supervised(arguments: argparse.Namespace, data: Dataset) -> Iterator[None]:
    """A fit of `data` in this context shows its progress, and is checkpointed if that was asked for."""
    from hpcclust.engine.driver import Run

    with progress_display(arguments.quiet) as show:
        if arguments.checkpoint:
            run = hc.checkpointed(arguments.checkpoint, arguments.checkpoint_every, show)
        else:
            run = Run(data.team, show).active()
        with run:
            yield
