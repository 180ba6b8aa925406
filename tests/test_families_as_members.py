"""What every method owes its users, for linkage and the kin of k-means."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import check_estimator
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
