"""Label the rows of a file with a saved model."""

import argparse

import hpcclust as hc
from hpcclust.cli.console import counted, printable, say, say_json
from hpcclust.cli.inputs import add_input_arguments, input_paths, load_input
from hpcclust.cli.outputs import check_outputs
from hpcclust.cli.summary import describe_scores, truth_scores
from hpcclust.cli.supervision import add_resource_arguments, start_team
from hpcclust.registry import method_name


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("result", metavar="RESULT", help="a file that fit wrote")
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--output", metavar="FILE", action="append", required=True, help="labels.h5 or labels.csv"
    )
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_resource_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    from hpcclust.io.labels import LabelShare
    from hpcclust.io.results import write_labels
    from hpcclust.io.tree import to_json

    for option in ("scale", "categorical"):
        if getattr(arguments, option):
            raise hc.InputError(f"--{option} belongs to fit; predict does as the model's fit did")
    check_outputs(arguments, team, [arguments.result, *input_paths(arguments)])
    with team.together():
        model = hc.load_model(arguments.result)
    data = load_input(arguments, like=model)
    inputs = [arguments.result, *data.description["files"]]
    share = LabelShare(team, data.start, data.n_rows, data.source)
    check_outputs(arguments, team, inputs, share.n_input_rows)
    labels = model.predict(data)
    facts = {
        "method": method_name(model),
        "n_rows": share.n_input_rows,
        "n_clusters": len(model.cluster_centers_),
    }
    attributes = {**facts, "model": arguments.result, "input": to_json(data.description)}
    for path in arguments.output:
        write_labels(path, labels, share, inputs, attributes, {})
    scores, output = truth_scores(data, labels), ", ".join(arguments.output)
    if arguments.json:
        say_json({**facts, **scores, "ranks": team.size, "output": output})
    else:
        say(f"labelled {counted(data.n_rows, 'row')}: {printable(output)}")
        if scores:
            say(describe_scores(scores))
