import h5py
import numpy as np
import pytest
from support import assert_same_bits, blobs, write_hdf5

import hpcclust as hc

pytestmark = pytest.mark.mpi


def uneven_share(rows, comm):
    """Rank 1 gets nothing, and the others very different amounts."""
    sizes = np.array([1, 0, 7, 3][: comm.size])
    ends = np.cumsum(sizes) * len(rows) // sizes.sum()
    return np.split(rows, ends[:-1])[comm.rank]


@pytest.mark.parametrize(
    ("shape", "dtype", "settings"),
    [
        ((10_007, 5, 7), np.float64, {}),
        ((70_001, 3, 9), np.float32, {"n_init": 2}),
        ((300_001, 2, 33), np.float32, {}),
        ((3_001, 40, 20), np.float32, {"init": "random", "n_init": 2}),
    ],
)
@pytest.mark.parametrize("threads", [1, 2])
def test_same_bits_as_one_process(shape, dtype, settings, threads):
    rows = blobs(*shape, spread=1.5, dtype=dtype)
    settings = {"n_clusters": shape[2], "random_state": 3, "max_iter": 15, **settings}
    hc.set_threads(1)
    reference = hc.KMeans(**settings).fit(rows)
    hc.set_threads(threads)
    data = hc.scatter(rows)
    model = hc.KMeans(**settings).fit(data)
    assert_same_bits(model, reference, data)
    assert model.history_["objective"].tobytes() == reference.history_["objective"].tobytes()
    assert model.score(data) == -model.inertia_
    np.testing.assert_array_equal(model.predict(data), model.labels_)


@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_uneven_and_empty_shares_with_weights(comm, init):
    rows = blobs(20_000, 4, 6)
    weights = np.random.default_rng(0).lognormal(0, 3, len(rows)) * (np.arange(len(rows)) % 5 > 0)
    settings = {"n_clusters": 6, "init": init, "n_init": 1, "random_state": 0, "max_iter": 10}
    data = hc.Dataset.from_local(uneven_share(rows, comm))
    model = hc.KMeans(**settings).fit(data, sample_weight=uneven_share(weights, comm))
    assert_same_bits(model, hc.KMeans(**settings).fit(rows, sample_weight=weights), data)


def test_more_ranks_than_rows(mpi_tmp_path):
    rows = np.array([[0.0], [1.0], [10.0]])
    data = hc.scatter(rows)
    model = hc.KMeans(2, random_state=0).fit(data)
    assert model.inertia_ == 0.5
    model.save(mpi_tmp_path / "result.h5")
    first, second, third = hc.load_model(mpi_tmp_path / "result.h5").labels_
    assert first == second != third


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_copies_on_different_ranks_refill_one_cluster(comm, metric):
    rows = np.tile(blobs(40, 2, 3), (50, 1))
    settings = {"n_clusters": 40, "init": np.zeros((40, 2)), "max_iter": 10, "metric": metric}
    data = hc.Dataset.from_local(uneven_share(rows, comm))
    model = hc.KMeans(**settings).fit(data)
    assert model.inertia_ == pytest.approx(0)
    assert_same_bits(model, hc.KMeans(**settings).fit(rows), data)


def test_empty_clusters_are_refilled_alike():
    rows = np.repeat(blobs(50, 2, 3), 4, axis=0)
    start = np.vstack([rows[:1], np.full((4, 2), 1e6)])
    data = hc.scatter(rows)
    assert_same_bits(hc.KMeans(5, init=start).fit(data), hc.KMeans(5, init=start).fit(rows), data)


def test_a_drawn_seed_is_shared_and_repeats_the_fit(comm):
    rows = blobs(2000, 2, 9, spread=1)
    data = hc.scatter(rows)
    model = hc.KMeans(9).fit(data)
    assert len(set(comm.allgather(model.seed_))) == 1
    assert_same_bits(model, hc.KMeans(9, random_state=model.seed_).fit(rows), data)


def test_from_file_to_file(comm, mpi_tmp_path):
    rows = blobs(5003, 6, 4, dtype=np.float32)
    if comm.rank == 0:
        write_hdf5(mpi_tmp_path / "in.h5", points=rows)
    comm.Barrier()
    data = hc.load(mpi_tmp_path / "in.h5")
    np.testing.assert_array_equal(data.local_rows(), rows[data.start : data.stop], strict=True)
    assert data.n_local <= len(rows) // comm.size + 1
    hc.KMeans(4, random_state=1).fit(data).save(mpi_tmp_path / "out.h5")
    with h5py.File(mpi_tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["labels"], hc.KMeans(4, random_state=1).fit(rows).labels_)
        assert file.attrs["ranks"] == comm.size


def test_collectives_do_not_grow_with_k_and_are_one_an_iteration(comm):
    data = hc.scatter(np.random.default_rng(0).random((40_000, 2)))
    traffic = data.team.traffic

    def collectives(k, max_iter):
        before = traffic.collectives
        hc.KMeans(k, max_iter=max_iter, tol=0, random_state=0).fit(data)
        return traffic.collectives - before

    collectives(2, 1)  # the data's survey happens once
    assert collectives(4, 3) == collectives(100, 3)
    assert collectives(100, 8) - collectives(100, 3) == (5 if comm.size > 1 else 0)


def test_bad_input_on_one_rank_is_raised_on_all(comm):
    rows = blobs(100, 3, 2)
    rows[-1, 2] = np.nan
    with pytest.raises(hc.InputError, match="row 99, column 2 .* NaN"):
        hc.KMeans(2).fit(hc.scatter(rows))
    with pytest.raises(hc.InputError, match="5 clusters .* only 3 distinct"):
        hc.KMeans(5).fit(hc.scatter(np.repeat(rows[:3], 100, axis=0)))
    with pytest.raises(hc.InputError, match="2-D"):
        hc.Dataset.from_local(np.zeros(3 if comm.rank == comm.size - 1 else (3, 2)))
    if comm.size > 1:
        with pytest.raises(hc.InputError, match="same on all ranks"):
            hc.KMeans(2 + comm.rank).fit(hc.scatter(rows[:50]))
        with pytest.raises(hc.InputError, match="number of columns"):
            hc.Dataset.from_local(np.zeros((3, 1 + comm.rank)))
