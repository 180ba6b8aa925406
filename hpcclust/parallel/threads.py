"""The rank's one thread pool, sized to its share of the node."""

import functools
import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import joblib

from hpcclust.errors import InputError
from hpcclust.parallel.launcher import tasks_on_node

T = TypeVar("T")
R = TypeVar("R")
log = logging.getLogger("hpcclust")

_chosen: int | None = None
_node_share: int | None = None
_inside_task = threading.local()


def usable_cores(process: int = 0) -> set[int]:
    if hasattr(os, "sched_getaffinity"):
        return os.sched_getaffinity(process)
    return set(range(os.cpu_count() or 1))


def share_node(cores_of_ranks: list[set[int]]) -> None:
    """Take a fair share of each usable core, given which cores all ranks on this node may use."""
    global _node_share
    share = sum(1 / sum(core in cores for cores in cores_of_ranks) for core in usable_cores())
    _node_share = int(share + 1e-9)
    _default_count.cache_clear()


@functools.cache
def _default_count() -> int:
    for name in ("HPCCLUST_THREADS", "OMP_NUM_THREADS"):
        if (value := os.environ.get(name, "")).isdecimal() and int(value) > 0:
            return _checked(int(value))
    cores, tasks = len(usable_cores()), tasks_on_node()
    limits = [cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores))]
    if (allowed := joblib.cpu_count()) < cores:  # a container's CPU quota, which its ranks share
        limits.append(allowed // tasks)
    if _node_share is not None:
        limits.append(_node_share)
    if tasks > 1:
        # The launcher is not bound to a rank's cores, so it shows what the ranks have between them.
        limits.append(len(usable_cores(os.getppid()) | usable_cores()) // tasks)
    return max(1, min(limits))


def _checked(count: int) -> int:
    if count > (cores := len(usable_cores())):
        log.warning("%d threads were asked for, but this process may use only %d core(s)", count, cores)
    return count


def thread_count() -> int:
    """The number of threads that this rank computes with."""
    return _chosen or _default_count()


def set_threads(count: int | None) -> None:
    """Use `count` threads in this rank, or its share of the node if None. Results do not depend on it."""
    global _chosen
    if count is not None and count < 1:
        raise InputError(f"the number of threads must be at least 1, not {count}")
    _chosen = count and _checked(count)


@functools.lru_cache(maxsize=1)
def _pool(helpers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(helpers, thread_name_prefix="hpcclust")


os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_map(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """[work(item) for item in items], on all threads. A call from inside `work` runs in its own thread.

    If several items fail, the error is that of the first, as it would be on one thread.
    """
    threads = thread_count()
    if min(threads, len(items)) <= 1 or getattr(_inside_task, "flag", False):
        return [work(item) for item in items]
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    places = iter(range(len(items)))

    def drain() -> None:
        _inside_task.flag = True
        try:
            while not errors and (place := next(places, None)) is not None:
                try:
                    results[place] = work(items[place])
                except BaseException as error:
                    errors[place] = error
        finally:
            _inside_task.flag = False

    helpers = [_pool(threads - 1).submit(drain) for _ in range(min(threads, len(items)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
    if errors:
        raise errors[min(errors)]
    return results


class PerThread(Generic[T]):
    """One scratch object for each thread that asks for it. Iterating gives all of them."""

    def __init__(self, create: Callable[[], T]) -> None:
        self._create = create
        self._by_thread: dict[int, T] = {}

    def get(self) -> T:
        thread = threading.get_ident()
        if thread not in self._by_thread:
            self._by_thread[thread] = self._create()
        return self._by_thread[thread]

    def __iter__(self) -> Iterator[T]:
        return iter(self._by_thread.values())
