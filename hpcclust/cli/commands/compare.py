"""Compare methods over many seeds at an equal budget, beside restarts of k-means.

The budget of a run is --time-limit (by default 1 second) or --max-evals. Any other setting goes to the
methods that have it.
"""

from __future__ import annotations

import argparse
import os
from typing import TYPE_CHECKING, Any

import hpcclust as hc
from hpcclust.cli.console import counted, note, say, say_json, say_table
from hpcclust.cli.inputs import add_input_arguments, input_paths, load_input
from hpcclust.cli.k_range import k_or_range
from hpcclust.cli.methods import SETTINGS, add_setting_arguments, build_estimator
from hpcclust.cli.supervision import add_resource_arguments, add_supervision_arguments, start_team, supervised
from hpcclust.errors import InputError
from hpcclust.registry import METHODS, method_name, resolve

if TYPE_CHECKING:
    from hpcclust.engine.estimator import Clusterer
    from hpcclust.parallel.team import Team
    from hpcclust.studies.comparison import Comparison

BUDGETS = ("time_limit", "max_evals")
COMMON = {
    "n_clusters": "-k",
    "random_state": "--seed",
    "time_limit": "--time-limit",
    "max_evals": "--max-evals",
}
PLOT_FORMATS = ("png", "svg", "pdf")
MOST_CLASSES_SHOWN = 12
TITLES = {
    "kmeans": "sum of squared distances to the means",
    "kmedoids": "sum of {} distances to the medoids",
    "kprototypes": "k-prototypes cost",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument(
        "-k", type=k_or_range, help="the number of clusters, or several: 2:20, 10:100:10 or 4,8,16"
    )
    parser.add_argument(
        "--methods",
        default="ant,cuckoo,gsa",
        metavar="A,B",
        help=f"any of {', '.join(METHODS)}, with settings of its own as in gsa:variant=published "
        "(default: ant,cuckoo,gsa)",
    )
    parser.add_argument(
        "--seeds", type=int, default=10, metavar="N", help="runs of each method (default: 10)"
    )
    parser.add_argument("-o", "--output", "--csv", metavar="FILE", help="where to save the table, as CSV")
    parser.add_argument("--runs", metavar="FILE", help="where to save a line for each run, as CSV")
    parser.add_argument("--curves", metavar="FILE", help="where to save the convergence curves, as CSV")
    parser.add_argument("--plot", metavar="FILE", help="where to save the figure, as .png, .svg or .pdf")
    parser.add_argument("--json", action="store_true", help="print the table and the runs as one JSON object")
    add_setting_arguments(parser)
    add_resource_arguments(parser)
    add_supervision_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    methods = _methods(arguments)
    _check_outputs(arguments, team, input_paths(arguments))
    arguments.keep_text |= any(method_name(estimator) == "kprototypes" for estimator in methods.values())
    data = load_input(arguments)
    _check_outputs(arguments, team, data.description["files"])
    with supervised(arguments, data):
        comparison = hc.compare(
            data,
            methods,
            arguments.k,
            n_seeds=arguments.seeds,
            random_state=arguments.seed,
            **{name: getattr(arguments, name) for name in BUDGETS},
        )
    for text in comparison.notes:
        note(text)
    if arguments.json:
        facts = {
            "n_rows": data.n_rows,
            "seed": comparison.seed,
            "ranks": team.size,
            "notes": comparison.notes,
        }
        say_json(facts | comparison.budget._asdict() | {"table": comparison.table, "runs": comparison.runs})
    else:
        _say_tables(comparison, arguments.seeds)
    for path, write in (
        (arguments.output, comparison.to_csv),
        (arguments.runs, comparison.runs_to_csv),
        (arguments.curves, comparison.curves_to_csv),
    ):
        if path:
            write(path)
    if arguments.plot:
        _save_plot(comparison, arguments.plot, team)


def _methods(arguments: argparse.Namespace) -> dict[str, Clusterer]:
    options = {parameter: option for option, (parameter, *_) in SETTINGS.items()}
    shared = {name: getattr(arguments, name) for name in options.keys() - BUDGETS} | dict(arguments.set)
    shared = {name: value for name, value in shared.items() if value is not None}
    methods: dict[str, Clusterer] = {}
    for text in arguments.methods.split(","):
        method, *own = text.strip().split(":")
        if method not in METHODS:
            raise InputError(f"{method!r} in --methods is none of {', '.join(METHODS)}")
        known = resolve(METHODS[method])().get_params()
        chosen = _own_settings(own)
        chosen.set = [(name, value) for name, value in shared.items() if name in known] + chosen.set
        if name := next((name for name, _ in chosen.set if name in COMMON), None):
            raise InputError(f"{name} is the same for all methods of a comparison; set it by {COMMON[name]}")
        takes_k = "n_clusters" in known and "distance_threshold" not in dict(chosen.set)
        # Any k will do here: `compare` sets each in turn.
        k = 2 if takes_k and arguments.k is not None else None
        methods[text.strip()] = build_estimator(method, k, chosen)
    for name in shared:
        if not any(name in estimator.get_params() for estimator in methods.values()):
            raise InputError(f"{options.get(name, f'--set {name}')} applies to none of {', '.join(methods)}")
    return methods


def _own_settings(assignments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(exit_on_error=False)
    add_setting_arguments(parser)
    try:
        return parser.parse_args([f"--set={assignment}" for assignment in assignments])
    except argparse.ArgumentError as error:
        raise InputError(f"a setting in --methods: {error.message}") from None


def _plot_format(path: str) -> str:
    if (ending := os.path.splitext(path)[1][1:].lower()) not in PLOT_FORMATS:
        raise InputError(f"the name of the plot must end in .png, .svg or .pdf, unlike {path}")
    return ending


def _check_outputs(arguments: argparse.Namespace, team: Team, inputs: list[str]) -> None:
    from hpcclust.io.output import check_output

    paths = [path for path in (arguments.output, arguments.runs, arguments.curves, arguments.plot) if path]
    paths += [arguments.checkpoint] if arguments.checkpoint else []
    if len(set(map(os.path.realpath, paths))) < len(paths):
        raise InputError("two of the outputs are the same file")
    if arguments.plot:
        _plot_format(arguments.plot)
    for path in paths:
        check_output(path, team, inputs)


def _save_plot(comparison: Comparison, path: str, team: Team) -> None:
    from hpcclust.io.output import draft_of

    with draft_of(path, team) as draft:
        team.on_root(lambda: comparison.plot().savefig(draft, format=_plot_format(path), dpi=150))


def _say_tables(comparison: Comparison, n_seeds: int) -> None:
    say(f"{counted(n_seeds, 'seed')} from {comparison.seed}, {comparison.budget} a run")
    layout = {
        "best": ".9g",
        "mean": ".9g",
        "std": ".3g",
        "seconds": ".3f",
        "starts": ",.0f",
        "p_value": ".2g",
    }
    layout |= {"verdict": ""} | dict.fromkeys(("accuracy", "ari", "nmi") if comparison.classes else (), ".3f")
    for measure in dict.fromkeys(row["measure"] for row in comparison.table):
        kind, _, metric = measure.partition(" ")
        say("\n" + TITLES[kind].format(metric))
        _say_rows([row for row in comparison.table if row["measure"] == measure], layout)
    per_class = [key for key in comparison.table[0] if key.startswith("accuracy ")]
    if len(per_class) > MOST_CLASSES_SHOWN:
        note(f"the accuracy in each of the {len(per_class):,} classes is in the CSV and the JSON only")
    elif per_class:
        say("\naccuracy in each class")
        _say_rows(comparison.table, dict.fromkeys(per_class, ".3f"))


def _say_rows(rows: list[dict[str, Any]], layout: dict[str, str]) -> None:
    lines = [
        [row["method"], row["k"] or f"found {row['n_clusters']:.4g}"]
        + [None if row[key] is None else format(row[key], style) for key, style in layout.items()]
        for row in rows
    ]
    say_table(["method", "k", *(key.removeprefix("accuracy ") for key in layout)], lines)
