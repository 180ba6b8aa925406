"""Delimited text as people save it: the clean result, or a message that names the cause."""

import gzip
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import hpcclust as hc

CLEAN = "name,âge,income\nZoë,31,1250.5\nBo,45,-20.25\nCy,28,3000\nDi,52,7.125\nEd,39,0.5\n"
HEADER, BODY = CLEAN.split("\n", 1)
ROWS = [[31, 1250.5], [45, -20.25], [28, 3000], [52, 7.125], [39, 0.5]]
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def load(tmp_path):
    def load(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return hc.load(tmp_path / name, **options)

    return load


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", " "),
    "aligned": "".join("{:<9} {:>5} {:>9} \r\n".format(*line.split(",")) for line in CLEAN.split()),
    "aligned UTF-16": CLEAN.replace(",", "   ").replace("Bo", '"B  o"').encode("utf-16"),
    "R's write.table": re.sub(r"([^\W\d]+)", r'"\1"', CLEAN.removeprefix("name,")).replace(",", " "),
    "R's write.table, unquoted": CLEAN.removeprefix("name,").replace(",", "\t"),
    "R's print": " " + CLEAN.removeprefix("name").replace(",", "   "),
    "decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1250", "1.250").replace("3000", "3.000"),
    "thousands commas": CLEAN.replace("1250.5", '"1,250.5"').replace("3000", '"3,000"'),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).rstrip(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": EUROPEAN.encode("cp1252"),
    "empty rows": "\n" + CLEAN.replace("\nCy", "\n\n,,\n  \nCy") + ",,\n\n",
    "title": "Customers\n\n" + CLEAN,
    "title with a comma": "Customers, 2024\r\n\r\n" + CLEAN.replace("\n", "\r\n"),
    "padded title": "Customers;;\nExported;today;\n;;\n" + EUROPEAN,
    "padded title, names with spaces": "Our report,,\n,,\n" + re.sub(r"(?m)^(Bo|Cy|Di|Ed)", r"\1 X", CLEAN),
    "title with a comma, decimal commas": "Customers, 2024\n" + EUROPEAN,
    "lists in a column": CLEAN.replace("\n", ",1;2\n").replace("1;2", "tags", 1),
    "comments": "# made today\n# by hand\n" + CLEAN,
    "padding": CLEAN.replace(",", " , "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "quoted line break": CLEAN.replace("Bo", '"Bo\nB, jr"'),
    "typographic minus": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("content", SAME.values(), ids=SAME)
def test_the_same_as_the_clean_file(load, tmp_path, content):
    direct = load(content)
    hc.convert(tmp_path / "data.csv", tmp_path / "data.h5")
    for data in (direct, hc.load(tmp_path / "data.h5")):
        np.testing.assert_array_equal(data.local_rows(), ROWS)
        assert (data.source.schema.names, data.source.ids(0, 1)[0]) == (["âge", "income"], "Zoë")


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (BODY, ROWS),
        (EUROPEAN.split("\n", 1)[1], ROWS),
        ("1,5;2,5\n3,5;4,25\n", [[1.5, 2.5], [3.5, 4.25]]),
        ("1.5\n2\n", [[1.5], [2]]),
        ("1,2.5\n", [[1, 2.5]]),
        ("1,20\n3,4\n", [[1, 20], [3, 4]]),
        ("Report\n\nx\n1\n3\n", [[1], [3]]),
        ("# made\n# today\nx\n1\n3\n", [[1], [3]]),
        ("31,\n45,\n", [[31], [45]]),
        ("price\n1,25\n3\n", [[1.25], [3]]),
        ("  1.5  -2.25\n 13.5   4.00\n", [[1.5, -2.25], [13.5, 4]]),
        ("# x y\n1.5e0 2.5e0\n3.5e0 4.5e0\n", [[1.5, 2.5], [3.5, 4.5]]),
        ('"x" "y"\n"3" 1 2\n"7" 3 4\n', [[1, 2], [3, 4]]),
        (",x,y\n0,1,2\n1,3,4\n", [[1, 2], [3, 4]]),
    ],
)
def test_no_header_or_an_index(load, content, rows):
    np.testing.assert_array_equal(load(content).local_rows(), rows)


def test_gzip(load):
    np.testing.assert_array_equal(load(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ").local_rows(), ROWS)


@pytest.mark.parametrize(
    ("content", "message", "options", "rows"),
    [
        ("a;b\n1,234;5\n2,500;6\n", "line 2: '1,234'.*--decimal", {"decimal": ","}, [[1.234, 5], [2.5, 6]]),
        ("a;b\n1.234;5\n2.500;6\n", "line 2: '1.234'.*--decimal", {"decimal": ","}, [[1234, 5], [2500, 6]]),
        ("x\n1,5\n2,5\n", "'1,5'.*--separator", {"separator": ";"}, [[1.5], [2.5]]),
        ("1,25\n2,5\n", "'1,25'.*--separator", {"decimal": ","}, [[1.25], [2.5]]),
        ("1,25\n2,5\n", "'1,25'.*--separator", {"separator": ","}, [[1, 25], [2, 5]]),
        (
            "bob,NA,NA\nal,1,2\ncy,3,4\n",
            "--header",
            {"header": False, "missing": "mean"},
            [[2, 3], [1, 2], [3, 4]],
        ),
        (
            "My data\n1.5 2 3\n4.5 5 7\n",
            "line 1 .*--skip-rows 1",
            {"skip_rows": 1},
            [[1.5, 2, 3], [4.5, 5, 7]],
        ),
        ("x\n\n1\n3\n\n", "line 2, column 'x'.*missing", {"missing": "mean"}, [[2], [1], [3]]),
        ('1\r\n\r\n""\r\n3\r\n', "line 2, column '0'.*missing", {"missing": "mean"}, [[1], [2], [2], [3]]),
        ("x\n1\n\n3\n\nEnd\n", "line 3", {"missing": "mean", "skip_footer": 1}, [[1], [2], [3]]),
        ("0,1\n1.5,2.5\n3.5,4.5\n", "--header", {"header": True}, [[1.5, 2.5], [3.5, 4.5]]),
        ("land,2020,2021\nFR,1,2\nDE,3,4\n", "--header", {"header": True}, [[1, 2], [3, 4]]),
        ("1.5,x\n2,3\n4,5\n", "--header", {"header": False, "missing": "drop"}, [[2, 3], [4, 5]]),
        ("31,about 5\n2,3.5\n4,5\n", "--header", {"header": False, "missing": "drop"}, [[2, 3.5], [4, 5]]),
        ("1,NA\n2,3\n4,5\n", "line 1, column '1'", {"missing": "drop"}, [[2, 3], [4, 5]]),
        (CLEAN + "Total,195,4237.875\n", "line 7 .*--skip-footer", {"skip_footer": 1}, ROWS),
        (CLEAN + ",195,4237.875\n", "line 7 .*--skip-footer", {"skip_footer": 1}, ROWS),
        (CLEAN + "Source: sales\n", "line 7 has 1 field", {"skip_footer": 1}, ROWS),
        (f"{HEADER}\n,years,EUR\n{BODY}", "line 2, column 'âge': 'years'", {"missing": "drop"}, ROWS),
        (
            CLEAN.replace("\nCy,28", "\n\nCy,"),
            "line 5, column 'âge'.*--missing",
            {"drop": "âge"},
            [r[1:] for r in ROWS],
        ),
        ("a,b\n1,$5\n2,$7\n", r"line 2, column 'b': '\$5'", {"drop": "b"}, [[1], [2]]),
    ],
)
def test_a_doubt_is_named_and_an_option_settles_it(load, content, message, options, rows):
    with pytest.raises(hc.InputError, match=message):
        load(content)
    np.testing.assert_array_equal(load(content, **options).local_rows(), rows)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("\n,,\n", "is empty"),
        (HEADER, "no rows"),
        (CLEAN.replace("Cy,28,", "Cy,"), "line 4 has 2 field"),
        (CLEAN + "Fy,1,2,3\n", "line 7 has 4 field"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1 has 2 field"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w"\n5,v\n', "line 3, column 'b': a quote"),
        ('a,b\n1,x\n2,"y\n3,z\n4,w\n', "line 3, column 'b': a quote"),
        (CLEAN.replace("3000", "inf"), "line 4, column 'income': 'inf'"),
        ("1," * 30_000, "limit for text of 20,000 columns"),
        (bytes(range(256)) * 9, "data.csv"),
    ],
    ids=range(10),
)
def test_refusals(load, content, message):
    with pytest.raises(hc.InputError, match=message):
        load(content)


def test_large_text_goes_through_convert(load, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcclust.io.text.MAX_TEXT_BYTES", 5000)
    monkeypatch.setattr("hpcclust.io.text.MAX_LINE_LENGTH", 1000)  # the size of a piece
    content = "id,x,y\n" + "".join(f"{i:05},{i / 8},{i % 7}\n" for i in range(1500))
    for name, stored in (("data.csv", content), ("data.csv.gz", gzip.compress(content.encode()))):
        with pytest.raises(hc.InputError, match="hpcclust convert"):
            load(stored, name)
    assert hc.convert(tmp_path / "data.csv.gz", tmp_path / "out.h5", id="id", skip_footer=100) == (1400, 2)
    data = hc.load(tmp_path / "out.h5")
    np.testing.assert_array_equal(data.local_rows(), np.c_[np.arange(1400) / 8, np.arange(1400) % 7])
    assert data.source.ids(1234, 1235)[0] == "01234"

    (tmp_path / "data.csv").write_text(content.replace("01400,175.0,0", "\n01400,175.0,none"))
    with pytest.raises(hc.InputError, match="line 1403, column 'y'"):
        hc.convert(tmp_path / "data.csv", tmp_path / "bad.h5")
    assert not list(tmp_path.glob("*bad.h5*"))


@settings(max_examples=12)
@given(
    rows=st.lists(st.tuples(*[st.floats(-1e100, 1e100)] * 2), min_size=1, max_size=3),
    marks=st.sampled_from([",.", "\t.", ";,"]),
)
def test_every_bit_of_a_number_is_read(tmp_path_factory, rows, marks):
    path = tmp_path_factory.getbasetemp() / "bits.csv"
    lines = [marks[0].join(f"{value:.17e}".replace(".", marks[1]) for value in row) for row in rows]
    path.write_text("\n".join([f"a{marks[0]}b", *lines]))
    np.testing.assert_array_equal(hc.load(path).local_rows(), rows)


ODD_CELLS = ["-0", "1e-7", "0.12345678901234567", " 5", "+.5", '"7"', "", "x", "9" * 25, "3.", '"a""b"']


@pytest.mark.parametrize(("marks", "end", "n_odd"), [(",.", "\n", 10), (";,", "\r\n", 10), ("\t.", "\n", 11)])
def test_the_short_cut_for_large_text_changes_nothing(tmp_path, monkeypatch, marks, end, n_odd):
    monkeypatch.setattr("hpcclust.io.convert.LARGE_BYTES", 0)
    monkeypatch.setattr("hpcclust.io.plain_text.BLOCK_BYTES", 2000)
    if n_odd == 10:  # an escaped quote, the eleventh, sends it back to the general reader
        monkeypatch.delattr("hpcclust.io.convert._parse")
    random = np.random.default_rng(0)
    rows = [
        [f'"é {row}"', *(f"{x:.{row % 13}f}" for x in random.normal(0, 99, 3)), "2", ""] for row in range(400)
    ]
    for row, cell in enumerate(ODD_CELLS[:n_odd]):
        rows[300 + row][2] = cell
    lines = [marks[0].join(row).replace(".", marks[1]) for row in [["id", "a", "b", "c", "w", ""], *rows]]
    (tmp_path / "data.csv").write_bytes(end.join(["Title", *lines[:99], "", *lines[99:]]).encode())
    options = {"missing": "drop", "weights": "w"}
    hc.convert(tmp_path / "data.csv", tmp_path / "data.h5", **options)
    direct, converted = hc.load(tmp_path / "data.csv", **options), hc.load(tmp_path / "data.h5")
    assert (converted.n_rows, converted.digest) == (408 - n_odd, direct.digest)
    assert list(converted.source.ids(0, 400)) == [f"é {row}" for row in range(400)]
    monkeypatch.undo()
    monkeypatch.setattr("hpcclust.io.convert.LARGE_BYTES", 0)
    with pytest.raises(hc.InputError, match="line 310, column 'b'"):
        hc.convert(tmp_path / "data.csv", tmp_path / "data.h5")
