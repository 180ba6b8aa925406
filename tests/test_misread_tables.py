"""Tables in which a row or a digit is easily lost without a word."""

import numpy as np
import pandas as pd
import pytest

import hpcclust as hc


def table(tmp_path, top, row, bottom=""):
    rows = "".join(row.format(i=i, j=i * 7 % 5, k=100 + 37 * i) + "\n" for i in range(1, 9))
    (path := tmp_path / "table.csv").write_text(top + rows + bottom)
    return path


@pytest.mark.parametrize(
    ("top", "row"),
    [
        ("id,400,410,420\n", "s{i},{k},{j},{i}"),
        ("id,400.5,410.5,420.5\n", "s{i},0.{k},0.{j},0.{i}"),
        ("0,1,2\n", "{k},{j},{i}"),
        (",0,1\n", "{i},{j},{k}"),
        ("a2,x2,y\n", "a{j},x{j},y"),
    ],
)
def test_a_first_row_that_may_be_names_or_data_is_refused(tmp_path, top, row):
    path = table(tmp_path, top, row)
    with pytest.raises(hc.InputError, match="--header yes or --header no"):
        hc.load(path, keep_text=True, missing="drop")
    assert hc.load(path, keep_text=True, header=True).n_rows == 8


def test_rows_that_all_run_evenly_are_data(tmp_path):
    assert hc.load(table(tmp_path, "", "{i}1,{i}2,{i}3")).n_rows == 8


def test_a_row_of_averages_is_refused_but_a_rating_is_not(tmp_path):
    with pytest.raises(hc.InputError, match="--skip-footer 1"):
        hc.load(table(tmp_path, "name,b,c\n", "n{i},{j},{k}", "Average,2,200\n"))
    assert hc.load(table(tmp_path, "rating,b,c\n", "Average,{j},{k}")).n_rows == 8


@pytest.mark.parametrize("large_bytes", [0, 1 << 24])
def test_convert_keeps_the_digits_of_ids_and_postcodes(tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr("hpcclust.io.convert.LARGE_BYTES", large_bytes)
    path = table(tmp_path, "id,zip,x\n", "900719925474099{i}1,0{j}234,{k}")
    converted = tmp_path / "table.h5"
    assert hc.convert(path, converted) == (8, 3)
    np.testing.assert_array_equal(hc.load(converted).local_rows(), hc.load(path).local_rows())
    data = hc.load(converted, id="id", categorical=["zip"])
    assert list(data.source.ids(0, 2)) == ["90071992547409911", "90071992547409921"]
    assert data.source.schema.levels == [[f"0{j}234" for j in range(5)]]


@pytest.mark.parametrize("large_bytes", [0, 1 << 24])
def test_convert_keeps_such_digits_in_any_row(tmp_path, monkeypatch, large_bytes):
    monkeypatch.setattr("hpcclust.io.convert.LARGE_BYTES", large_bytes)
    monkeypatch.setattr("hpcclust.io.plain_text.BLOCK_BYTES", 2000)
    monkeypatch.setattr("hpcclust.io.text.MAX_LINE_LENGTH", 2000)
    ids = [*map(str, range(700)), "007", "90071992547409911", "700", "08"]
    (path := tmp_path / "table.csv").write_text("x;id;zip\n" + "".join(f"0,5;{id};{id}\n" for id in ids))
    hc.convert(path, tmp_path / "once.h5")
    hc.convert(tmp_path / "once.h5", tmp_path / "twice.h5")
    for name in ("once.h5", "twice.h5"):
        np.testing.assert_array_equal(hc.load(tmp_path / name).local_rows(), hc.load(path).local_rows())
        source = hc.load(tmp_path / name, id="zip").source
        assert (list(source.ids(0, 704)), list(source.ids(701, 703))) == (ids, ids[701:703])


def test_convert_keeps_large_integers(tmp_path):
    pd.DataFrame({"id": [5, 2**62 + 1], "x": [0.5, 1e20]}).to_parquet(tmp_path / "table.parquet")
    hc.convert(tmp_path / "table.parquet", tmp_path / "table.h5")
    assert list(hc.load(tmp_path / "table.h5", id="id").source.ids(0, 2)) == ["5", str(2**62 + 1)]


def test_labels_line_up_with_a_single_column_that_has_gaps(tmp_path, caplog):
    (path := tmp_path / "table.csv").write_text("x\n1\n\n2\n9\n\n")
    hc.convert(path, tmp_path / "table.h5", missing="drop")
    for name in ("table.csv", "table.h5"):
        model = hc.KMeans(2, init=[[0], [9]]).fit(hc.load(tmp_path / name, missing="drop"))
        model.save(tmp_path / "labels.csv")
        assert (tmp_path / "labels.csv").read_text().split() == ["label", "0", "-1", "0", "1"]
    hc.convert(table(tmp_path, "a,b\n,\n", "{j},{k}", ",\n"), tmp_path / "table.h5")
    assert "skipped 1 row(s)" in caplog.text


def test_predict_knows_a_coded_category_in_another_spelling(tmp_path):
    path = table(tmp_path, "zip,x\n", "0{j}234,0.{i}")
    model = hc.KPrototypes(5, gamma=100, random_state=0).fit(hc.load(path, categorical=["zip"]))
    np.testing.assert_array_equal(model.predict(pd.read_csv(path)), model.labels_)
