"""Cluster the rows of a file."""

import argparse

import hpcclust as hc
from hpcclust.cli.console import note, say_json
from hpcclust.cli.inputs import add_input_arguments, input_paths, load_input
from hpcclust.cli.k_range import add_k_arguments, choice_options, describe_choice, say_choice
from hpcclust.cli.methods import add_setting_arguments, build_estimator
from hpcclust.cli.outputs import add_output_arguments, check_outputs, save_outputs
from hpcclust.cli.summary import describe_fit, say_summary
from hpcclust.cli.supervision import add_resource_arguments, add_supervision_arguments, start_team, supervised
from hpcclust.registry import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    add_k_arguments(parser)
    parser.add_argument("--method", choices=METHODS, default="kmeans", help="default: kmeans")
    add_output_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the summary as one JSON object")
    add_setting_arguments(parser)
    add_resource_arguments(parser)
    add_supervision_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    team = start_team(arguments)
    choosing = choice_options(arguments)
    model = build_estimator(arguments.method, choosing["ks"][-1] if choosing else arguments.k, arguments)
    check_outputs(arguments, team, input_paths(arguments))
    data = load_input(arguments)
    check_outputs(arguments, team, data.description["files"], data.n_rows)
    with supervised(arguments, data):
        choice = hc.choose_k(model, data, **choosing) if choosing else None
        model = choice.model if choice else model.fit(data)
        saved = save_outputs(model, arguments)
    for text in model.notes_:
        note(text)
    fit = describe_fit(model, data, saved)
    if arguments.json:
        say_json(fit | describe_choice(choice) if choice else fit)
        return
    if choice:
        say_choice(choice)
    say_summary(fit)
