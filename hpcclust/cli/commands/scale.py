"""Measure how a fit scales with the number of ranks.

A strong study keeps the problem fixed. A weak one grows the rows, or a search's islands, with the ranks.
Run this without mpirun or srun: it starts them itself, once for each rank count and repeat.
"""

from __future__ import annotations

import argparse
import os
import subprocess
from typing import TYPE_CHECKING

from hpcclust.cli.commands.generate import count
from hpcclust.cli.console import counted, note, say, say_json, say_table
from hpcclust.cli.methods import SETTINGS, add_setting_arguments, build_estimator
from hpcclust.errors import InputError
from hpcclust.registry import METHODS, resolve
from hpcclust.studies.scaling import Point, remarks, table

if TYPE_CHECKING:
    from hpcclust.studies.scaling_study import Study

STUDY_OPTIONS = ("input", "dataset", "rows", "columns", "threads", "memory_limit", "launcher")


def positive(text: str) -> int:
    if (value := count(text)) < 1:
        raise ValueError(text)
    return value


def rank_counts(text: str) -> list[int]:
    return sorted({positive(part) for part in text.split(",")})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    strong = kinds.add_parser("strong", help="the same problem on more and more ranks")
    strong.set_defaults(by=None)
    weak = kinds.add_parser("weak", help="a problem that grows with the ranks")
    weak.add_argument("--by", choices=["rows", "islands"], help="what grows (default: a search's islands)")
    for study in (strong, weak):
        _add_study_arguments(study)


def _add_study_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "input",
        nargs="?",
        metavar="INPUT",
        help="a file or quoted glob; `convert` can choose its columns first (default: generated data)",
    )
    add("--dataset", metavar="NAME", help="the 2-D dataset in it, if there are several")
    add("-k", type=int, help="the number of clusters (default: 64)")
    add("--method", choices=METHODS, default="kmeans", help="default: kmeans")
    add("--ranks", type=rank_counts, metavar="1,2,4", help="default: doubling, up to all cores or tasks")
    add("--threads", type=positive, default=1, metavar="N", help="threads per rank (default: 1)")
    add("--memory-limit", metavar="SIZE", help="per rank, such as 2G")
    add("--repeats", type=positive, default=3, metavar="N", help="launches at each rank count (default: 3)")
    add("-n", "--rows", type=positive, help="to generate; per rank if a weak study grows them (default: 1M)")
    add("-d", "--columns", type=positive, help="to generate (default: 32)")
    add("--launcher", metavar="COMMAND", help="with its options (default: srun in a Slurm job, else mpiexec)")
    add("-o", "--output", metavar="NAME", help="write NAME.csv and NAME.png")
    add("--json", action="store_true", help="print the points as one JSON object")
    add_setting_arguments(parser)


def run(arguments: argparse.Namespace) -> int | None:
    from hpcclust.io.csv_output import write_csv
    from hpcclust.io.output import check_output
    from hpcclust.parallel.team import Team

    study, stem = _study(arguments), (arguments.output or "").removesuffix(".csv").removesuffix(".png")
    for ending in (".csv", ".png") if stem else ():
        check_output(stem + ending, Team(), filter(None, [study.input]))
    try:
        points = study.run(arguments.ranks, arguments.repeats)
    except subprocess.CalledProcessError as failed:
        note(f"a launch by {failed.cmd[0]} failed with status {failed.returncode}")
        return InputError.STATUS if failed.returncode == InputError.STATUS else 1
    title = f"{arguments.kind} scaling of {arguments.method}" + (f", by {study.by}" if study.by else "")
    notes, lines = remarks(points, bool(study.by)), table(points, study.by)
    if arguments.json:
        facts = {"kind": arguments.kind, "method": arguments.method, "by": study.by, "notes": notes}
        say_json({**facts, "points": [point._asdict() for point in points]})
    else:
        say(f"{title}; seconds of the median of {counted(arguments.repeats, 'repeat')}")
        say_table(list(lines[0]), (list(line.values()) for line in lines))
        for remark in notes:
            say(remark)
    if stem:
        from hpcclust.studies.scaling_plot import save_scaling_plot

        write_csv(f"{stem}.csv", Point._fields, points)
        save_scaling_plot(points, title, f"{stem}.png")
        note(f"wrote {stem}.csv and {stem}.png")
    return None


def _study(arguments: argparse.Namespace) -> Study:
    from hpcclust.studies.scaling_study import DEFAULT_CLUSTERS, Study, with_fixed_work

    defaults = resolve(METHODS[arguments.method])().get_params()
    k = DEFAULT_CLUSTERS if arguments.k is None and defaults.get("n_clusters") else arguments.k
    by = arguments.by or (
        None if arguments.kind == "strong" else "islands" if "n_islands" in defaults else "rows"
    )
    given = [name for name, *_ in SETTINGS.values() if getattr(arguments, name) is not None]
    given += [name for name, _ in arguments.set] + ["random_state"] * (arguments.seed is not None)
    estimator = with_fixed_work(build_estimator(arguments.method, k, arguments), given, by)
    options = {name: getattr(arguments, name) for name in STUDY_OPTIONS}
    return Study(estimator, by, folder=os.path.dirname(arguments.output or "") or ".", **options)
