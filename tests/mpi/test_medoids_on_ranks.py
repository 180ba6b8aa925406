import numpy as np
import pytest
from support import assert_same_bits, blobs, write_hdf5
from test_kmeans_on_ranks import uneven_share

import hpcclust as hc
from hpcclust.engine.metrics import pairwise_distances

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((3301, 7), {}),
        ((401, 5), {}),
        ((1601, 5), {"n_clusters": 90}),
        ((701, 100), {}),
        ((9001, 7), {"metric": "cosine", "max_exact_rows": 1000}),
        ((301, 5), {"metric": "manhattan", "algorithm": "pam"}),
    ],
)
def test_medoids_have_the_same_bits_as_one_process(comm, shape, settings):
    rows, n_rows = blobs(*shape, 7, spread=1.5, dtype=np.float32), shape[0]
    weights = np.random.default_rng(0).lognormal(0, 1, n_rows) * (np.arange(n_rows) % 5 > 0)
    hc.set_threads(1)
    reference = hc.KMedoids(7, random_state=3).set_params(**settings).fit(rows, sample_weight=weights)
    hc.set_threads(2)
    data = hc.Dataset.from_local(uneven_share(rows, comm))
    model = (
        hc.KMedoids(7, random_state=3)
        .set_params(**settings)
        .fit(data, sample_weight=uneven_share(weights, comm))
    )
    assert_same_bits(model, reference, data)
    np.testing.assert_array_equal(model.medoid_indices_, reference.medoid_indices_)
    assert model.history_["objective"].tobytes() == reference.history_["objective"].tobytes()


def test_each_rank_reads_its_own_rows_of_a_matrix(comm, mpi_tmp_path):
    rows = np.random.default_rng(0).normal(size=(1530, 2)) + np.repeat([0, 20, 40], 510)[:, None]
    matrix = pairwise_distances(rows, rows)
    if comm.rank == 0:
        write_hdf5(mpi_tmp_path / "matrix.h5", distances=matrix)
    comm.Barrier()
    data, estimator = hc.load(mpi_tmp_path / "matrix.h5"), hc.KMedoids(metric="precomputed", random_state=0)
    choice, reference = hc.choose_k(estimator, data, [2, 3, 4]), hc.choose_k(estimator, matrix, [2, 3, 4])
    np.testing.assert_equal(choice.table, reference.table)
    assert_same_bits(choice.model, reference.model, data)
    assert sorted(choice.model.medoid_indices_ // 510) == [0, 1, 2]


def test_medoids_with_more_ranks_than_rows():
    model = hc.KMedoids(1, random_state=0).fit(hc.scatter(np.array([[0.0], [1.0], [10.0]])))
    assert model.inertia_ == 10 and model.medoid_indices_.tolist() == [1]


@pytest.mark.parametrize("width", [1, 20, 100])
def test_scores_have_the_same_bits_as_one_process(comm, width):
    rows = blobs(2003, width, 4, dtype=np.float32)
    labels = np.array(["w", "x", "yy", "z"])[(rows[:, 0] > 0) + 2 * (np.arange(len(rows)) > 1995)]
    data, mine = hc.Dataset.from_local(uneven_share(rows, comm)), uneven_share(labels, comm)
    for size in (None, 300):
        np.testing.assert_equal(hc.silhouette(data, mine, size, 1), hc.silhouette(rows, labels, size, 1))
    expected = uneven_share(hc.silhouette_samples(rows, labels), comm)
    np.testing.assert_array_equal(hc.silhouette_samples(data, mine), expected)
    for score in (hc.davies_bouldin_score, hc.calinski_harabasz_score):
        assert score(data, mine) == score(rows, labels)


def test_bad_input_for_a_metric_or_score_is_raised_on_all_ranks(comm):
    rows = np.ones((9, 9))
    rows[-1] = 0
    with pytest.raises(hc.InputError, match="row 8 .* all zeros"):
        hc.KMedoids(2, metric="cosine").fit(hc.scatter(rows))
    rows[-1, 3] = -1
    data = hc.scatter(rows)
    with pytest.raises(hc.InputError, match="row 8, column 3 .* negative"):
        hc.KMedoids(2, metric="precomputed").fit(data)
    with pytest.raises(hc.InputError, match="labels have shape"):
        hc.silhouette_score(data, np.arange(data.n_local + (comm.rank == comm.size - 1)))
