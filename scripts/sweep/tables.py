"""The results as the tables of docs/timings.md, and the gaps in order."""

from collections.abc import Callable, Iterable

import numpy as np
from timing import print_header, print_row

from .commands import WAYS
from .contenders import JUDGES, TASKS, peers
from .inputs import CASES, TEN_TIMES

SAME_OBJECTIVE = 0.001


def _rival(result: dict, sampling: bool = False) -> tuple[str, dict] | None:
    """The fastest peer. faiss' k-means, which trains on a small sample, is in a race of its own."""
    timed = [
        (name, peer)
        for name, peer in result.get("peers", {}).items()
        if "seconds" in peer and sampling == ((name, result["task"]) == ("faiss", "kmeans"))
    ]
    return min(timed, key=lambda item: item[1]["seconds"], default=None)


def _brief(number: float) -> str:
    return np.format_float_positional(number, 2, fractional=False, trim="-")


def _seconds(result: dict) -> str:
    return "failed" if "failure" in result else _brief(result["seconds"]) if result else ""


def _raced(result: dict, sampling: bool = False) -> str:
    if "failure" in result or not (rival := _rival(result, sampling)):
        return _seconds(result)
    peer = rival[1]
    notes = [">" * ("failure" in peer) + _brief(peer["seconds"] / result["seconds"]) + "x"]
    if "objective" in peer and abs(excess := peer["objective"] / result["objective"] - 1) > SAME_OBJECTIVE:
        notes.append(f"{excess:+.1%}")
    return f"{_seconds(result)} ({', '.join(notes)})"


def _table(
    title: str, corner: str, lines: Iterable, columns: Iterable[str], cell: Callable[..., str]
) -> None:
    print(f"\n{title}\n")
    print_header([corner, *(columns := list(columns))])
    for line in lines:
        if any(cells := [cell(line, column) for column in columns]):
            print_row([line if isinstance(line, str) else ", ".join(line), *cells])


def summarize(results: list[dict]) -> None:
    found = {(result["way"], result["task"], result["case"]): result for result in results}

    def of(way: str, task: str, name: str) -> dict:
        return found.get((way, task, name), {})

    def growth(task: str, larger: str) -> str:
        small, large = (of("python", task, name) for name in (TEN_TIMES[larger], larger))
        return (
            f"{large['seconds'] / small['seconds']:.1f}x, {large['MB']}"
            if "MB" in small and "MB" in large
            else ""
        )

    def on_ranks(task: str, name: str) -> str:
        alone, shared = of("python", task, name), of("ranks", task, name)
        return f"{shared['seconds'] / alone['seconds']:.1f}" if "MB" in alone and shared else ""

    raced = [task for task in TASKS if peers(task, CASES["150 rows"])]
    others = [task for task in TASKS if task not in raced]
    for tasks in (list(JUDGES), [task for task in raced if task not in JUDGES], others):
        title = "Seconds (speed-up over the fastest peer, and how much higher its objective is)"
        _table(title, "input", CASES, tasks, lambda name, task: _raced(of("python", task, name)))
    _table(
        "k-means against faiss",
        "input",
        CASES,
        ["kmeans"],
        lambda name, task: _raced(of("python", task, name), True),
    )
    _table("Time on 2 ranks over that in one process", "task", TASKS, CASES, on_ranks)
    _table("Ten times the rows: factor in time, and MB beyond the input", "task", TASKS, TEN_TIMES, growth)
    whole = dict.fromkeys((task, name) for way, task, name in found if way in WAYS)
    _table("Whole processes: seconds", "task, input", whole, WAYS, lambda key, way: _seconds(of(way, *key)))
    print("\nWorst gaps\n")
    races = [(result, _rival(result)) for result in results if "MB" in result and _rival(result)]
    for result, (name, _) in sorted(races, key=lambda race: race[1][1]["seconds"] / race[0]["seconds"])[:25]:
        print(f"{result['task']}, {result['case']}: {_raced(result)} against {name}")
    for result in results:
        for name, each in [("hpcclust", result), *result.get("peers", {}).items()]:
            if "failure" in each and (name == "hpcclust" or "seconds" not in each):
                print(
                    f"{name} failed: {result['task']}, {result['case']}, {result['way']}: {each['failure']}"
                )
