"""Measure how a fit scales with the number of ranks.

A strong study keeps the problem fixed. A weak one grows the rows, or a search's islands, with the ranks.
Run this without mpirun or srun: it starts them itself, once for each rank count and repeat.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hpcclust as hc
from hpcclust.cli.commands.generate import count
from hpcclust.cli.console import counted, note, say, say_json, say_table
from hpcclust.cli.methods import SETTINGS, add_setting_arguments, build_estimator
from hpcclust.cli.supervision import start_team
from hpcclust.errors import InputError
from hpcclust.parallel.launcher import launch
from hpcclust.registry import METHODS, resolve

if TYPE_CHECKING:
    from hpcclust.engine.estimator import Clusterer
    from hpcclust.studies.scaling import Point

DEFAULT_CLUSTERS = 64
SPREAD = 0.5  # overlapping clusters, on which iterations do not run out of work
MARK = "hpcclust scale: "  # begins the line that a launch reports on, among whatever the launcher prints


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
    add("-k", type=int, help=f"the number of clusters (default: {DEFAULT_CLUSTERS})")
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
    add("--point", type=json.loads, help=argparse.SUPPRESS)  # makes this process a rank of one launch
    add_setting_arguments(parser)


def run(arguments: argparse.Namespace) -> int | None:
    if arguments.point:
        _measure(arguments, **arguments.point)
        return None
    if launch().size > 1:
        from hpcclust.parallel import failure

        failure.report_from_first_task_only()
        raise InputError("scale starts its own ranks: run it without mpirun or srun")
    if arguments.input and (arguments.rows or arguments.columns):
        raise InputError("--rows and --columns describe generated data, so they do not go with an INPUT")
    from hpcclust.io.output import check_output
    from hpcclust.parallel.team import Team
    from hpcclust.studies.scaling import curve

    ranks, by = arguments.ranks or _default_ranks(arguments.threads), _grown(arguments)
    for path in _outputs(arguments):
        check_output(path, Team(), [arguments.input] if arguments.input else [])
    try:
        with _input_file(arguments, ranks[-1], by) as path:
            # Round robin, so that a drift in the machine's speed reaches all rank counts alike.
            launches = [_time_launch(arguments, path, n, ranks[-1]) for n in ranks * arguments.repeats]
    except subprocess.CalledProcessError as failed:
        note(f"a launch failed with status {failed.returncode}: {' '.join(failed.cmd)}")
        return 2 if failed.returncode == 2 else 1
    _present(arguments, curve(launches, bool(by)), by)
    return None


def _estimator(arguments: argparse.Namespace) -> Clusterer:
    from hpcclust.studies.scaling import with_fixed_work

    k = arguments.k
    if k is None and resolve(METHODS[arguments.method])().get_params().get("n_clusters"):
        k = DEFAULT_CLUSTERS
    given = [name for name, *_ in SETTINGS.values() if getattr(arguments, name) is not None]
    given += [name for name, _ in arguments.set] + ["random_state"] * (arguments.seed is not None)
    return with_fixed_work(build_estimator(arguments.method, k, arguments), given)


def _grown(arguments: argparse.Namespace) -> str | None:
    has_islands = "n_islands" in _estimator(arguments).get_params()
    if arguments.by == "islands" and not has_islands:
        raise InputError(f"{arguments.method} has no islands; a weak study can grow its rows only")
    return None if arguments.kind == "strong" else arguments.by or ("islands" if has_islands else "rows")


def _default_ranks(threads: int) -> list[int]:
    import joblib

    most = int(os.environ.get("SLURM_NTASKS", 0)) or max(2, joblib.cpu_count() // threads)
    return sorted({most, *(1 << power for power in range(most.bit_length()))})


def _outputs(arguments: argparse.Namespace) -> list[str]:
    stem = (arguments.output or "").removesuffix(".csv").removesuffix(".png")
    return [f"{stem}.csv", f"{stem}.png"] if arguments.output else []


@contextlib.contextmanager
def _input_file(arguments: argparse.Namespace, most_ranks: int, by: str | None) -> Iterator[str]:
    if arguments.input:
        yield arguments.input
        return
    n_rows = (arguments.rows or 1_000_000) * (most_ranks if by == "rows" else 1)
    # Beside the output, since all nodes must see it.
    with tempfile.TemporaryDirectory(prefix=".scale", dir=Path(arguments.output or ".").parent) as folder:
        path = os.path.abspath(f"{folder}/points.h5")
        shape = (
            "-n",
            n_rows,
            "-d",
            arguments.columns or 32,
            "-k",
            min(n_rows, arguments.k or DEFAULT_CLUSTERS),
        )
        _launch(arguments, most_ranks, "generate", path, *shape, "--spread", SPREAD)
        yield path


def _launch(arguments: argparse.Namespace, ranks: int, *words: object) -> str:
    from hpcclust.parallel.starting import OVERSUBSCRIBE, launch_command

    launcher = launch_command(ranks, arguments.threads, arguments.launcher)
    return subprocess.run(
        [*launcher, sys.executable, "-m", "hpcclust", *map(str, words)],
        env={**OVERSUBSCRIBE, **os.environ},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def _time_launch(arguments: argparse.Namespace, path: str, ranks: int, most_ranks: int) -> dict[str, Any]:
    started = time.perf_counter()
    point = json.dumps({"path": path, "ranks": ranks, "most_ranks": most_ranks})
    printed = _launch(arguments, ranks, *arguments.words, "--point", point)
    if MARK not in printed:
        raise InputError(f"the launch of {counted(ranks, 'rank')} reported nothing; check --launcher")
    measured = json.loads(printed.partition(MARK)[2].splitlines()[0])
    measured["startup"] = time.perf_counter() - started - measured.pop("working")
    note(f"{counted(ranks, 'rank')}: {measured['seconds']:.3g} s")
    return measured


def _measure(arguments: argparse.Namespace, path: str, ranks: int, most_ranks: int) -> None:
    team = start_team(arguments)
    from hpcclust.studies.scaling import FirstRows, measure_fit

    if team.size != ranks:
        raise InputError(f"the launcher was asked for {ranks} ranks, but started {team.size}")
    estimator, by, load = _estimator(arguments), _grown(arguments), hc.load
    started = time.perf_counter()
    data = load(path, arguments.dataset)
    if by == "rows":
        source = FirstRows(data.source, data.n_rows // most_ranks * ranks)
        del data
        data = hc.Dataset.from_source(source, team)
    elif by == "islands":
        estimator.set_params(n_islands=(arguments.n_islands or 1) * ranks)
        if arguments.max_evals:
            estimator.set_params(max_evals=arguments.max_evals * ranks)
    measured = measure_fit(estimator, data)
    say(MARK + json.dumps({**measured, "working": time.perf_counter() - started}))


def _present(arguments: argparse.Namespace, points: list[Point], by: str | None) -> None:
    from hpcclust.studies.scaling import PARTS, Point, remarks

    title = f"{arguments.kind} scaling of {arguments.method}" + (f", by {by}" if by else "")
    if arguments.json:
        facts = {
            "kind": arguments.kind,
            "method": arguments.method,
            "by": by,
            "notes": remarks(points, bool(by)),
        }
        say_json({**facts, "points": [point._asdict() for point in points]})
    else:
        size = "islands" if by == "islands" else "rows"
        say(f"{title}; seconds of the median of {counted(arguments.repeats, 'repeat')}")
        say_table(
            [
                "ranks",
                size,
                "iterations",
                "start-up",
                *PARTS[1:],
                "fit",
                "speed-up",
                "efficiency",
                "Karp-Flatt",
            ],
            (
                [
                    f"{point.ranks}{'*' * point.oversubscribed}",
                    getattr(point, size),
                    point.iterations,
                    *(f"{getattr(point, part):.3f}" for part in (*PARTS, "seconds")),
                    f"{point.speedup:.2f}",
                    f"{point.efficiency:.0%}",
                    None if point.karp_flatt is None else f"{point.karp_flatt:.3f}",
                ]
                for point in points
            ),
        )
        for remark in remarks(points, bool(by)):
            say(remark)
    if arguments.output:
        from hpcclust.io.csv_output import write_csv
        from hpcclust.io.output import draft_of
        from hpcclust.parallel.team import Team
        from hpcclust.studies.scaling_plot import plot_scaling

        table, figure = _outputs(arguments)
        write_csv(table, Point._fields, points)
        with draft_of(figure, Team()) as draft:
            plot_scaling(points, title).savefig(draft, format="png", dpi=130)
        note(f"wrote {table} and {figure}")
