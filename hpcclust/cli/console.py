"""Results go to stdout and notes to stderr, from rank 0 only."""

import json
import numbers
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpcclust.parallel.launcher import launch


def speaks() -> bool:
    return launch().rank == 0


def say(text: str) -> None:
    if speaks():
        encoding = sys.stdout.encoding or "utf-8"  # a batch job's locale may lack the letters of a name
        try:
            print(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
        except BrokenPipeError:  # a reader such as `head` has had enough, but files may yet be written
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def note(text: str) -> None:
    if speaks():
        print(f"hpcclust: {text}\n", end="", file=sys.stderr, flush=True)  # one write keeps the line whole


def say_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields)) + 2
    say("\n".join(f"{name:<{width}}{value}" for name, value in fields.items()))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, the first to the left and the others to the right."""
    lines = [[_cell(value) for value in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *others in lines:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, others, widths[1:])]).rstrip())


def _cell(value: object) -> str:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return f"{value:,}" if isinstance(value, numbers.Integral) else f"{value:.6g}"
    return "-" if value is None else printable(str(value))


def printable(text: str) -> str:
    """A user's text with its control characters spelled out, so that it cannot steer a terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def say_json(fields: Mapping[str, Any]) -> None:
    say(json.dumps(fields, default=lambda item: item.tolist()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
