import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import mannwhitneyu
from sklearn.metrics import adjusted_rand_score
from support import blobs

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.studies import compare as comparing
from hpcclust.studies.comparison import rank_test
from hpcclust.studies.trials import sum_of_squares

TRUTH = np.repeat(["=a", "b", "$c$"], 30)
ROWS = np.repeat([[0.0, 0], [9, 0], [0, 9]], 30, axis=0) + blobs(90, 2, 1).round(2)
QUICK = {"n_seeds": 2, "max_evals": 20, "random_state": 0}


def places(comparison):
    return {(row["method"], row["k"], row["measure"]) for row in comparison.table}


def timeless(rows):
    return [{key: value for key, value in row.items() if key != "seconds"} for row in rows]


@pytest.mark.parametrize("metric", ["manhattan", "cosine"])
def test_kmeans_under_another_metric_is_judged_by_squares_and_is_no_baseline(metric):
    comparison = hc.compare(ROWS, {"other": hc.KMeans(metric=metric)}, 1, **QUICK)
    table = {row["method"]: row for row in comparison.table}
    assert table["other"]["best"] == pytest.approx(np.square(ROWS - ROWS.mean(axis=0)).sum())
    assert (table["other"]["verdict"], table["kmeans"]["verdict"]) == ("same", "baseline")


def test_the_table_sums_up_the_runs_and_ranks_them_against_restarts():
    rows = np.random.default_rng(0).random((300, 2))
    excellent = hc.CuckooSearch(60, max_iter=5, random_state=0).fit(rows).cluster_centers_
    methods = {
        "primed": hc.KMeans(60, init=excellent),
        "kmeans": hc.KMeans(60, init="random", n_init=1),
        "ant": hc.AntColony(60),
    }
    comparison = hc.compare(rows, methods, n_seeds=6, max_evals=8, random_state=5)
    table = {row["method"]: row for row in comparison.table}
    runs = pd.DataFrame(comparison.runs)
    values = {name: group.objective.to_numpy() for name, group in runs.groupby("method")}
    assert [table[name]["verdict"] for name in ("primed", "kmeans (default)", "kmeans")] == [
        "better",
        "baseline",
        "worse",
    ]
    assert (runs.evaluations == 8).all()
    for name, row in table.items():
        expected = values[name].min(), values[name].mean(), values[name].std(ddof=1)
        assert (row["best"], row["mean"], row["std"]) == pytest.approx(expected)
    uncorrected = min(mannwhitneyu(values[name], values["kmeans (default)"]).pvalue for name in methods)
    assert min(table[name]["p_value"] for name in methods) == pytest.approx(3 * uncorrected)
    assert values["ant"][1] == hc.AntColony(60, max_evals=8, random_state=6).fit(rows).inertia_
    assert comparison.notes == ["ant hardly got past start-up; a larger budget would show the search"]
    for run, curve in zip(comparison.runs, comparison.curves, strict=True):
        assert curve[-1].tolist() == [run["seconds"], run["evaluations"], run["objective"]]


def test_last_digits_are_no_difference():
    assert rank_test(np.full(10, 1.0), np.full(10, 1 + 1e-13)) == (1.0, "same")


def test_restarts_fill_a_time_limit():
    (row,) = hc.compare(ROWS, ["kmeans"], 3, n_seeds=1, time_limit=0.05).table
    assert row["seconds"] >= 0.05 and row["verdict"] == "baseline"


def test_the_truth_scores_but_does_not_steer():
    scored, blind = (hc.compare(ROWS, ["gsa"], range(2, 5), truth=truth, **QUICK) for truth in (TRUTH, None))
    assert [run["objective"] for run in scored.runs] == [run["objective"] for run in blind.runs]
    accuracy = {row["k"]: row["accuracy"] for row in scored.table}
    assert accuracy[3] == 1 > accuracy[4] and accuracy[2] == pytest.approx(2 / 3)
    assert [axes.get_ylabel() for axes in scored.plot().axes] == ["% above the best run", "matched accuracy"]


def test_other_methods_are_judged_by_the_sum_of_squares_of_their_labels():
    comparison = hc.compare(ROWS, ["anttree"], truth=TRUTH, **QUICK)
    run, model = comparison.runs[-1], hc.AntTree(random_state=1).fit(ROWS)
    squares = sum(
        np.var(ROWS[model.labels_ == label], axis=0).sum() * (model.labels_ == label).sum()
        for label in set(model.labels_)
    )
    assert (run["k"], run["n_clusters"], run["starts"]) == (None, model.n_clusters_, 1)
    assert run["objective"] == pytest.approx(squares)
    assert run["ari"] == pytest.approx(adjusted_rand_score(TRUTH, model.labels_))
    assert comparison.table[0]["k"] == min(run["n_clusters"] for run in comparison.runs[-2:])


def test_outliers_count_at_their_nearest_mean():
    data = hc.Dataset.private(np.array([[1.0], [3], [10], [12], [-1]]), [1, 1, 1, 2, 1])
    assert sum_of_squares(data, np.array([0, 0, 2, -1, -1], np.int32), 3) == 1 + 1 + 0 + 2 * 4 + 9


def test_each_objective_has_its_own_restarts():
    search = hc.AntColony(3, objective="kmedoids", metric="manhattan")
    assert places(hc.compare(ROWS, [search], **QUICK)) == {
        ("ant", 3, "kmedoids manhattan"),
        ("kmedoids", 3, "kmedoids manhattan"),
        ("kmeans", 3, "kmeans"),
    }
    on_matrix = hc.compare(cdist(ROWS, ROWS), [search.set_params(metric="precomputed")], **QUICK)
    assert {row["method"] for row in on_matrix.table} == {"ant", "kmedoids"}


def test_categories_reach_the_methods_that_take_them():
    frame = pd.DataFrame({"x": ROWS[:, 0], "kind": TRUTH})
    comparison = hc.compare(frame, ["kprototypes"], 3, truth=TRUTH, **QUICK)
    assert places(comparison) == {("kprototypes", 3, "kprototypes")}
    assert comparison.table[0]["accuracy"] == 1


def test_linkage_takes_k_unless_it_has_a_threshold():
    methods = {"by k": "agglomerative", "by height": hc.Agglomerative(distance_threshold=20)}
    found = {
        row["method"]: (row["k"], row["n_clusters"]) for row in hc.compare(ROWS, methods, 4, **QUICK).table
    }
    assert found == {"by k": (4, 4), "by height": (None, 3), "kmeans": (4, 4)}


def test_identical_rows_give_no_nan():
    comparison = hc.compare(np.ones((20, 2)), n_clusters=1, **QUICK)
    assert {(row["best"], row["mean"], row["std"]) for row in comparison.table} == {(0, 0, 0)}
    assert all(np.isfinite(line.get_ydata()).all() for line in comparison.plot().axes[0].lines)


def test_an_interrupted_comparison_resumes(tmp_path, monkeypatch):
    expected, run_trial, calls = hc.compare(ROWS, ["ant"], 5, truth=TRUTH, **QUICK), comparing.run_trial, []

    def fail_once(*arguments):
        calls.append(arguments)
        if len(calls) == 4:
            raise RuntimeError("interrupted")
        return run_trial(*arguments)

    def attempt():
        with hc.checkpointed(tmp_path / "state", every=0):
            return hc.compare(ROWS, ["ant"], 5, truth=TRUTH, **QUICK)

    monkeypatch.setattr(comparing, "run_trial", fail_once)
    with pytest.raises(RuntimeError, match="interrupted"):
        attempt()
    assert timeless(attempt().runs) == timeless(expected.runs)
    assert len(calls) == 5


def test_a_checkpoint_of_other_classes_or_arrays_is_refused(tmp_path):
    def attempt(truth, pairs):
        with hc.checkpointed(tmp_path / "state"):
            method = hc.KMeans(must_link=pairs)
            return hc.compare(ROWS, method, 3, truth=truth, n_seeds=1, max_evals=np.int64(1))

    pairs = np.tile([0, 1], (600, 1))
    assert attempt(TRUTH, pairs).runs == attempt(TRUTH, pairs.copy()).runs
    with pytest.raises(hc.InputError, match="the true classes"):
        attempt(np.roll(TRUTH, 1), pairs)
    pairs[300] = 2, 3  # where printing the array would not show it
    with pytest.raises(hc.InputError, match="must_link"):
        attempt(TRUTH, pairs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"methods": ["bees"]}, "'bees' is no hpcclust estimator"),
        ({"methods": []}, "no methods"),
        ({"n_clusters": None}, "ant needs the number of clusters"),
        ({"n_clusters": range(2, 10**12)}, "from 1 to 1,000 values"),
        ({"n_clusters": 91}, "91 clusters need as many rows"),
        ({"n_seeds": 0}, "n_seeds"),
        ({"n_seeds": 10**9}, "the limit is 100,000"),
        ({"time_limit": 1, "max_evals": 1}, "not both"),
        ({"time_limit": float("nan")}, "positive number of seconds"),
        ({"truth": [0, 1]}, "2 true classes for 90 rows"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(hc.InputError, match=message):
        hc.compare(ROWS, **{"n_clusters": 3} | settings)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"x": ROWS[:, 0], "y": ROWS[:, 1], "label": TRUTH}).to_csv("in.csv", index=False)
    return lambda text: main(f"compare in.csv --truth label --seeds 2 --max-evals 20 --seed 0 {text}".split())


def test_the_command_prints_tables_and_writes_files(command, capsys, tmp_path):
    methods = "ant,gsa:objective=kmedoids,anttree"
    assert (
        command(f"-k 3 --methods {methods} --islands 2 -o t.csv --runs r.csv --curves c.csv --plot p.png")
        == 0
    )
    out = capsys.readouterr().out
    assert "sum of euclidean distances to the medoids" in out and "accuracy in each class" in out
    with open("t.csv") as file:
        table = {row["method"]: row for row in csv.DictReader(file)}
    assert table.keys() == {*methods.split(","), "kmeans", "kmedoids"}
    assert float(table["ant"]["accuracy =a"]) == 1
    assert len(pd.read_csv("r.csv")) == len(pd.read_csv("c.csv").groupby(["method", "seed"])) == 10
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_gives_what_python_gives(command, capsys):
    assert command("-k 4:5 --methods cuckoo --json") == 0
    expected = hc.compare(pd.read_csv("in.csv")[["x", "y"]], ["cuckoo"], [4, 5], truth=TRUTH, **QUICK)
    assert timeless(json.loads(capsys.readouterr().out)["table"]) == timeless(expected.table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--methods ant", "pass -k"),
        ("-k 3 --methods bees", "'bees' in --methods"),
        ("-k 3 --methods ant:fast", "NAME=VALUE"),
        ("-k 3 --methods ant:time_limit=5", "set it by --time-limit"),
        ("-k 3 --methods kmeans:n_clusters=5", "set it by -k"),
        ("-k 3 --linkage ward", "--linkage applies to none"),
        ("-k 3 -o in.csv", "also an input"),
        ("-k 3 -o a.csv --runs a.csv", "the same file"),
        ("-k 3 --plot a.txt", ".png, .svg or .pdf"),
    ],
)
def test_the_command_refuses_bad_options(command, capsys, options, message):
    assert command(options) == 2
    assert message in capsys.readouterr().err
