"""Write Gaussian clusters and their true labels to an HDF5 file.

The file is the same at any number of ranks, and may be larger than memory.
"""

import argparse

import hpcclust as hc
from hpcclust.cli.console import counted, say
from hpcclust.cli.supervision import add_resource_arguments, start_team


def count(text: str) -> int:
    """Accepts 1000000, 1e6 and 1M."""
    value = float(text.lower().replace("k", "e3").replace("m", "e6").replace("g", "e9"))
    if not value.is_integer():
        raise ValueError(text)
    return int(value)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("output", metavar="OUT")
    parser.add_argument(
        "-n", "--rows", type=count, default=1_000_000, help="such as 5000, 1e6 or 20M (default: 1M)"
    )
    parser.add_argument("-d", "--columns", type=int, default=16, help="default: 16")
    parser.add_argument("-k", "--clusters", type=int, default=8, help="default: 8")
    parser.add_argument(
        "--spread",
        type=float,
        default=4.0,
        help="standard deviation of the centres; that of a cluster is 1 (default: 4)",
    )
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    shape = arguments.rows, arguments.columns, arguments.clusters
    hc.generate(
        arguments.output,
        *shape,
        spread=arguments.spread,
        dtype=arguments.dtype,
        seed=arguments.seed,
        comm=team,
    )
    rows, columns, clusters = map(counted, shape, ("row", "column", "cluster"))
    say(f"wrote {rows} x {columns} in {clusters}: {arguments.output}")
