"""The options and the setting of a long computation: threads and progress."""

from __future__ import annotations

import argparse
import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import hpcclust as hc
from hpcclust.cli.progress import progress_display

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset
    from hpcclust.parallel.team import Team


def add_resource_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threads", type=int, metavar="N", help="threads per rank (default: its share of the node)"
    )


def start_team(arguments: argparse.Namespace) -> Team:
    """The first thing that a subcommand does, so that from here on the ranks fail together."""
    from hpcclust.parallel.world import team_for

    team = team_for()
    hc.set_threads(arguments.threads)
    return team


def add_supervision_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


@contextlib.contextmanager
def supervised(arguments: argparse.Namespace, data: Dataset) -> Iterator[None]:
    """A fit of `data` in this context shows its progress."""
    from hpcclust.engine.driver import Run

    with progress_display(arguments.quiet) as show, Run(data.team, show).active():
        yield
