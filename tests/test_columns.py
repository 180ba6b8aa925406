"""Choosing, filling and scaling columns, and getting labels and centres back in the user's terms."""

import contextlib
import csv
import gzip
import io
import json
import pickle

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import MinMaxScaler, StandardScaler
from support import blobs, write_hdf5

import hpcclust as hc
from hpcclust.cli.main import main

N_ROWS = 300
FEATURES = ["age", "income", "visits"]
GAPS = [0, 1, *range(40, 75), 150, 299]


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("hpcclust.data.table.PIECE_VALUES", 48)
    monkeypatch.setattr("hpcclust.io.labels.PIECE_ROWS", 50)


@pytest.fixture
def frame(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = pd.DataFrame(blobs(N_ROWS, 3, 3) * [1, 1000, 1] + [40, 1e9, 20], columns=FEATURES)
    frame.insert(0, "customer", [f"c{row}" for row in range(N_ROWS)])
    frame["country"] = np.array(["NA", "FR", "DE", "FR"])[np.arange(N_ROWS) % 4]
    frame.to_csv("clean.csv", index=False)
    frame.assign(age=frame.age.drop(GAPS)).to_csv("gaps.csv", index=False)
    return frame


def run(capsys, line):
    assert main([*line.split(), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize(("scale", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)])
def test_scaling_and_filling_agree_with_scikit_learn(frame, scale, scaler):
    filled = SimpleImputer().fit_transform(pd.read_csv("gaps.csv")[FEATURES])
    data = hc.load("gaps.csv", scale=scale, missing="mean")
    np.testing.assert_allclose(data.local_rows(), scaler().fit_transform(filled), atol=1e-8)


def test_weights_act_as_repeated_rows_and_constants_stay(frame):
    weights = np.arange(N_ROWS) % 3 + 1
    frame.assign(w=weights, seven=0.7).to_csv("weighted.csv", index=False)
    data = hc.load("weighted.csv", weights="w", scale="standard")
    repeated = frame[FEATURES].to_numpy().repeat(weights, axis=0)
    np.testing.assert_allclose(data.source.schema.unit, [*repeated.std(axis=0), 1])
    model = hc.KMeans(1).fit(data)
    assert model.inertia_ == pytest.approx(3 * weights.sum())
    assert model.centers_table()["seven"] == [0.7]
    frame.assign(w=weights - 2).to_csv("weighted.csv", index=False)
    with pytest.raises(hc.InputError, match="line 2, column 'w': a weight"):
        hc.load("weighted.csv", weights="w")


def test_dropped_rows_keep_their_place(frame):
    model = hc.KMeans(3, random_state=0).fit(hc.load("gaps.csv", missing="drop"))
    expected = np.full(N_ROWS, -1)
    expected[frame.index.drop(GAPS)] = hc.KMeans(3, random_state=0).fit(frame[FEATURES].drop(GAPS)).labels_
    model.save("labels.csv")
    model.save("result.h5")
    hc.load_model("result.h5").save("again.tsv.gz")
    for table in (pd.read_csv("labels.csv"), pd.read_csv("again.tsv.gz", sep="\t")):
        assert table.to_dict("list") == {"customer": list(frame.customer), "label": list(expected)}
    with h5py.File("result.h5") as file:
        assert (list(file["labels"]), list(file["ids"].asstr())) == (list(expected), list(frame.customer))
    with pytest.raises(hc.InputError, match="save the original"):
        pickle.loads(pickle.dumps(model)).save("copy.h5")


def test_medoids_are_rows_of_the_input(frame):
    model = hc.KMedoids(3, random_state=0).fit(hc.load("gaps.csv", missing="drop"))
    np.testing.assert_array_equal(frame[FEATURES].iloc[model.medoid_indices_], model.cluster_centers_)


def test_centres_are_in_the_users_units(frame):
    model = hc.KMeans(3, tol=0, random_state=0).fit(hc.load("clean.csv", scale="standard"))
    means = frame[FEATURES].groupby(model.labels_).mean()
    model.save("result.h5")
    model.save_centers("centers.csv")
    with h5py.File("result.h5") as file:
        stored = pd.DataFrame(file["centers"][...], columns=file["columns"].asstr()[...])
    for centers in (stored, pd.DataFrame(model.centers_table()), pd.read_csv("centers.csv")):
        np.testing.assert_allclose(centers[FEATURES], means, rtol=1e-12)


def test_predict_matches_columns_by_name_and_keeps_the_fitted_scale(frame, capsys):
    run(capsys, "fit clean.csv -k 3 --scale standard --seed 0 -o result.h5")
    model, part = hc.load_model("result.h5"), frame[:20]
    part[frame.columns[::-1]].assign(more=1.0).to_csv("new.csv", index=False, sep=";")
    run(capsys, "predict result.h5 new.csv -o labels.csv")
    rows = part[FEATURES].to_numpy()
    inputs = (
        part.iloc[:, ::-1],
        rows,
        hc.scatter(rows),
        hc.load("new.csv"),
        hc.load(write_hdf5("x.h5", x=rows)),
    )
    for labels in (pd.read_csv("labels.csv").label, *map(model.predict, inputs)):
        np.testing.assert_array_equal(labels, model.labels_[:20])
    part.drop(columns="age").to_csv("new.csv")
    assert main(["predict", "result.h5", "new.csv", "-o", "labels.csv"]) == 2
    assert "needs the columns 'age'" in capsys.readouterr().err


def test_categories_have_one_encoding(frame):
    data = hc.load("clean.csv", categorical="country", scale="minmax")
    assert data.source.schema.levels == [["DE", "FR", "NA"]]
    np.testing.assert_array_equal(data.local_rows()[:4, 3], [2, 1, 0, 1])
    with pytest.raises(hc.InputError, match="'country' holds categories"):
        hc.KMeans(2).fit(data)
    model = hc.KMedoids(3, metric="hamming").fit(hc.load("clean.csv", columns="country", keep_text=True))
    assert sorted(model.centers_table()["country"]) == ["DE", "FR", "NA"]
    frame.assign(country=["NA", "XX", "DE"] * 100).to_csv("new.csv")
    np.testing.assert_array_equal(hc.load("new.csv", like=model).local_rows()[:3, 0], [2, -1, 0])

    frame.assign(country=frame.country.drop(2)).to_csv("blank.csv", index=False)
    with pytest.raises(hc.InputError, match="line 4, column 'country'"):
        hc.load("blank.csv", keep_text=True)
    for missing, name in (("mean", "FR"), ("category", "")):
        data = hc.load("blank.csv", keep_text=True, missing=missing)
        assert data.source.schema.readable(data.local_rows())[2][3] == name


def test_the_summary_names_columns_scores_truth_and_gives_hints(frame, capsys):
    fit = run(capsys, "fit clean.csv -k 3 --truth country -o result.h5")
    assert fit["columns"] == FEATURES
    assert fit["ari"] == pytest.approx(adjusted_rand_score(frame.country, hc.load_model("result.h5").labels_))
    assert len(fit["hints"]) == 1 and "'income' dominates" in fit["hints"][0]
    frame.assign(n=frame.index + 1).to_csv("numbered.csv", index=False)
    assert main("fit numbered.csv -k 3 --scale standard --drop visits".split()) == 0
    out, err = capsys.readouterr()
    assert "age, income, n\n" in out and "'n' looks like a row number" in out and "dominates" not in out
    assert "left out the text in 'country'" in err


def test_a_converted_file_keeps_its_options(frame, capsys):
    options = "--missing drop --scale standard --truth country"
    run(capsys, f"convert gaps.csv gaps.h5 {options}")
    direct = run(capsys, f"fit gaps.csv -k 3 --seed 1 {options} -o direct.csv")
    converted = run(capsys, "fit gaps.h5 -k 3 --seed 1 -o converted.csv")
    assert all(direct[key] == converted[key] for key in ("objective", "centers", "ari", "columns"))
    assert pd.read_csv("direct.csv").equals(pd.read_csv("converted.csv"))


def test_text_stays_text_in_a_spreadsheet(frame):
    ids = ["=1+1", "@x", "-a", " +cmd", 'say "a", b', "-5", "007"]
    pd.DataFrame({"=id": ids, "+x": range(7)}).to_csv("odd.csv", index=False)
    model = hc.KMeans(2).fit(hc.load("odd.csv", id="=id"))
    model.save("labels.csv.gz")
    model.save_centers("centers.csv")
    with gzip.open("labels.csv.gz", "rt") as labels, open("centers.csv") as centers:
        assert [row[0] for row in csv.reader(labels)] == ["'=id", "'=1+1", "'@x", "'-a", "'+cmd", *ids[4:]]
        assert next(csv.reader(centers)) == ["cluster", "'+x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"drop": "incme"}, "--drop: .* no column 'incme' .*'income'"),
        ({"columns": ["age", "country"]}, "line 2, column 'country': 'NA'"),
        ({"columns": "age", "truth": "age"}, "both clustered and --truth"),
        ({"drop": FEATURES}, "no column of numbers"),
        ({"scale": "robust"}, "scale must be one of"),
        ({"transpose": True}, "--transpose does not apply"),
        ({"columns": "country", "missing": "drop"}, "every row has a missing value"),
    ],
)
def test_refusals(frame, options, message):
    with pytest.raises(hc.InputError, match=message):
        hc.load("clean.csv", **options)


def test_names_survive_an_ascii_terminal(frame):
    frame.rename(columns={"age": "âge"}).to_csv("accents.csv", index=False)
    with contextlib.redirect_stdout(io.TextIOWrapper(printed := io.BytesIO(), "ascii")):
        assert main(["fit", "accents.csv", "-k", "2"]) == 0
        assert rb"\xe2ge, income" in printed.getvalue()
