"""The screening kernels against plain float64 distances."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import TESTS, assert_nearest, blobs, plain_lloyd, run_python, squared_distances

import hpcclust as hc
from hpcclust.engine.means import NearestMeans
from hpcclust.engine.nearest import NearestCenters, nearest_labels
from hpcclust.kernels.cpu import FEATURES

WIDTHS = [1, 2, 3, 7, 8, 9, 16, 17, 31, 32, 33, 65, 130, 300]
DISTORTIONS = {
    "plain": lambda rows, random: rows,
    "far from the origin": lambda rows, random: rows + 1e6,
    "tiny": lambda rows, random: rows * 1e-30,
    "huge": lambda rows, random: rows * 1e30,
    "two far groups": lambda rows, random: rows + 1e5 * random.integers(2, size=(len(rows), 1)),
    "heavy tails": lambda rows, random: rows * np.exp(random.normal(0, 8, (len(rows), 1))),
    "outliers": lambda rows, random: np.where(random.random(rows.shape) < 0.002, 1e36, rows),
    "ties": lambda rows, random: np.round(rows / 3),
    "uneven columns": lambda rows, random: rows * 10.0 ** random.integers(-6, 6, rows.shape[1]),
    "sparse": lambda rows, random: rows * (random.random(rows.shape) < 0.05),
    "collinear": lambda rows, random: rows[:, :1] * np.ones(rows.shape[1]),  # the largest integer products
}
problems = st.fixed_dictionaries(
    {
        "n_rows": st.integers(1, 600),
        "width": st.sampled_from(WIDTHS),
        "k": st.sampled_from([1, 2, 5, 16, 17, 70, 300]),
        "dtype": st.sampled_from([np.float32, np.float64]),
        "seed": st.integers(0, 1000),
        "narrow": st.booleans(),
    }
)


def screened_by(narrow):
    """Either kernel must be right at any shape."""
    return mock.patch.multiple("hpcclust.engine.nearest", _suits_narrow=lambda *_: narrow, FEW_TERMS=0)


@pytest.mark.parametrize("distortion", DISTORTIONS)
@given(problems)
def test_labels_stay_nearest_as_centres_move(distortion, problem):
    random = np.random.default_rng(problem["seed"])
    rows = blobs(problem["n_rows"], problem["width"], 5, seed=problem["seed"])
    rows = DISTORTIONS[distortion](rows, random).astype(problem["dtype"])
    centers = rows[random.integers(len(rows), size=problem["k"])].astype(np.float64)
    with screened_by(problem["narrow"]):
        nearest = NearestCenters(hc.Dataset.private(rows), centers)
        assert_nearest(rows, centers, nearest_labels(hc.Dataset.private(rows), centers))
    assert_nearest(rows[:1], centers, nearest_labels(hc.Dataset.private(rows[:1]), centers))
    for pull in (0.5, 1e-2, 1e-7, 1.0, 1e-3, 1e-3):
        assert_nearest(rows, centers, nearest.labels())
        targets = rows[random.integers(len(rows), size=len(centers))]
        centers = centers + pull * (random.random((len(centers), 1)) < 0.5) * (targets - centers)
        nearest.move_to(centers)


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize(("width", "k"), [(1, 64), (2, 300), (3, 67), (5, 130)])
def test_meeting_only_neighbours_misses_no_centre(distortion, width, k):
    random = np.random.default_rng(k)
    rows = DISTORTIONS[distortion](blobs(6000, width, 5), random).astype([np.float32, np.float64][k % 2])
    with mock.patch("hpcclust.engine.neighbours.SORTING", 0):
        nearest = NearestMeans(hc.Dataset.private(rows), rows[:k])
    for step in range(5):
        (means, masses), labels = nearest.means(), nearest.labels()
        assert_nearest(rows, nearest.centers, labels)
        np.testing.assert_array_equal(masses, np.bincount(labels, minlength=k))
        means[step] = rows[-1 - step]  # a jump, which brings new neighbours
        nearest.move_to(np.where(masses[:, None] > 0, means, nearest.centers))
    assert distortion != "plain" or nearest._screen._by_neighbours


@pytest.mark.parametrize("width", [2, 20, 400])
def test_ties_go_to_the_lowest_centre(width):
    rows = np.random.default_rng(0).integers(3, size=(2000, width)).astype(np.float32)
    centers = np.vstack([rows[:40], rows[:40]])
    labels = NearestCenters(hc.Dataset.private(rows), centers).labels()
    np.testing.assert_array_equal(labels, squared_distances(rows, centers).argmin(axis=1))


@pytest.mark.parametrize("width", [3, 5000])
def test_a_move_without_a_pass_does_not_leave_stale_bounds(width):
    rows = blobs(500, width, 6)
    nearest = NearestCenters(hc.Dataset.private(rows), rows[:6])
    nearest.labels()
    nearest.move_to(rows[6:12])
    nearest.move_to(rows[6:12] + 1e-9)
    assert_nearest(rows, nearest.centers, nearest.labels())


@given(problems, st.booleans())
def test_fit_is_plain_lloyd(problem, weighted):
    k = min(problem["k"], 17)
    rows = blobs(problem["n_rows"] + 5 * k, problem["width"], k, 1.0, problem["dtype"], problem["seed"])
    weights = np.random.default_rng(problem["seed"]).exponential(size=len(rows)) if weighted else None
    with screened_by(problem["narrow"]):
        model = hc.KMeans(k, init=rows[:k], max_iter=8, tol=0).fit(rows, sample_weight=weights)
    assert_nearest(rows, model.cluster_centers_, model.labels_)
    costs = squared_distances(rows, model.cluster_centers_).min(axis=1)
    assert model.inertia_ == pytest.approx(costs @ weights if weighted else costs.sum(), rel=1e-12)
    if (expected := plain_lloyd(rows, rows[:k], 8, weights)) is not None:
        np.testing.assert_allclose(
            model.cluster_centers_, expected, atol=1e-6 if rows.itemsize == 4 else 1e-12
        )


@pytest.mark.parametrize("narrow", [True, False])
@pytest.mark.parametrize("row", [0, 70, 199])
def test_predict_refuses_what_has_no_distance(row, narrow):
    rows = blobs(200, 5, 3)
    model = hc.KMeans(3, random_state=0).fit(rows)
    with screened_by(narrow):
        assert_nearest(rows * 1e-200, model.cluster_centers_, model.predict(rows * 1e-200))
        for value, name in [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "1e.200")]:
            rows[row, 0] = value
            with pytest.raises(hc.InputError, match=f"row {row}, column 0 .* {name}"):
                model.predict(rows)


def narrower_cpus():
    """Without AVX-512, and without any x86 extension, which takes the code that other CPUs run."""
    cpus = {"generic": {"NUMBA_CPU_NAME": "generic"}}
    if "avx2" in FEATURES:
        cpus["no AVX-512"] = {
            "NUMBA_CPU_NAME": "haswell",
            "NUMBA_CPU_FEATURES": "+sse2,+avx,+avx2,+fma,-avx512f",
        }
    return [pytest.param(settings, id=name) for name, settings in cpus.items()]


@pytest.mark.parametrize("settings", narrower_cpus())
def test_on_narrower_vectors(settings):
    chosen = "test_fit_is_plain_lloyd or ties or outliers"
    done = run_python(
        "-m", "pytest", "-q", TESTS / "test_nearest.py", "-k", chosen, env=settings, timeout=900
    )
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e200])
def test_predicting_one_row_refuses_what_has_no_distance(value):
    model = hc.KMeans(3, random_state=0).fit(blobs(50, 2, 3))
    with pytest.raises(hc.InputError, match="row 0, column 1"):
        model.predict(np.array([[0, value]]))
