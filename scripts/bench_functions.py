"""A2F-GSA, plain GSA and cuckoo search on the 13 classical functions, at equal evaluations."""

import argparse

import numpy as np
from scipy.stats import mannwhitneyu
from timing import print_header, print_row

from hpcclust.optimize import FUNCTIONS, minimize

METHODS = ("gsa", "a2f-gsa", "cuckoo")


def errors(function, method, arguments):
    bounds, least = function.bounds(arguments.dimensions), function.minimum(arguments.dimensions)
    settings = {"batched": True, "gravity": arguments.gravity}
    runs = (
        minimize(function, bounds, method, arguments.evals, seed, **settings)
        for seed in range(arguments.seeds)
    )
    return [run.fun - least for run in runs]


def verdict(plain, adaptive):
    test = mannwhitneyu(adaptive, plain)
    if not test.pvalue < 0.05:
        return "-"
    return "A2F-GSA" if test.statistic < len(plain) * len(adaptive) / 2 else "GSA"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=list(FUNCTIONS))
    parser.add_argument("--shifted", action="store_true", help="move each minimum to a random point")
    parser.add_argument("--evals", type=int, default=50_000)
    parser.add_argument("--dimensions", type=int, default=30)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--gravity", type=float, help="G0 in the function's own units; the paper has 100")
    arguments = parser.parse_args()
    print("Median distance from the least value, and the better GSA by a rank test at 5%.\n")
    print_header(["function", *METHODS, "better"])
    for name in arguments.functions:
        function = FUNCTIONS[name].shifted() if arguments.shifted else FUNCTIONS[name]
        found = [errors(function, method, arguments) for method in METHODS]
        print_row([f"{name} {function.name}", *map(np.median, found), verdict(*found[:2])])


if __name__ == "__main__":
    main()
