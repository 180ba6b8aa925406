"""`-k 2:20`: the options for choosing k, and its table of scores."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hpcclust.cli.console import say, say_table
from hpcclust.errors import InputError

if TYPE_CHECKING:
    from hpcclust.studies.choose import Choice


def add_k_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-k",
        type=k_or_range,
        help="the number of clusters, or those to choose from: 2:20 (inclusive), 10:100:10 or 4,8,16",
    )
    group = parser.add_argument_group("choosing from a range of k")
    group.add_argument(
        "--criterion",
        choices=("silhouette", "cluster_silhouette", "calinski_harabasz", "davies_bouldin"),
        help="the score that decides (default: silhouette)",
    )
    group.add_argument(
        "--sample-size",
        type=int,
        metavar="N",
        help="rows to estimate silhouettes from (default: exact where that takes seconds)",
    )


def k_or_range(text: str) -> int | Sequence[int]:
    try:
        if "," in text:
            return [int(part) for part in text.split(",")]
        match [int(part) for part in text.split(":")]:
            case [k]:
                return k
            case [first, last]:
                return range(first, last + 1)
            case [first, last, step] if step > 0:
                return range(first, last + 1, step)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(
        f"expected a number, or a range like 2:20, 10:100:10 or 4,8,16, not {text!r}"
    )


def choice_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The arguments for `choose_k`, checked before any data is read; none for a single k."""
    options = {name: vars(arguments)[name] for name in ("criterion", "sample_size")}
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(arguments.k, Sequence):
        from hpcclust.studies.choose import checked_ks

        return {"ks": checked_ks(arguments.k), **options}
    if options:
        raise InputError("--criterion and --sample-size need a range of k, such as -k 2:20")
    return {}


def describe_choice(choice: Choice) -> dict[str, Any]:
    """What --json adds. A score that is not defined is null."""
    table = {
        name: [value if math.isfinite(value) else None for value in values.tolist()]
        for name, values in choice.table.items()
    }
    return {"best_k": choice.best_k, "criterion": choice.criterion, "k_scores": table}


def say_choice(choice: Choice) -> None:
    table = {name: values for name, values in describe_choice(choice)["k_scores"].items() if any(values)}
    table["k"] = [f"{k} *" if k == choice.best_k else str(k) for k in table["k"]]
    header = ["+/-" if name.endswith("_error") else name for name in table]
    say_table(header, zip(*table.values(), strict=True))
    say(f"* best by {choice.criterion}; the rest is about this fit\n")
