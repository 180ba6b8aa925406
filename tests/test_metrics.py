import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hpcclust.data.dataset import Dataset
from hpcclust.engine.distance_matrix import distance_matrix, relative_error
from hpcclust.engine.metrics import METRICS, SQUARED_METRICS, Points, pairwise_distances

COMPUTED = [metric for metric in METRICS if metric != "precomputed"]


def scipy_distances(rows, others, metric):
    return cdist(rows.astype(float), others.astype(float), {"manhattan": "cityblock"}.get(metric, metric))


@pytest.mark.parametrize("metric", COMPUTED)
@pytest.mark.parametrize(("n_rows", "n_others", "width"), [(1, 1, 1), (37, 19, 3), (2500, 131, 33)])
def test_distances_match_scipy(metric, n_rows, n_others, width):
    values = np.random.default_rng(0).integers(1, 6, (n_rows + n_others, width)).astype(np.float32) / 3
    rows, others = values[:n_rows], values[n_rows:]
    distances = pairwise_distances(rows, others, metric)
    np.testing.assert_allclose(distances, scipy_distances(rows, others, metric), rtol=1e-12, atol=1e-15)
    np.testing.assert_array_equal(distances, pairwise_distances(others, rows, metric).T)

    nearest = Points(metric, others, np.arange(n_others)).nearest_two(rows)
    ordered = np.sort(np.c_[distances, np.full(n_rows, np.inf)], axis=1)
    np.testing.assert_array_equal(nearest.first, distances[np.arange(n_rows), nearest.labels])
    np.testing.assert_array_equal(np.c_[nearest.first, nearest.second], ordered[:, :2])


@pytest.mark.parametrize("metric", SQUARED_METRICS)
def test_the_matrix_of_wide_rows_keeps_its_error_bound(metric):
    rows = np.random.default_rng(0).normal(4096, 1, (601, 301)).astype(np.float32)
    rows[::3] += np.arange(301)  # a tight, far cluster
    rows[5], rows[7] = 1e14 * (1 + np.arange(301) % 2), rows[8]
    matrix, exact = (
        distance_matrix(Dataset.private(rows), metric).local_rows(),
        pairwise_distances(rows, rows, metric),
    )
    np.testing.assert_array_equal(matrix, matrix.T)
    np.testing.assert_allclose(matrix, exact, rtol=relative_error(301) / 10)


def test_far_from_the_origin_and_huge_outliers():
    rows = np.array([[4096], [4096.5], [1e36]], np.float32)
    distances = pairwise_distances(rows, rows, "sqeuclidean")
    assert distances[0, 1] == 0.25
    assert distances[0, 2] == pytest.approx(1e72)
    tiny = np.array([[1e-200, 0], [0, 1e-200]])
    assert pairwise_distances(tiny, tiny, "cosine").tolist() == [[0, 1], [1, 0]]


def test_precomputed_points_are_columns_and_ties_go_to_the_first():
    matrix = np.array([[0, 5, 2], [5, 0, 5], [2, 5, 0]], np.float32)
    nearest = Points("precomputed", np.empty((2, 0)), np.array([2, 0])).nearest_two(matrix)
    assert [part.tolist() for part in nearest] == [[1, 0, 0], [0, 5, 0], [2, 5, 2]]
