"""Results go to stdout and notes to stderr, from rank 0 only."""

import json
import sys
from collections.abc import Mapping
from typing import Any

from hpcclust.parallel.launcher import launch


def speaks() -> bool:
    return launch().rank == 0


def say(text: str) -> None:
    if speaks():
        print(text, flush=True)


def note(text: str) -> None:
    if speaks():
        print(f"hpcclust: {text}", file=sys.stderr, flush=True)


def say_fields(fields: Mapping[str, object]) -> None:
    width = max(map(len, fields)) + 2
    say("\n".join(f"{name:<{width}}{value}" for name, value in fields.items()))


def say_json(fields: Mapping[str, Any]) -> None:
    say(json.dumps(fields, default=lambda item: item.tolist()))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
