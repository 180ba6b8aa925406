import numpy as np
import pytest
from support import blobs, squared_distances

import hpcclust as hc


def plain_memberships(rows, centers, fuzziness):
    squared = squared_distances(rows, centers)
    return 1 / ((squared[:, :, None] / squared[:, None, :]) ** (1 / (fuzziness - 1))).sum(axis=2)


@pytest.mark.parametrize("fuzziness", [1.1, 2, 3.5])
@pytest.mark.parametrize("shape", [(301, 1, 2), (1000, 5, 7), (259, 19, 4)])
def test_iterations_are_bezdeks(shape, fuzziness):
    rows = blobs(*shape)
    weights = np.random.default_rng(0).integers(0, 4, len(rows))
    centers = start = rows[: shape[2]] + 0.1
    for _ in range(5):
        pulls = weights[:, None] * plain_memberships(rows, centers, fuzziness) ** fuzziness
        centers = pulls.T @ rows / pulls.sum(axis=0)[:, None]
    model = hc.FuzzyCMeans(shape[2], fuzziness=fuzziness, init=start, max_iter=5, tol=0)
    model.fit(rows, sample_weight=weights)
    memberships = plain_memberships(rows, centers, fuzziness)
    objective = weights @ (memberships**fuzziness * squared_distances(rows, centers)).sum(axis=1)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-10)
    np.testing.assert_allclose(model.predict_proba(rows), memberships, atol=1e-9)
    np.testing.assert_array_equal(model.labels_, memberships.argmax(axis=1))
    assert model.inertia_ == pytest.approx(objective, rel=1e-11)
    assert model.score(rows, sample_weight=weights) == -model.inertia_


@pytest.mark.parametrize("fuzziness", [1.5, 2])
def test_rows_on_centres_belong_to_them_alone(fuzziness):
    rows = np.repeat([[0.0, 7], [1, 7], [5, 7]], 4, axis=0)
    model = hc.FuzzyCMeans(3, fuzziness=fuzziness, random_state=0).fit(rows)
    assert model.inertia_ == 0
    np.testing.assert_array_equal(model.predict_proba(rows), np.eye(3)[model.labels_])


def test_units_and_origin_do_not_matter():
    rows = blobs(500, 3, 4)
    model, moved = (hc.FuzzyCMeans(4, init=each[:4]).fit(each) for each in (rows, rows * 1e-3 + 1e5))
    assert moved.n_iter_ == model.n_iter_
    assert moved.inertia_ == pytest.approx(model.inertia_ * 1e-6)


def test_collapsed_centres_are_pointed_out():
    rows = blobs(400, 60, 3, spread=0.5)
    assert "lower fuzziness" in hc.FuzzyCMeans(3, random_state=0).fit(rows).notes_[0]
    assert not hc.FuzzyCMeans(3, fuzziness=1.1, random_state=0).fit(rows).notes_


@pytest.mark.parametrize(("n_rows", "dtype"), [(2000, np.float64), (70_000, np.float32)])
def test_leaps_reach_a_fixed_point_in_fewer_passes(n_rows, dtype):
    rows = np.random.default_rng(0).lognormal(size=(n_rows, 2)).astype(dtype)
    model = hc.FuzzyCMeans(5, random_state=0).fit(rows)
    assert model.converged_ and (np.diff(model.history_["objective"]) <= 0).all()
    polished = hc.FuzzyCMeans(5, init=model.cluster_centers_, tol=0, max_iter=50).fit(rows)
    assert model.inertia_ == pytest.approx(polished.inertia_, rel=1e-6)
    start = hc.KMeans(5, random_state=0).fit(rows).cluster_centers_
    assert 2 * model.n_iter_ < hc.FuzzyCMeans(5, init=start).fit(rows).n_iter_


@pytest.mark.filterwarnings("error")
def test_the_largest_values_overflow_nothing():
    rows = blobs(5000, 3, 3)
    rows = rows[rows[:, 0].argsort()]  # so that the sums of groups differ in sign
    plain, huge = (hc.FuzzyCMeans(3, random_state=0).fit(rows * scale) for scale in (1, 1e118))
    assert huge.inertia_ == pytest.approx(plain.inertia_ * 1e236)
