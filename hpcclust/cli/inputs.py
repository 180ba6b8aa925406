"""The options that say what to read, shared by all subcommands that read data."""

from __future__ import annotations

import argparse
import csv
import dataclasses
from typing import TYPE_CHECKING, Any

import hpcclust as hc
from hpcclust.data.options import CHOICES, Options

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset

COLUMN_LISTS = {
    "--columns": "use only these columns, by name or by position from 0",
    "--drop": "leave these columns out",
    "--categorical": "these columns hold categories",
}
COLUMN_ROLES = {
    "--id": "carried to the output beside the labels",
    "--truth": "true classes, to score the clusters against",
    "--known": "classes of some rows, blank for the others, for seeded k-means",
    "--weights": "a weight for each row",
}


def _names(text: str) -> list[str]:
    return next(csv.reader([text]), [])


def _separator(text: str) -> str:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input",
        metavar="INPUT",
        nargs="+",
        help="HDF5, CSV, TSV, Parquet, xlsx or .npy; several files are joined",
    )
    group = parser.add_argument_group("columns")
    for option, text in COLUMN_LISTS.items():
        group.add_argument(option, metavar="A,B", type=_names, action="extend", help=text)
    group.add_argument(
        "--keep-text", action="store_true", help="all text columns hold categories (k-prototypes' default)"
    )
    for option, text in COLUMN_ROLES.items():
        group.add_argument(option, metavar="COLUMN", help=text)
    group.add_argument("--scale", choices=CHOICES["scale"], help="put the columns on one scale")
    group.add_argument(
        "--missing", choices=CHOICES["missing"], help="what to do with blanks (default: refuse them)"
    )
    group = parser.add_argument_group("the file, where it leaves a doubt")
    group.add_argument("--dataset", metavar="NAME", help="the HDF5 dataset or the sheet")
    group.add_argument("--transpose", action="store_true", help="the array's columns are the rows")
    group.add_argument("--separator", metavar="C", type=_separator, help="a character, tab or space")
    group.add_argument("--decimal", metavar="C", choices=CHOICES["decimal"], help="the decimal mark, . or ,")
    group.add_argument("--header", choices=("yes", "no"), help="whether the first row names the columns")
    group.add_argument("--skip-rows", metavar="N", type=int, help="lines above the table")
    group.add_argument("--skip-footer", metavar="N", type=int, help="rows below the data, such as totals")
    group.add_argument("--encoding", metavar="NAME", help="such as cp1251")


def input_paths(arguments: argparse.Namespace) -> list[str]:
    """Collective. The files to read, which also take the place of any patterns in `arguments`."""
    from hpcclust.io.parts import expand_paths
    from hpcclust.parallel.world import team_for

    arguments.input = list(map(str, team_for().on_root(lambda: expand_paths(arguments.input))))
    return arguments.input


def input_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords for `load` and `convert`."""
    options = {field.name: getattr(arguments, field.name) for field in dataclasses.fields(Options)}
    options["header"] = arguments.header and arguments.header == "yes"
    options["keep_text"] |= getattr(arguments, "method", None) == "kprototypes"
    return options


def load_input(arguments: argparse.Namespace, like: Any = None) -> Dataset:
    wanted = getattr(arguments, "k", None) or 1
    n_clusters = wanted if isinstance(wanted, int) else wanted[-1]
    return hc.load(arguments.input, like=like, n_clusters=n_clusters, **input_options(arguments))
