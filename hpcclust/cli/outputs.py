"""The options that say where a fit goes."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hpcclust.errors import InputError

if TYPE_CHECKING:
    from hpcclust.engine.estimator import Clusterer
    from hpcclust.parallel.team import Team


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        action="append",
        default=[],
        help="result.h5 for the labels and the model, labels.csv for the labels; may be given twice",
    )
    parser.add_argument(
        "--centers", metavar="FILE", help="a CSV file for the centres, in the input's names and units"
    )


def check_outputs(arguments: argparse.Namespace, team: Team, inputs: Sequence[str], n_rows: int = 0) -> None:
    """Collective. Refuse, before any work, what could not be saved."""
    from hpcclust.io.csv_output import TABLE_ENDINGS, text_separator
    from hpcclust.io.output import check_ending, check_output

    paths = [*arguments.output, *filter(None, [getattr(arguments, "centers", None)])]
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("two outputs have the same name")
    for path in paths:
        is_labels = path in arguments.output
        if is_labels:
            text_separator(path)
        else:
            check_ending(path, TABLE_ENDINGS, "a table")
        check_output(path, team, inputs, size=4 * n_rows * is_labels)


def save_outputs(model: Clusterer, arguments: argparse.Namespace) -> str | None:
    """Collective. Returns the names of the files."""
    for path in arguments.output:
        model.save(path)
    if arguments.centers:
        model.save_centers(arguments.centers)
    return ", ".join(filter(None, [*arguments.output, arguments.centers])) or None
