"""What all benchmarks share."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any


def free_the_peers() -> None:
    """Call before NumPy is imported: gives each copy of OpenBLAS the best kernels for this CPU."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        if os.environ.pop(name, None) and "numpy" in sys.modules:
            sys.exit(f"unset {name} for a benchmark")
    import numpy  # noqa: F401
    from threadpoolctl import threadpool_info

    # faiss brings an old OpenBLAS, which takes SSE kernels on a CPU that it does not know.
    for library in threadpool_info():
        if library["internal_api"] == "openblas":
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The least wall-clock seconds over the repeats, and the last result."""
    least = float("inf")
    for _ in range(repeats):
        started = time.perf_counter()
        result = work()
        least = min(least, time.perf_counter() - started)
    return least, result


def describe_machine() -> str:
    from hpcclust.kernels.cpu import CPU_NAME, VECTOR_BITS
    from hpcclust.parallel.threads import usable_cores

    return f"{len(usable_cores())} cores, {CPU_NAME}, {VECTOR_BITS}-bit vectors"


def print_header(names: Sequence[str]) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Iterable[object]) -> None:
    """One line of a Markdown table."""
    print(
        "| " + " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
        flush=True,
    )
