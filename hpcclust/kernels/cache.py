"""The on-disk cache of compiled kernels.

numba's own cache misses changes to a callee in another file, crashes on a truncated entry and shares
one index between writers. Here an entry is one file, named by all that went into it and renamed into
place, so any number of ranks can fill the cache at once.
"""

import contextlib
import functools
import hashlib
import logging
import os
import pickle
import re
import sys
import time
import uuid
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

log = logging.getLogger("hpcclust")

_KERNEL_IMPORT = re.compile(r"^from (hpcclust\.kernels\.[\w.]+) import", re.MULTILINE)


class CompileClock:
    """Seconds spent compiling, which time limits and timings leave out."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._started = 0.0

    def start(self) -> None:
        if not self._started:
            log.info("compiling kernels for this CPU; later runs reuse them")
        if self._depth == 0:
            self._started = time.perf_counter()
        self._depth += 1

    def stop(self) -> None:
        self._depth -= 1
        if self._depth == 0:
            self.seconds += time.perf_counter() - self._started


compile_clock = CompileClock()


def cache_directory() -> Path:
    if chosen := os.environ.get("HPCCLUST_CACHE_DIR"):
        return Path(chosen)
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache) / "hpcclust"


@functools.cache
def source_digest(module: str) -> str:
    """A digest of a module's source and of every kernel module that it imports, however indirectly."""
    source = Path(sys.modules[module].__file__ or "").read_text(encoding="utf-8")
    imported = "".join(source_digest(name) for name in _KERNEL_IMPORT.findall(source))
    return hashlib.sha256((source + imported).encode()).hexdigest()


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, arguments: Any, codegen: Any) -> Path:
        function = self._function
        ingredients = (
            source_digest(function.__module__),
            str(arguments),
            codegen.magic_tuple(),
            (sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK),
        )
        digest = hashlib.sha256(repr(ingredients).encode()).hexdigest()[:32]
        return cache_directory() / f"{function.__name__}-{digest}"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)  # a full refresh would import what only compiling needs
        try:
            entry = zlib.decompress(self._path(sig, target_context.codegen()).read_bytes())
        except (OSError, zlib.error):
            compile_clock.start()
            return None
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(entry))

    def save_overload(self, sig: Any, data: Any) -> None:
        compile_clock.stop()
        path = self._path(sig, data.codegen)
        draft = path.with_suffix(f".{uuid.uuid4().hex}")
        # Without a writable cache the only loss is compiling again next time.
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            draft.write_bytes(zlib.compress(serialize.dumps(data._reduce()), 1))
            draft.replace(path)
