import numpy as np
import pytest
from scipy.linalg import LinAlgError, eigh
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from support import blobs, squared_distances

import hpcclust as hc


def rings(**given):
    return make_circles(factor=0.5, **given)


@pytest.mark.parametrize(
    ("make", "n_rows", "unit"), [(make_moons, 300, 1), (rings, 300, 1e6), (rings, 20_000, 1e-4)]
)
def test_default_settings_follow_shapes(make, n_rows, unit):
    (rows, truth), (new, new_truth) = (
        make(n_samples=n_rows, noise=0.05, random_state=seed) for seed in (0, 1)
    )
    model = hc.KernelKMeans(2, random_state=0).fit(rows * unit)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert adjusted_rand_score(new_truth, model.predict(new * unit)) > 0.99
    np.testing.assert_array_equal(model.predict(rows * unit), model.labels_)


def test_stray_rows_do_not_take_a_cluster():
    rows, truth = make_moons(1000, noise=0.05, random_state=0)
    rows[:4] = [[9, 9], [9, 9.1], [-1e6, 3], [0, -7]]
    assert adjusted_rand_score(truth[4:], hc.KernelKMeans(2, random_state=0).fit(rows).labels_[4:]) == 1


def test_without_normalisation_the_objective_is_that_of_the_kernel():
    rows = blobs(60, 3, 3)
    model = hc.KernelKMeans(3, gamma=0.05, spectral=False, random_state=0).fit(rows)
    kernel = np.exp(-0.05 * squared_distances(rows, rows))
    members = [model.labels_ == cluster for cluster in range(3)]
    assert model.inertia_ == pytest.approx(
        60 - sum(kernel[each][:, each].sum() / each.sum() for each in members)
    )


def test_as_many_clusters_as_distinct_rows():
    rows = np.repeat([[0.0], [1], [50]], 5, axis=0)
    assert np.bincount(hc.KernelKMeans(3, random_state=0).fit(rows).labels_).tolist() == [5, 5, 5]


def test_shapes_are_found_among_many_columns(tmp_path):
    random = np.random.default_rng(0)
    plane, truth = make_moons(900, noise=0.05, random_state=0)
    rows = 1e5 + plane @ random.normal(size=(2, 300)) + random.normal(0, 0.3, (900, 300))
    rows[:40] += random.normal(0, 1e3, (40, 300))  # far rows, more than there are axes
    model = hc.KernelKMeans(2, random_state=0).fit(rows[:600])
    model.save(tmp_path / "result.h5")
    labels = hc.load_model(tmp_path / "result.h5").predict(rows)
    np.testing.assert_array_equal(labels[:600], model.labels_)
    assert adjusted_rand_score(truth[40:], labels[40:]) > 0.99
    fixed = hc.KernelKMeans(2, gamma=model.gamma_, random_state=0).fit(rows[:600])
    np.testing.assert_array_equal(fixed.labels_, model.labels_)


def test_a_failure_of_the_fast_eigensolver_changes_nothing(monkeypatch):
    def fragile(matrix, **options):
        if "subset_by_index" in options:
            raise LinAlgError("Internal Error.")
        return eigh(matrix, **options)

    rows, truth = make_moons(300, noise=0.05, random_state=0)
    monkeypatch.setattr("hpcclust.partition.nystrom.eigh", fragile)
    assert adjusted_rand_score(truth, hc.KernelKMeans(2, random_state=0).fit_predict(rows)) == 1


def test_more_clusters_than_landmarks():
    rows = blobs(600, 2, 3)
    model = hc.KernelKMeans(300, n_landmarks=30, random_state=0).fit(rows)
    assert len(set(model.labels_)) == 300 and "not normalised" in model.notes_[0]
    with pytest.raises(hc.InputError, match="300 clusters need as many landmarks"):
        hc.KernelKMeans(300, n_landmarks=30, spectral=True).fit(rows)


def test_a_rare_far_group_gets_a_cluster():
    truth = np.repeat([0, 1, 2], [6000, 6000, 2])
    model = hc.KernelKMeans(3, random_state=0).fit(np.array([[0.0], [1], [9]])[truth])
    assert adjusted_rand_score(truth, model.labels_) == 1
