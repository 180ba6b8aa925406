"""Show a result as one HTML page that works offline.

It needs the result file only, and takes the same few seconds however many rows there are.
"""

import argparse

import hpcclust as hc
from hpcclust.cli.console import printable, say
from hpcclust.cli.supervision import add_resource_arguments, start_team


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="a file that fit wrote")
    parser.add_argument("-o", "--output", metavar="FILE", default="report.html", help="default: report.html")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    start_team(arguments).on_root(lambda: hc.report(arguments.result, arguments.output))
    say(f"wrote {printable(arguments.output)}")
