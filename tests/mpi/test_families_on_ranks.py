import numpy as np
import pytest
from sklearn.base import clone
from support import assert_same_bits, blobs

import hpcclust as hc

pytestmark = pytest.mark.mpi

ROWS = blobs(8501, 3, 4, spread=2)
ROWS[:, 2] = ROWS[:, 2].round()
WEIGHTS = np.random.default_rng(0).lognormal(size=len(ROWS)) * (np.arange(len(ROWS)) % 7 > 0)
KNOWN = np.where(np.arange(len(ROWS)) % 500 == 0, np.arange(len(ROWS)) % 3, -1)
SHORT = {"n_clusters": 4, "max_iter": 3, "n_init": 1, "random_state": 1}
PAIRS = {"must_link": [(1, 8500), (500, 7001)], "cannot_link": [(1, 4500), (7001, 2), (2, 3)]}
MODELS = {
    "fuzzy": hc.FuzzyCMeans(fuzziness=1.7, **SHORT),
    "kernel": hc.KernelKMeans(n_landmarks=40, **SHORT),
    "kprototypes": hc.KPrototypes(categorical=[2], **SHORT),
    "trimmed medians": hc.KMeans(metric="manhattan", trim=0.1, **SHORT),
    "supervised cosine": hc.KMeans(metric="cosine", supervision="constrained", **PAIRS, **SHORT),
    "single": hc.Agglomerative(4, linkage="single"),
    "ward": hc.Agglomerative(4),
    "summarised": hc.Agglomerative(4, linkage="average", max_exact_rows=400, random_state=1),
}


@pytest.mark.parametrize("name", MODELS)
def test_same_bits_as_one_process_with_uneven_and_empty_shares(name, comm):
    hc.set_threads(1)
    reference = clone(MODELS[name]).fit(ROWS, KNOWN, WEIGHTS)
    ends = np.cumsum([0, 1, 0, 7, 3][: comm.size + 1])
    mine = slice(*ends[comm.rank : comm.rank + 2] * len(ROWS) // ends[-1])
    hc.set_threads(2 if comm.size < 3 else 1)
    data = hc.Dataset.from_local(ROWS[mine])
    model = clone(MODELS[name]).fit(data, KNOWN[mine], WEIGHTS[mine])
    assert_same_bits(model, reference, data)
    np.testing.assert_array_equal(
        getattr(model, "linkage_matrix_", 0), getattr(reference, "linkage_matrix_", 0)
    )
    np.testing.assert_array_equal(model.predict(data), reference.predict(ROWS)[mine])


@pytest.mark.parametrize(
    ("model", "shape"),
    [(hc.KernelKMeans(n_landmarks=40, **SHORT), (700, 140)), (hc.FuzzyCMeans(**SHORT), (66_000, 2))],
)
def test_same_bits_by_way_of_axes_or_a_sample(model, shape):
    rows = blobs(*shape, 4)
    hc.set_threads(1)
    reference, data = clone(model).fit(rows), hc.scatter(rows)
    hc.set_threads(2)
    assert_same_bits(clone(model).fit(data), reference, data)


def test_a_bad_known_label_on_one_rank_is_raised_on_all():
    data = hc.scatter(ROWS[:3])
    with pytest.raises(hc.InputError, match="row 2 has the known label 5"):
        hc.KMeans(2, supervision="seeded").fit(data, np.array([0, 1, 5])[data.start : data.stop])
