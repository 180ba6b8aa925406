"""Cluster the rows of a file."""

import argparse

from hpcclust.cli.console import note, say_json
from hpcclust.cli.inputs import add_input_arguments, input_paths, load_input
from hpcclust.cli.methods import add_setting_arguments, build_estimator
from hpcclust.cli.summary import describe_fit, say_summary
from hpcclust.cli.supervision import add_resource_arguments, add_supervision_arguments, start_team, supervised
from hpcclust.registry import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("-k", type=int, help="the number of clusters")
    parser.add_argument("--method", choices=METHODS, default="kmeans", help="default: kmeans")
    parser.add_argument("-o", "--output", metavar="FILE", help="where to save the labels and the model")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_setting_arguments(parser)
    add_resource_arguments(parser)
    add_supervision_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    from hpcclust.io.output import check_output

    model = build_estimator(arguments.method, arguments.k, arguments)
    if arguments.output:
        check_output(arguments.output, team, input_paths(arguments))
    data = load_input(arguments)
    if arguments.output:
        check_output(arguments.output, team, data.description["files"], size=4 * data.n_rows)
    with supervised(arguments, data):
        model.fit(data)
        if arguments.output:
            model.save(arguments.output)
    for text in model.notes_:
        note(text)
    (say_json if arguments.json else say_summary)(describe_fit(model, data, arguments.output))
