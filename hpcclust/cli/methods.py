"""From options to an estimator."""

from __future__ import annotations

import argparse
import json
from typing import TYPE_CHECKING, Any

from hpcclust.errors import InputError
from hpcclust.registry import METHODS, resolve

if TYPE_CHECKING:
    from hpcclust.engine.estimator import Clusterer

# option: (the estimator's parameter, its type, help)
SETTINGS: dict[str, tuple[str, Any, str]] = {
    "--max-iter": ("max_iter", int, "the most iterations or generations"),
    "--tol": ("tol", float, "how little the centres must move for a run to stop"),
    "--init": ("init", str, "how to choose the first centres: k-means++ or random"),
    "--n-init": ("n_init", int, "runs from different starts, of which the best is kept"),
    "--metric": (
        "metric",
        str,
        "euclidean, sqeuclidean, manhattan, cosine, chebyshev, hamming or precomputed",
    ),
    "--objective": ("objective", str, "what a search minimises: kmeans or kmedoids"),
    "--variant": ("variant", str, "hybrid, or published for a search as its paper has it"),
    "--islands": ("n_islands", int, "populations of a search, whatever the number of ranks"),
    "--max-evals": ("max_evals", int, "the most evaluations of a search"),
    "--time-limit": ("time_limit", float, "seconds for the fit of one k, without loading or compiling"),
    "--linkage": ("linkage", str, "single, complete, average or ward"),
    "--trim": ("trim", float, "the share of rows that k-means may leave out as outliers"),
}


def add_setting_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("settings of the method")
    group.add_argument("--seed", type=int, metavar="N", help="gives the same result at any rank count")
    for option, (parameter, kind, text) in SETTINGS.items():
        group.add_argument(option, dest=parameter, type=kind, help=text, metavar="N" if kind is int else None)
    group.add_argument(
        "--set",
        action="append",
        default=[],
        type=_assignment,
        metavar="NAME=VALUE",
        help="any other parameter of the method's Python class",
    )


def _assignment(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected NAME=VALUE, not {text!r}")
    try:
        return name.replace("-", "_"), json.loads(
            {"True": "true", "False": "false", "None": "null"}.get(value, value)
        )
    except json.JSONDecodeError:
        return name.replace("-", "_"), value


def build_estimator(method: str, n_clusters: int | None, arguments: argparse.Namespace) -> Clusterer:
    estimator = resolve(METHODS[method])()
    known = estimator.get_params()
    given = {
        option: (parameter, getattr(arguments, parameter)) for option, (parameter, *_) in SETTINGS.items()
    }
    given["-k"] = ("n_clusters", n_clusters)
    given = {option: setting for option, setting in given.items() if setting[1] is not None}
    given |= {f"--set {name}": (name, value) for name, value in arguments.set}
    for option, (parameter, _) in given.items():
        if parameter not in known:
            raise InputError(f"{option} does not apply to {method}, whose settings are {', '.join(known)}")
    settings = dict(given.values())
    if "n_clusters" in known and not settings.keys() & {"n_clusters", "distance_threshold"}:
        raise InputError(f"{method} needs the number of clusters: pass -k")
    if "random_state" in known:
        settings.setdefault("random_state", arguments.seed)
    return estimator.set_params(**settings).check_settings()
