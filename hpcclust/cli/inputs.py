"""The options that say what to read, shared by all subcommands that read data."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

import hpcclust as hc

if TYPE_CHECKING:
    from hpcclust.data.dataset import Dataset


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", metavar="INPUT", help="an HDF5 file")
    parser.add_argument("--dataset", metavar="NAME", help="the 2-D dataset in it, if there are several")


def input_paths(arguments: argparse.Namespace) -> list[str]:
    return [arguments.input]


def load_input(arguments: argparse.Namespace) -> Dataset:
    return hc.load(arguments.input, arguments.dataset)
