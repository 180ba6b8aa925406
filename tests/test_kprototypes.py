import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from support import squared_distances

import hpcclust as hc


def plain_costs(rows, centers, n_numeric, gamma):
    mismatches = (rows[:, None, n_numeric:] != centers[:, n_numeric:]).sum(axis=2)
    return squared_distances(rows[:, :n_numeric], centers[:, :n_numeric]) + gamma * mismatches


@pytest.mark.parametrize("n_numeric", [0, 2])
def test_iterations_are_huangs(n_numeric):
    random = np.random.default_rng(0)
    categories = np.column_stack(
        [random.choice([-7, 0.5, 3, 4, 1e9], (700, 4)), random.integers(3, size=700)]
    )
    rows = np.hstack([random.normal(size=(700, n_numeric)), categories])
    weights, centers = random.integers(1, 4, len(rows)), rows[:5].copy()
    for _ in range(3):
        labels = plain_costs(rows, centers, n_numeric, 0.75).argmin(axis=1)
        for cluster, center in enumerate(centers):
            members = pd.DataFrame(np.repeat(rows, weights * (labels == cluster), axis=0))
            center[:] = [*members.mean()[:n_numeric], *members.mode().iloc[0, n_numeric:]]
    columns = list(range(n_numeric, rows.shape[1]))
    model = hc.KPrototypes(5, categorical=columns, gamma=0.75, init=rows[:5], max_iter=3, tol=0)
    model.fit(rows, sample_weight=weights)
    costs = plain_costs(rows, centers, n_numeric, 0.75)
    np.testing.assert_allclose(model.cluster_centers_, centers, atol=1e-12)
    np.testing.assert_array_equal(model.labels_, costs.argmin(axis=1))
    assert model.inertia_ == pytest.approx(weights @ costs.min(axis=1))


def customers(n_rows=300):
    random, truth = np.random.default_rng(0), np.arange(n_rows) % 3
    columns = {
        "country": np.array(["NA", "FR", "JP"])[truth],
        "income": random.normal(50_000, 100, n_rows) + 1000 * (truth == 0),
        "plan": np.array(["basic", "basic", "gold"])[truth],
    }
    return pd.DataFrame(columns), truth


def test_from_a_table_to_readable_centres_and_unseen_categories():
    table, truth = customers()
    model = hc.KPrototypes(3, random_state=0).fit(table)
    assert adjusted_rand_score(truth, model.labels_) == 1
    assert model.gamma_ == pytest.approx(table["income"].var(ddof=0) / 2)
    centers = pd.DataFrame(model.centers_table()).loc[model.labels_[:3]]
    assert centers[["country", "plan"]].to_numpy().tolist() == [
        ["NA", "basic"],
        ["FR", "basic"],
        ["JP", "gold"],
    ]
    np.testing.assert_array_equal(model.predict(table[:3].assign(country="Peru")), model.labels_[:3])


def test_k_modes_on_text_alone():
    table, truth = customers()
    model = hc.KPrototypes(3, random_state=0).fit(table[["country", "plan"]].to_numpy(str))
    assert (model.inertia_, adjusted_rand_score(truth, model.labels_)) == (0, 1)


def test_k_is_chosen_without_taking_codes_for_numbers():
    assert hc.choose_k(hc.KPrototypes(n_init=2, random_state=0), customers()[0], range(2, 6)).best_k == 3


def test_a_column_of_ids_is_refused():
    with pytest.raises(hc.InputError, match="column 0 .* too many categories"):
        hc.KPrototypes(2, categorical=[0], n_init=1).fit(np.arange(100_002.0)[:, None])
