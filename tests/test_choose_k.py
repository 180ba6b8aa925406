import json

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, metrics
from sklearn.base import clone
from support import write_hdf5
from test_metrics import scipy_distances

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.registry import METHODS, resolve


def five_groups(n_rows=400):
    corners = np.array([[1, 1], [1, 21], [21, 1], [21, 21], [11, 11]])
    return corners[np.arange(n_rows) % 5] + np.random.default_rng(0).normal(size=(n_rows, 2))


@pytest.mark.parametrize(
    "criterion", ["silhouette", "cluster_silhouette", "calinski_harabasz", "davies_bouldin"]
)
def test_every_criterion_finds_five_groups(criterion):
    choice = hc.choose_k(hc.KMeans(random_state=0), five_groups(), range(2, 9), criterion=criterion)
    assert choice.best_k == choice.model.n_clusters == 5 and not choice.notes
    assert choice.scores == dict(zip(range(2, 9), choice.table[criterion], strict=True))


def test_the_table_is_that_of_separate_fits(tmp_path):
    rows, estimator = five_groups(), hc.KMedoids(metric="manhattan", random_state=4)
    choice = hc.choose_k(estimator, rows, [7, 1, 3, 5, 3])
    assert choice.table["k"].tolist() == [1, 3, 5, 7] and np.isnan(choice.scores[1])
    for place, k in list(enumerate(choice.table["k"]))[1:]:
        model = clone(estimator).set_params(n_clusters=k).fit(rows)
        each = metrics.silhouette_samples(rows, model.labels_, metric="manhattan")
        expected = {
            "objective": model.inertia_,
            "silhouette": each.mean(),
            "cluster_silhouette": np.mean([each[model.labels_ == label].mean() for label in range(k)]),
            "calinski_harabasz": metrics.calinski_harabasz_score(rows, model.labels_),
            "davies_bouldin": metrics.davies_bouldin_score(rows, model.labels_),
        }
        assert {name: choice.table[name][place] for name in expected} == pytest.approx(expected)
    assert not hasattr(estimator, "labels_")
    choice.model.save(tmp_path / "best.h5")
    np.testing.assert_equal(hc.load_model(tmp_path / "best.h5").k_scores_, choice.table)


@pytest.mark.parametrize(
    "method",
    ["kmeans", "kmedoids", "ant", "cuckoo", "gsa", "fuzzy", "kprototypes", "kernel", "agglomerative"],
)
def test_every_method_that_takes_k(method):
    estimator = resolve(METHODS[method])()
    short = {"random_state": 0, "max_iter": 5, "n_islands": 1}
    estimator.set_params(**{name: short[name] for name in short.keys() & estimator.get_params()})
    rows = five_groups(100)
    choice = hc.choose_k(estimator, rows, [2, 5, 9])
    assert choice.best_k == 5
    np.testing.assert_array_equal(choice.model.predict(rows), choice.model.labels_)


def test_other_estimators_frames_and_matrices():
    rows = five_groups(100)
    assert hc.choose_k(cluster.AgglomerativeClustering(), rows, range(2, 40)).best_k == 5
    frame = pd.DataFrame(rows, columns=["x", "y"])
    assert list(hc.choose_k(hc.KMeans(), frame, [4, 5]).model.feature_names_in_) == ["x", "y"]
    matrix = scipy_distances(rows, rows, "euclidean")
    choice = hc.choose_k(hc.KMedoids(metric="precomputed", random_state=0), matrix, range(3, 8))
    assert choice.best_k == 5 and np.isnan(choice.table["davies_bouldin"]).all()


@pytest.mark.parametrize(("ks", "best"), [(range(2, 6), 5), (range(5, 9), 5)])
def test_a_best_k_at_the_edge_is_pointed_out(ks, best):
    choice = hc.choose_k(hc.KMeans(random_state=0), five_groups(), ks)
    assert choice.best_k == best and "edge of the range" in choice.notes[0]
    assert choice.notes[0] in choice.model.notes_


def test_estimated_scores_say_so():
    choice = hc.choose_k(hc.KMeans(random_state=0), five_groups(3000), range(3, 8), sample_size=400)
    assert (
        choice.best_k == 5 and (choice.table["silhouette_error"] > 0).all() and "estimates" in choice.notes[0]
    )


def test_weights_and_dropped_rows_of_a_file(tmp_path):
    frame = pd.DataFrame(five_groups(), columns=["x", "y"]).assign(w=np.arange(400) % 3 + 1.0)
    frame.loc[0, "x"] = np.nan
    frame.to_csv(tmp_path / "in.csv", index=False)
    fit = f"fit {tmp_path}/in.csv -k 4:6 --method kmedoids --weights w --missing drop"
    kept = frame[1:].to_numpy()
    for name in ("first", "resumed"):
        assert (
            main(
                [*fit.split(), "--checkpoint", str(tmp_path / "state.h5"), "-o", str(tmp_path / f"{name}.h5")]
            )
            == 0
        )
        model = hc.load_model(tmp_path / f"{name}.h5")
        assert list(model.feature_names_in_) == ["x", "y"]
        assert model.labels_[0] == -1 and "count every row once" in model.notes_[-1]
        np.testing.assert_allclose(model.cluster_centers_, frame.loc[model.medoid_indices_, ["x", "y"]])
        expected = metrics.calinski_harabasz_score(kept[:, :2], model.labels_[1:])
        assert model.k_scores_["calinski_harabasz"][1] == pytest.approx(expected)


class Killed(Exception):
    pass


@pytest.mark.parametrize("sample_size", [None, 250])
def test_a_checkpoint_resumes_without_repeating_finished_fits(tmp_path, sample_size):
    rows, stages = five_groups(), []

    def choose():
        return hc.choose_k(hc.KMedoids(random_state=0), rows, range(3, 9), sample_size=sample_size)

    def die_at_seven(progress):
        if progress.stage.startswith("k=7"):
            raise Killed

    with pytest.raises(Killed), hc.checkpointed(tmp_path / "state.h5", 0, die_at_seven):
        choose()
    with hc.checkpointed(tmp_path / "state.h5", on_progress=lambda progress: stages.append(progress.stage)):
        resumed = choose()
    whole = choose()
    assert {stage[:3] for stage in stages if stage} == {"k=7", "k=8"}
    np.testing.assert_equal(resumed.table, whole.table)
    assert resumed.model.sample() is not None
    resumed.model.save(tmp_path / "best.h5")
    np.testing.assert_array_equal(hc.load_model(tmp_path / "best.h5").labels_, whole.model.labels_)


def test_a_resumed_choice_keeps_linked_rows_together(tmp_path):
    for _ in ("first", "resumed"):
        with hc.checkpointed(tmp_path / "state.h5"):
            choice = hc.choose_k(hc.KMeans(must_link=[[0, 3]], random_state=0), five_groups(), [4, 5])
        assert choice.model.labels_[0] == choice.model.labels_[3]


def test_a_perfect_fit_has_the_best_variance_ratio():
    copies, options = np.repeat(five_groups(4), 9, axis=0), {"criterion": "calinski_harabasz"}
    assert hc.choose_k(hc.KMeans(random_state=0), copies, [2, 3, 4], **options).best_k == 4
    assert np.isnan(hc.choose_k(hc.KMeans(random_state=0), five_groups(4), [2, 4], **options).scores[4])


def test_too_few_distinct_rows_are_noticed_before_any_fit(monkeypatch):
    monkeypatch.setattr(hc.KMeans, "_fit", lambda *_: pytest.fail("a fit began"))
    with pytest.raises(hc.InputError, match="6 clusters .* only 4 distinct"):
        hc.choose_k(hc.KMeans(), np.repeat(five_groups(4), 9, axis=0), range(2, 7))


@pytest.mark.parametrize(
    ("estimator", "ks", "options", "message"),
    [
        (hc.KMeans(), range(5, 2), {}, "range of k is empty"),
        (hc.KMeans(), [1], {}, "one cluster has no silhouette"),
        (hc.KMeans(), [0, 2], {}, "positive whole number, not 0"),
        (hc.KMeans(), 5, {}, "such as range"),
        (hc.KMeans(), range(2, 10**12), {}, "limit of 10,000"),
        (hc.KMeans(), [2, 21], {}, "only 20 rows"),
        (hc.KMeans(), [2, 3], {"criterion": "elbow"}, "elbow"),
        (cluster.DBSCAN(), [2, 3], {}, "DBSCAN has no n_clusters"),
    ],
)
def test_bad_input(estimator, ks, options, message):
    with pytest.raises(hc.InputError, match=message):
        hc.choose_k(estimator, five_groups(20), ks, **options)


def test_command_line(tmp_path, capsys):
    fit = ["fit", str(write_hdf5(tmp_path / "in.h5", points=five_groups())), "--seed", "0"]
    assert main([*fit, "-k", "1:7:2", "--json", "--criterion", "davies_bouldin"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed["best_k"] == printed["n_clusters"] == 5 and printed["criterion"] == "davies_bouldin"
    assert printed["k_scores"]["k"] == [1, 3, 5, 7] and printed["k_scores"]["silhouette"][0] is None

    assert main([*fit, "-k", "2:5", "-o", str(tmp_path / "out.h5")]) == 0
    out, err = capsys.readouterr()
    assert [line[:3].strip() for line in out.splitlines()[:5]] == ["k", "2", "3", "4", "5 *"]
    assert "edge of the range" in err and hc.load_model(tmp_path / "out.h5").n_clusters == 5

    for options, message in (("-k 9:2", "range of k is empty"), ("-k 3 --sample-size 9", "need a range")):
        assert main([*fit, *options.split()]) == 2
        assert message in capsys.readouterr().err
