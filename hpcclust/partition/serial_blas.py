"""Dense linear algebra whose bits depend on neither the ranks nor the threads."""

import functools
from collections.abc import Callable
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from hpcclust.parallel.team import Team

T = TypeVar("T")

_libraries = functools.cache(ThreadpoolController)  # finding them takes milliseconds


def on_root_thread(team: Team, work: Callable[[], T]) -> T:
    """Collective. The result of `work` on rank 0, with BLAS on one thread."""
    with _libraries().limit(limits=1, user_api="blas"):
        return team.on_root(work)
