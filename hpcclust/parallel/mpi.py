"""A team of MPI ranks. Importing this module loads the MPI library."""

import contextlib
import functools
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np
from mpi4py import MPI
from mpi4py.util import pkl5

from hpcclust.arrays import Array
from hpcclust.parallel import failure, threads
from hpcclust.parallel.launcher import launch
from hpcclust.parallel.stopping import StopRequested
from hpcclust.parallel.team import Reduction, Team, split_rows
from hpcclust.parallel.world import launcher_mismatch

T = TypeVar("T")

PIECE_BYTES = 1 << 30  # MPI before 4.0 counts elements in 32 bits
_OPERATIONS = {"sum": MPI.SUM, "min": MPI.MIN, "max": MPI.MAX}
ALARM = 1  # the tag of the empty messages that tell busy ranks of a failure


class _Alarmed(BaseException):
    """Takes a rank to the next agreement, where it learns what failed elsewhere."""


def _pieces(values: Array) -> list[Array]:
    flat, step = values.reshape(-1), PIECE_BYTES // values.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


class MpiTeam(Team):
    def __init__(self, comm: Any) -> None:
        super().__init__()
        # Private copies keep these messages apart from the caller's.
        self._comm = comm.Dup()
        self.rank, self.size = comm.Get_rank(), comm.Get_size()
        failure.end_job_on_uncaught_error(comm)
        node = self._comm.Split_type(MPI.COMM_TYPE_SHARED)
        self.ranks_on_node = node.Get_size()
        if self.size == MPI.COMM_WORLD.Get_size():
            threads.share_node(node.allgather(threads.usable_cores()))
        node.Free()
        self._listener: int | None = None  # the thread that is in `together` or `failing_together`
        self._is_wary = False
        self._agreed_error: BaseException | None = None

    @contextlib.contextmanager
    def _counted(self, n_bytes: int) -> Iterator[None]:
        if self._is_wary:
            self._agree(None)
        try:
            with self._timed(n_bytes):
                yield
        except BaseException as error:
            self._agreed_error = error  # too late to agree: the others are inside the collective
            raise

    @contextlib.contextmanager
    def _timed(self, n_bytes: int) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.traffic.collectives += 1
        self.traffic.bytes += n_bytes
        self.traffic.seconds += time.perf_counter() - started

    def together(self) -> contextlib.AbstractContextManager[None]:
        return self._agreeing(self._is_wary)

    def failing_together(self) -> contextlib.AbstractContextManager[None]:
        return self._agreeing(True)

    @contextlib.contextmanager
    def _agreeing(self, is_wary: bool) -> Iterator[None]:
        former = self._listener, self._is_wary
        self._listener, self._is_wary = threading.get_ident(), is_wary
        failed = None
        try:
            yield
        except (Exception, StopRequested, _Alarmed) as error:
            if error is self._agreed_error:
                raise
            failed = error
        finally:
            self._listener, self._is_wary = former
        self._agree(failed)

    def poll(self) -> None:
        super().poll()
        if self._listener == threading.get_ident() and self._comm.Iprobe(MPI.ANY_SOURCE, ALARM):
            raise _Alarmed

    def _agree(self, failed: BaseException | None) -> None:
        """Raise the error of the first rank that has one, on all ranks."""
        # A rank that is alarmed passes the alarm on, so it reaches all in log2(size) hops.
        hops = [1 << power for power in range((self.size - 1).bit_length())]

        def alarm() -> list[Any]:
            return [self._comm.Isend(b"", (self.rank + hop) % self.size, ALARM) for hop in hops]

        sent = alarm() if failed is not None else []
        first = np.array([self.size if failed is None or isinstance(failed, _Alarmed) else self.rank])
        with self._timed(first.nbytes):
            self._comm.Allreduce(MPI.IN_PLACE, first, MPI.MIN)
        if (root := int(first[0])) == self.size:
            return
        sent = sent or alarm()
        for hop in hops:
            self._comm.Recv(bytearray(), (self.rank - hop) % self.size, ALARM)
        MPI.Request.Waitall(sent)
        shared = self._comm.bcast(_portable(failed) if self.rank == root else None, root)
        self._agreed_error = error = failed if self.rank == root else shared
        assert error is not None
        raise error

    def allreduce(self, values: Array, reduction: Reduction = "sum") -> Array:
        values = np.asarray(values, order="C")
        result = np.empty_like(values)
        for mine, combined in zip(_pieces(values), _pieces(result), strict=True):
            with self._counted(mine.nbytes):
                self._comm.Allreduce(mine, combined, _OPERATIONS[reduction])
        return result

    def allgather(self, item: T) -> list[T]:
        message = np.frombuffer(MPI.pickle.dumps(item), dtype=np.uint8)
        sizes = np.empty(self.size, dtype=np.int64)
        with self._counted(sizes.nbytes):
            self._comm.Allgather(np.array([message.size], dtype=np.int64), sizes)
        if sizes.sum() > PIECE_BYTES:
            return [self.broadcast(item, root) for root in range(self.size)]
        joined = np.empty(sizes.sum(), dtype=np.uint8)
        with self._counted(joined.nbytes):
            self._comm.Allgatherv(message, (joined, sizes))
        return [MPI.pickle.loads(part) for part in np.split(joined, np.cumsum(sizes)[:-1])]

    def combine(self, item: T, merge: Callable[[list[T]], T]) -> T:
        with self._counted(len(MPI.pickle.dumps(item))):
            return self._comm.allreduce(item, op=lambda first, second: merge([first, second]))

    def broadcast(self, item: T, root: int = 0) -> T:
        with self._counted(getattr(item, "nbytes", 0)):
            return pkl5.Intracomm(self._comm).bcast(item if self.rank == root else None, root)

    def scatter_rows(self, rows: Array | None, root: int) -> Array:
        shape, dtype = self.broadcast(rows is not None and (rows.shape, rows.dtype), root)  # type: ignore[misc]
        shares = [split_rows(shape[0], self.size, rank) for rank in range(self.size)]
        with self.together():
            mine = np.empty((len(shares[self.rank]), *shape[1:]), dtype)
        with self._counted(mine.nbytes):
            if self.rank != root:
                for piece in _pieces(mine):
                    self._comm.Recv(piece, source=root)
                return mine
            assert rows is not None
            for rank, share in enumerate(shares):
                if rank == root:
                    mine[:] = rows[share.start : share.stop]
                else:
                    for piece in _pieces(rows[share.start : share.stop]):
                        self._comm.Send(piece, dest=rank)
        return mine

    def free(self) -> None:
        self._comm.Free()


def _portable(error: BaseException | None) -> BaseException | None:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(f"{type(error).__name__}: {error}")


@functools.cache
def _team_key() -> int:
    return MPI.Comm.Create_keyval(delete_fn=lambda comm, key, team: team.free())


def team_of(comm: Any) -> Team:
    if comm is None:
        if not MPI.Is_initialized():
            return Team()
        comm = MPI.COMM_WORLD
        _require_matching_launcher()
    if comm.Get_size() == 1:
        return Team()
    if comm.Get_attr(_team_key()) is None:
        comm.Set_attr(_team_key(), MpiTeam(comm))
    return comm.Get_attr(_team_key())


def _require_matching_launcher() -> None:
    """Under a foreign launcher, MPI silently makes every task a job of its own."""
    if launch().size > 1 and MPI.COMM_WORLD.Get_size() == 1:
        raise launcher_mismatch("sees only one")
