"""Fast, reproducible clustering on MPI.

Names are imported on first use, so importing the package is instant and never starts MPI.
"""

import importlib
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
        "data.memory.set_memory_limit",
        "engine.checkpoints.checkpointed",
        "errors.Stopped",
        "io.convert.convert",
        "studies.choose.choose_k",
        "studies.compare.compare",
        "studies.report.report",
        "studies.scores.calinski_harabasz_score",
        "studies.scores.davies_bouldin_score",
        "studies.silhouette.silhouette",
        "studies.silhouette.silhouette_samples",
        "studies.silhouette.silhouette_score",
    )
}
_MODULES = ("optimize", "plots")
__all__ = sorted([*_PUBLIC, *_MODULES])


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"hpcclust.{name}")
    if name not in _PUBLIC:
        raise AttributeError(f"module 'hpcclust' has no attribute {name!r}")
    return resolve(_PUBLIC[name])


def __dir__() -> list[str]:
    return __all__
