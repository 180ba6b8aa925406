"""Parsing the command line, and turning errors into messages and exit statuses."""

import argparse
import contextlib
import gc
import importlib
import logging
import pkgutil
import sys
import traceback
from typing import Any, NoReturn

from hpcclust.cli import commands
from hpcclust.cli.console import note, speaks
from hpcclust.errors import InputError, OutputError, Stopped
from hpcclust.parallel import failure
from hpcclust.parallel.stopping import stop_signals_noted
from hpcclust.version import __version__

INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    """Prints help and usage errors once, however many ranks there are."""

    def _print_message(self, message: str, file: Any = None) -> None:
        if speaks():
            super()._print_message(message, file)

    def error(self, message: str) -> NoReturn:
        failure.let_first_task_speak()
        self.exit(InputError.STATUS, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def build_parser() -> Parser:
    parser = Parser(
        prog="hpcclust", description="Fast, reproducible clustering. Run it alone or under mpirun."
    )
    parser.add_argument("--version", action="version", version=f"hpcclust {__version__}")
    subparsers = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        text = command.__doc__ or ""
        subparser = subparsers.add_parser(found.name, help=text.partition("\n")[0], description=text)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    return parser


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def main(argv: list[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    log, notes = logging.getLogger("hpcclust"), _Notes()
    log.addHandler(notes)
    log.setLevel(logging.INFO)
    try:
        # From the start, so that a signal during start-up or loading also ends in a resumable stop.
        with stop_signals_noted() if getattr(arguments, "checkpoint", None) else contextlib.nullcontext():
            return arguments.run(arguments) or 0
    except Stopped:
        return Stopped.STATUS
    except (Exception, KeyboardInterrupt) as error:
        status, message = _explain(error)
        failure.fail(error, lambda: print(message, file=sys.stderr), status)
        return status
    finally:
        log.removeHandler(notes)


def program() -> NoReturn:
    """`main` as a whole process."""
    # Looking for garbage among the libraries' objects, as they load and at exit, is a fifth of a small fit.
    gc.set_threshold(10_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def _explain(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return INTERRUPTED, "hpcclust: interrupted"
    if isinstance(error, InputError | OutputError | MemoryError):
        status = InputError.STATUS if isinstance(error, InputError) else 1
        return status, f"hpcclust: error: {str(error) or 'out of memory'}"
    return 1, "".join(traceback.format_exception(error)).rstrip()
