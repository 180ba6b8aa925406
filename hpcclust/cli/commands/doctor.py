"""Show the MPI library, ranks, threads, vector width and kernel cache.

Run it under the launcher that you will use for real work.
"""

import argparse
import os
import socket
from collections import Counter
from typing import Any

import hpcclust as hc
from hpcclust.cli.console import counted, say_fields, say_json
from hpcclust.cli.supervision import add_resource_arguments, start_team


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    from hpcclust.kernels.cpu import CPU_NAME, VECTOR_BITS
    from hpcclust.parallel.threads import usable_cores

    mine = (socket.gethostname(), hc.thread_count(), len(usable_cores()), CPU_NAME, VECTOR_BITS)
    keys = ("host", "threads", "usable_cores", "cpu", "vector_bits")
    hosts: list[dict[str, Any]] = [
        dict(zip(keys, kind, strict=True), ranks=count)
        for kind, count in Counter(team.allgather(mine)).items()
    ]
    facts = {
        "hpcclust": hc.__version__,
        "MPI library": _library(),
        "ranks": team.size,
        "kernel cache": _cache(),
    }
    if arguments.json:
        say_json({**{name.lower().replace(" ", "_"): fact for name, fact in facts.items()}, "hosts": hosts})
        return
    for number, host in enumerate(hosts, 1):
        facts[f"host {number}"] = (
            f"{host['host']}: {counted(host['ranks'], 'rank')} x {counted(host['threads'], 'thread')}, "
            f"{counted(host['usable_cores'], 'usable core')}, {host['cpu']}, "
            f"vector width {host['vector_bits']} bits"
        )
    say_fields(facts)


def _library() -> str:
    from hpcclust.parallel.world import library_name

    try:
        return library_name()
    except hc.InputError as error:
        return f"{error}. One process works without"


def _cache() -> str:
    from hpcclust.kernels.cache import cache_directory

    folder = cache_directory()
    nearest = next(place for place in (folder, *folder.parents) if os.path.exists(place))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return f"{folder} is not writable, so new kernels are compiled in every run; set HPCCLUST_CACHE_DIR"
    return f"{folder}, {counted(len(list(folder.glob('*'))), 'kernel')}"
