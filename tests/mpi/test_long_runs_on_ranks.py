import time

import pytest
from stops import assert_same_fit, build, resumed_fit, stop_fit
from streams import streamed
from support import blobs

import hpcclust as hc
from hpcclust.engine.driver import Run
from hpcclust.parallel.world import team_for

pytestmark = pytest.mark.mpi

ROWS = blobs(3001, 3, 7, spread=1.2)


@pytest.fixture(autouse=True)
def one_thread():
    hc.set_threads(1)


def own(data):
    return slice(data.start, data.stop)


def test_some_ranks_stream_and_others_do_not(comm):
    data = streamed(ROWS, 10**9 if comm.rank % 2 else 4000, team=team_for())
    assert_same_fit(build("kmeans").fit(data), build("kmeans").fit(ROWS), own(data))
    assert data.digest == hc.Dataset.private(ROWS).digest


@pytest.mark.parametrize("poll", [1, 9, 16])
def test_a_signal_to_one_rank_stops_all_and_one_process_resumes(comm, mpi_tmp_path, poll):
    path = mpi_tmp_path / "fit.ckpt"
    stop_fit(build("kmeans"), hc.scatter(ROWS), path, poll if comm.rank == comm.size - 1 else None)
    if comm.rank == 0:
        assert_same_fit(resumed_fit(build("kmeans"), ROWS, path), build("kmeans").fit(ROWS))


def test_ranks_resume_what_one_process_began_and_stream_it(comm, mpi_tmp_path):
    path = mpi_tmp_path / "fit.ckpt"
    if comm.rank == 0:
        stop_fit(build("kmeans"), ROWS, path, 12)
    data = streamed(ROWS, 4000, team=team_for())
    with pytest.raises(hc.InputError, match="n_clusters was 5 and is now 6"):
        resumed_fit(build("kmeans", n_clusters=6), data, path)
    assert_same_fit(resumed_fit(build("kmeans"), data, path), build("kmeans").fit(ROWS), own(data))


def test_a_read_error_in_the_middle_of_a_fit_is_raised_on_all_ranks():
    data = streamed(ROWS, 1, team=team_for())

    def break_the_last_row(progress):
        data.source.bad_row = len(ROWS) - 1

    with pytest.raises(hc.InputError, match="row 3000"), Run(data.team, break_the_last_row).active():
        build("kmeans").fit(data)
    data.source.bad_row = -1
    assert_same_fit(build("kmeans").fit(data), build("kmeans").fit(ROWS), own(data))


def test_combine_merges_in_rank_order(comm):
    assert team_for().combine(str(comm.rank), "".join) == "0123"[: comm.size]


def test_a_failure_calls_the_other_ranks_out_of_their_work(comm):
    team = team_for()
    with pytest.raises(ZeroDivisionError), team.failing_together():
        while 1 / (comm.size - 1 - comm.rank):
            team.poll()
            time.sleep(0.001)
    assert team.total(1) == comm.size


def test_a_checkpoint_that_rank_0_cannot_write_ends_all_ranks(mpi_tmp_path, monkeypatch):
    def full(*_):
        raise hc.OutputError("the disk is full")

    monkeypatch.setattr("hpcclust.io.checkpoint_file.CheckpointFile.save", full)
    with pytest.raises(hc.OutputError, match="full"):
        resumed_fit(build("kmeans"), hc.scatter(ROWS), mpi_tmp_path / "fit.ckpt")
