"""Noticing that two tasks of one launch, which fitted on their own, save different models to one path."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Iterator
from pathlib import Path

import h5py

from hpcclust.errors import InputError
from hpcclust.parallel.launcher import launch, launch_identity


class Claim:
    """Who saves what. These tasks may not have started MPI, so they meet only in the file."""

    def __init__(self, model_digest: str) -> None:
        name, self._launched = launch_identity()
        self._mine = {"launch": name, "rank": launch().rank, "model": model_digest}

    def stamp(self, file: h5py.File) -> None:
        file.attrs["saved_by"] = json.dumps({**self._mine, "time": time.time()})

    def publish(self, draft: Path, target: Path) -> None:
        with _locked(target.parent):
            theirs = {}
            with contextlib.suppress(OSError), h5py.File(target, "r", locking=False) as file:
                theirs = json.loads(file.attrs.get("saved_by", "{}"))
            differing = {key for key, value in self._mine.items() if theirs.get(key) != value}
            if differing == {"rank", "model"} and theirs["time"] >= self._launched:
                raise InputError(
                    f"ranks {theirs['rank']} and {self._mine['rank']} saved different models to {target}. "
                    "To fit one model together, pass a Dataset from hc.load or hc.scatter, not an array; "
                    "otherwise give each rank its own path"
                )
            draft.replace(target)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # without locks, only a dead heat goes unnoticed
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
