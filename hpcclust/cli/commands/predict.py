"""Label the rows of a file with a saved model."""

import argparse

import hpcclust as hc
from hpcclust.cli.console import counted, say, say_json
from hpcclust.cli.inputs import add_input_arguments, input_paths, load_input
from hpcclust.cli.supervision import add_resource_arguments, start_team
from hpcclust.registry import method_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="a file that fit wrote")
    add_input_arguments(parser)
    parser.add_argument("-o", "--output", metavar="FILE", required=True, help="where to save the labels")
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    from hpcclust.io.output import check_output
    from hpcclust.io.results import LabelShare, write_labels
    from hpcclust.io.tree import to_json

    inputs = [arguments.result, *input_paths(arguments)]
    check_output(arguments.output, team, inputs)
    with team.together():
        model = hc.load_model(arguments.result)
    data = load_input(arguments)
    facts = {"method": method_name(model), "n_rows": data.n_rows, "n_clusters": len(model.cluster_centers_)}
    attributes = {**facts, "model": arguments.result, "input": to_json(data.description)}
    share = LabelShare(team, data.start, data.n_rows)
    write_labels(arguments.output, model.predict(data), share, inputs, attributes, {})
    if arguments.json:
        say_json({**facts, "ranks": team.size, "output": arguments.output})
    else:
        say(f"labelled {counted(data.n_rows, 'row')}: {arguments.output}")
