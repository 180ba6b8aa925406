"""Write any input as HDF5, which all ranks then read quickly.

It works a piece at a time, so the input may be larger than memory. The column options are kept in the file.
"""

import argparse

import hpcclust as hc
from hpcclust.cli.console import counted, printable, say, say_json
from hpcclust.cli.inputs import add_input_arguments, input_options
from hpcclust.cli.supervision import add_resource_arguments, start_team


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("output", metavar="OUT", help="the HDF5 file to write")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    n_rows, n_columns = hc.convert(arguments.input, arguments.output, comm=team, **input_options(arguments))
    if arguments.json:
        say_json({"n_rows": n_rows, "n_columns": n_columns, "output": arguments.output})
    else:
        say(f"wrote {counted(n_rows, 'row')} x {counted(n_columns, 'column')}: {printable(arguments.output)}")
