"""Times every method and subcommand through Python, the command line and mpirun, and ranks the gaps.

Results are appended to a file, and a second call measures only what that file lacks.
"""

from timing import describe_machine, free_the_peers

free_the_peers()

import argparse
import json
from collections.abc import Callable, Iterator
from pathlib import Path

from sweep.calls import in_one_process, on_two_ranks
from sweep.commands import as_processes
from sweep.contenders import TASKS
from sweep.inputs import CASES
from sweep.tables import summarize

CALLS = {"python": in_one_process, "ranks": on_two_ranks}


def measure(arguments: argparse.Namespace, wanted: Callable[[str, str, str], bool]) -> Iterator[dict]:
    for way in arguments.ways:
        if way not in CALLS:
            yield from as_processes(arguments.tasks, wanted)
            continue
        for name in arguments.cases:
            if tasks := [task for task in arguments.tasks if wanted(way, task, name)]:
                yield from ({"way": way, "case": name, **found} for found in CALLS[way](name, tasks))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a file of JSON lines, created or continued")
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=TASKS)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--ways", nargs="*", choices=[*CALLS, "processes"], default=[*CALLS, "processes"])
    arguments = parser.parse_args()
    arguments.results.touch()
    results = [json.loads(line) for line in arguments.results.read_text().splitlines()]
    done = {(result["way"], result["task"], result["case"]) for result in results}
    print(describe_machine())
    for result in measure(arguments, lambda *key: key not in done):
        results.append(result)
        with arguments.results.open("a") as file:
            print(json.dumps(result), file=file)
    summarize(results)


if __name__ == "__main__":
    main()
