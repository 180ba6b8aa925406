import math

import h5py
import numpy as np
import pytest
from support import assert_same_bits, blobs

import hpcclust as hc
from hpcclust.parallel.sums import ExactSums
from hpcclust.parallel.threads import usable_cores
from hpcclust.parallel.world import team_for

pytestmark = pytest.mark.mpi


def test_large_transfers_go_in_pieces(comm, monkeypatch):
    monkeypatch.setattr("hpcclust.parallel.mpi.PIECE_BYTES", 1024)
    rows = blobs(1001, 7, 12)
    data = hc.scatter(rows if comm.rank == comm.size - 1 else None, root=comm.size - 1)
    np.testing.assert_array_equal(data.local_rows(), rows[data.start : data.stop])
    assert_same_bits(hc.KMeans(12, random_state=0).fit(data), hc.KMeans(12, random_state=0).fit(rows), data)


def test_ranks_agree_on_one_type(comm):
    data = hc.Dataset.from_local(np.ones((2, 3), np.int16 if comm.rank == comm.size - 1 else np.float32))
    assert data.dtype == data.local_rows().dtype == np.float64


def test_exact_sums_ignore_the_split(comm):
    random = np.random.default_rng(0)
    values = random.normal(size=1000) * 10.0 ** random.integers(-30, 30, 1000)
    total = ExactSums()
    total.add(values[comm.rank :: comm.size])
    assert total.over(team_for())[0] == pytest.approx(math.fsum(values), rel=1e-15)


def test_threads_are_a_share_of_the_node(comm):
    team_for()
    cores = set().union(*comm.allgather(usable_cores()))
    assert comm.allreduce(hc.thread_count()) <= max(len(cores), comm.size)


def test_a_communicator_of_the_callers_own(comm):
    half = comm.Split(comm.rank % 2)
    rows = blobs(500, 2, 3, seed=comm.rank % 2)
    data = hc.scatter(rows, comm=half)
    assert_same_bits(hc.KMeans(3, random_state=0).fit(data), hc.KMeans(3, random_state=0).fit(rows), data)
    half.Free()


def test_generated_files_ignore_the_rank_count(comm, mpi_tmp_path, tmp_path, monkeypatch):
    from mpi4py import MPI

    monkeypatch.setattr("hpcclust.io.generate.PIECE_VALUES", 1000)
    hc.generate(mpi_tmp_path / "together.h5", 2345, 3, 4)
    hc.generate(tmp_path / "alone.h5", 2345, 3, 4, comm=MPI.COMM_SELF)
    with h5py.File(mpi_tmp_path / "together.h5") as together, h5py.File(tmp_path / "alone.h5") as alone:
        for name in ("points", "labels"):
            np.testing.assert_array_equal(together[name], alone[name])
