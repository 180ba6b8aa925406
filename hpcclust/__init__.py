"""Fast, reproducible clustering on MPI.

Names are imported on first use, so importing the package is instant and never starts MPI.
"""

from typing import Any

from hpcclust.registry import METHODS, resolve
from hpcclust.version import __version__ as __version__

_PUBLIC = {
    path.rpartition(".")[2]: path
    for path in (
        *METHODS.values(),
        "data.dataset.Dataset",
        "data.dataset.scatter",
        "engine.estimator.load_model",
        "errors.InputError",
        "errors.OutputError",
        "io.generate.generate",
        "io.load.load",
        "parallel.threads.set_threads",
        "parallel.threads.thread_count",
    )
}
__all__ = sorted(_PUBLIC)


def __getattr__(name: str) -> Any:
    if name not in _PUBLIC:
        raise AttributeError(f"module 'hpcclust' has no attribute {name!r}")
    return resolve(_PUBLIC[name])


def __dir__() -> list[str]:
    return __all__
