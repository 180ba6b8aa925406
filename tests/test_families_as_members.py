"""What every method owes its users, for linkage and the kin of k-means."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from stops import assert_same_fit, count_polls, resumed_fit, stop_fit
from streams import streamed
from support import blobs

import hpcclust as hc
from hpcclust.cli.main import main


@pytest.mark.parametrize(
    "model",
    [hc.FuzzyCMeans(2), hc.KPrototypes(2, n_init=2), hc.KernelKMeans(2), hc.Agglomerative(2)],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_fail=None, on_skip=None)
    failed = {each["check_name"]: each["exception"] for each in results if each["status"] == "failed"}
    assert not {name: error for name, error in failed.items() if "sample_weight_equivalence" not in name}


@pytest.mark.parametrize(
    "options",
    [
        "--method fuzzy",
        "--method kernel",
        "--method kprototypes",
        "--method agglomerative --linkage single",
        "--trim 0.1 --metric manhattan",
        "--metric cosine",
    ],
)
def test_a_saved_model_predicts_its_labels(options, tmp_path, capsys):
    table = pd.DataFrame(blobs(200, 2, 3), columns=["x", "y"]).assign(kind=["a", "b"] * 100)
    source, result, predicted = (str(tmp_path / name) for name in ("in.csv", "result.h5", "labels.csv"))
    table.to_csv(source, index=False)
    assert not main(["fit", source, "-k", "3", "-o", result, "--json", *options.split()])
    model = hc.load_model(result)
    assert json.loads(capsys.readouterr().out)["objective"] == model.inertia_
    assert not main(["predict", result, source, "-o", predicted])
    np.testing.assert_array_equal(pd.read_csv(predicted).iloc[:, -1], model.labels_)


def test_a_column_of_known_labels_pins_its_rows(tmp_path):
    table = pd.DataFrame({"x": [0, 1, 2, 10, 11, 12], "class": ["b", "", "a", "", "", "a"]})
    table.to_csv(tmp_path / "in.csv", index=False)
    model = hc.KMeans(2).fit(hc.load(tmp_path / "in.csv", known="class"))
    assert model.labels_.tolist() == [1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "model",
    [
        hc.KMeans(4, metric="manhattan", trim=0.1, n_init=2, max_iter=3, random_state=0),
        hc.KMeans(4, metric="cosine", cannot_link=[(0, 1), (1, 2)], n_init=2, max_iter=3, random_state=0),
        hc.KPrototypes(4, categorical=[1], n_init=2, max_iter=3, random_state=0),
        hc.FuzzyCMeans(4, max_iter=8, random_state=0),
        hc.Agglomerative(4, linkage="single"),
        hc.Agglomerative(4),
    ],
)
def test_streamed_and_resumed_fits_give_the_same_bits(model, tmp_path):
    hc.set_threads(1)  # so that the nth poll is always the same moment
    rows, reference = blobs(2100, 2, 4).round(1) + 0.05, clone(model)
    polls = count_polls(lambda: reference.fit(rows))
    assert_same_fit(clone(model).fit(streamed(rows, budget=20_000)), reference)
    stop_fit(clone(model), rows, tmp_path / "fit.ckpt", polls // 2)
    assert_same_fit(resumed_fit(clone(model), rows, tmp_path / "fit.ckpt"), reference)


def test_a_checkpoint_refuses_other_known_labels(tmp_path):
    rows, model = blobs(6, 2, 2), hc.KMeans(2, supervision="seeded")
    with hc.checkpointed(tmp_path / "fit.ckpt"):
        model.fit(rows, [0, 1, -1, -1, -1, -1])
    with pytest.raises(hc.InputError, match="other known labels"), hc.checkpointed(tmp_path / "fit.ckpt"):
        model.fit(rows, [1, 0, -1, -1, -1, -1])
