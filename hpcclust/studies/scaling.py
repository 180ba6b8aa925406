"""The curve that the launches of a scaling study make."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

PARTS = ("startup", "reading", "computing", "communicating", "waiting")


class Point(NamedTuple):
    """The launch with the median time among the repeats at one rank count. Times are in seconds."""

    ranks: int
    threads: int
    rows: int
    islands: int | None
    iterations: int
    objective: float
    startup: float
    reading: float
    computing: float
    communicating: float
    waiting: float
    seconds: float  # of the fit: without start-up, and without reading unless the data is streamed
    fastest: float
    slowest: float
    speedup: float
    efficiency: float
    karp_flatt: float | None
    oversubscribed: bool


def curve(launches: Iterable[Mapping[str, Any]], is_weak: bool) -> list[Point]:
    """Speed-up is relative to the least rank count; in a weak study it is scaled by the growth in work."""
    repeats = defaultdict(list)
    for launch in sorted(launches, key=lambda launch: (launch["ranks"], launch["seconds"])):
        repeats[launch["ranks"]].append(launch)
    points: list[Point] = []
    for runs in repeats.values():
        median = runs[len(runs) // 2]
        base = points[0]._asdict() if points else median
        growth = median["ranks"] / base["ranks"]
        speedup = base["seconds"] / median["seconds"] * (growth if is_weak else 1)
        points.append(
            Point(
                **median,
                fastest=runs[0]["seconds"],
                slowest=runs[-1]["seconds"],
                speedup=speedup,
                efficiency=speedup / growth,
                karp_flatt=(1 / speedup - 1 / growth) / (1 - 1 / growth) if points else None,
            )
        )
    return points


def remarks(points: list[Point], is_weak: bool) -> list[str]:
    found = []
    if any(point.oversubscribed for point in points):
        found.append("* oversubscribed: more threads than cores, so this point says nothing about scaling")
    if len({point.iterations for point in points}) > 1:
        found.append("the work is not equal: some fits converged early; lower --max-iter")
    if not is_weak and len(points) > 1:
        is_same = len({point.objective for point in points}) == 1
        found.append(f"the objective is {'the same' if is_same else 'NOT the same'} at every rank count")
    return found


def table(points: list[Point], by: str | None) -> list[dict[str, Any]]:
    """The points for people to read."""
    size = "islands" if by == "islands" else "rows"
    titles = {"startup": "start-up", "seconds": "fit"}
    return [
        {
            "ranks": f"{point.ranks}{'*' * point.oversubscribed}",
            size: getattr(point, size),
            "iterations": point.iterations,
            **{titles.get(part, part): f"{getattr(point, part):.3f}" for part in (*PARTS, "seconds")},
            "speed-up": f"{point.speedup:.2f}",
            "efficiency": f"{point.efficiency:.0%}",
            "Karp-Flatt": None if point.karp_flatt is None else f"{point.karp_flatt:.3f}",
        }
        for point in points
    ]
