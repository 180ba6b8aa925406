"""Runs that save their tree of states, and go on from it."""

import contextlib
import logging
import numbers
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hpcclust.data.dataset import Dataset
from hpcclust.engine.driver import Progress, Run, Stage, State
from hpcclust.engine.identity import differences, has_larger_budget, identify
from hpcclust.errors import InputError, Stopped
from hpcclust.io.checkpoint_file import CheckpointFile, decode
from hpcclust.io.output import PathLike, check_output
from hpcclust.parallel.stopping import StopRequested, stop_signals_noted, stoppable
from hpcclust.parallel.team import Team

log = logging.getLogger("hpcclust")

DEFAULT_SECONDS = 60.0


@contextlib.contextmanager
def checkpointed(
    path: PathLike, every: float | None = None, on_progress: Callable[[Progress], None] | None = None
) -> Iterator[None]:
    """Fits in this context save their state to `path`, and resume from it, on any number of ranks.

    They save after a step once `every` seconds have passed (60 by default, 0 for every step), and when
    they end. On SIGUSR1 or SIGTERM they save and raise `Stopped` on all ranks.
    """
    if every is not None and not every >= 0:
        raise InputError(f"the seconds between checkpoints must be 0 or more, not {every}")
    run = CheckpointedRun(path, DEFAULT_SECONDS if every is None else every, on_progress)
    with stop_signals_noted(), run.active():
        yield


class CheckpointedRun(Run):
    """The root's children are the fits, in order. The team is that of the first.

    Every rank holds the same tree, so rank 0 saves it by its own clock and without communicating.
    """

    def __init__(self, path: PathLike, every: float, on_progress: Callable[[Progress], None] | None) -> None:
        super().__init__(Team(), on_progress)
        self._file, self._every = CheckpointFile(path), every
        self._n_fits = 0
        self._fit: State | None = None  # the node of the outermost fit in progress
        self._finished: weakref.WeakSet[Stage] = weakref.WeakSet()
        self._saved_at = time.monotonic()

    def serves(self, team: Team) -> bool:
        if self._fit is not None:
            return team is self.team
        return not self._n_fits or team is self.team or team.size == self.team.size == 1

    @contextlib.contextmanager
    def fitting(self, stage: Stage, team: Team) -> Iterator[Stage]:
        if self._fit is not None:
            # A fit within a fit keeps its state until the outer one drops it or puts another fit there.
            if stage in self._finished:
                stage._node.clear()
            yield stage
            self._finished.add(stage)
            return
        self.team = team
        if not self._n_fits:
            self._load()
        self._n_fits += 1
        self._fit = self.tree.setdefault(f"fit {self._n_fits}", {})
        try:
            try:
                with team.failing_together(), stoppable():
                    yield Stage(self, "", self._fit)
            except StopRequested as request:
                team.on_root(self._save)
                message = f"stopped by {request}; run the same command again to resume from {self._file.path}"
                if team.rank == 0:
                    log.warning("%s", message)
                raise Stopped(message) from None
            team.on_root(self._save)
        finally:
            self._fit = None

    def _load(self) -> None:
        check_output(self._file.path, self.team)
        if image := self.team.on_root(self._file.load):
            self.tree = decode(image)

    def _save(self) -> None:
        self._file.save(self.tree)
        self._saved_at = time.monotonic()

    def begin_fit(self, node: State, data: Dataset, settings: Mapping[str, Any], random_state: Any) -> None:
        wanted = identify(data, settings)
        if (stored := node.get("identity")) is not None:
            found = differences(stored, wanted)
            if isinstance(random_state, numbers.Integral) and random_state != node["seed"]:
                found.append(f"the seed was {node['seed']} and is now {random_state}")
            if found:
                raise InputError(
                    f"the checkpoint {self._file.path} belongs to another fit: {'; '.join(found)}. "
                    "Choose another name, or delete it to start again"
                )
            if has_larger_budget(stored, wanted) and "before the budget" in node:
                earlier = node["before the budget"]
                node.clear()
                node.update(earlier)
        node["identity"] = wanted
        if node is self._fit and self.team.rank == 0:
            if stored is None:
                self._save()  # keeps a drawn seed
            else:
                log.info("resuming from %s", self._file.path)

    def budget_reached(self) -> None:
        if self._fit is not None and "before the budget" not in self._fit:
            self._fit["before the budget"] = _copy(self._fit)

    def at_rest(self) -> None:
        if self.team.rank == 0 and time.monotonic() - self._saved_at >= self._every:
            self._save()
        super().at_rest()


def _copy(node: Any) -> Any:
    """Arrays are shared, since steps leave them untouched."""
    if isinstance(node, dict):
        return {key: _copy(value) for key, value in node.items()}
    return list(node) if isinstance(node, list) else node
