"""The page, its plots, and the worked examples in the docs."""

import base64
import html
import re
import shlex
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.metrics import silhouette_samples
from support import TESTS, blobs

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.registry import METHODS, resolve
from hpcclust.studies.portrait import Portrait

ROWS = blobs(120, 3, 3, spread=6)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of a report's time."""
    monkeypatch.setattr("hpcclust.studies.report._as_address", lambda figure: "data:,")


class Page(HTMLParser):
    def __init__(self, path="report.html"):
        super().__init__()
        self.tags, self.addresses, self.pictures, self.text = set(), [], {}, ""
        with open(path, encoding="utf-8") as file:
            self.feed(source := file.read())
        self.command = html.unescape(re.search("<pre>(.*)</pre>", source, re.DOTALL)[1])

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        attributes = dict(attributes)
        self.addresses += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            self.pictures[attributes["alt"]] = attributes["src"]

    def handle_data(self, text):
        self.text += text


@pytest.mark.parametrize("method", METHODS)
def test_every_method_has_a_report(undrawn, method):
    model = resolve(METHODS[method])()
    cheap = {"n_clusters": 3, "random_state": 0, "max_iter": 3, "n_colonies": 1}
    model.set_params(**{name: value for name, value in cheap.items() if name in model.get_params()})
    model.fit(ROWS).save("result.h5")
    hc.report("result.h5")
    page = Page()
    assert {"The clusters in two dimensions", "Sizes", "Where the time went"} <= page.pictures.keys()
    assert ("Convergence of each island" in page.pictures) == (method in ("ant", "cuckoo", "gsa"))
    np.testing.assert_array_equal(eval(page.command, {"hc": hc, "X": ROWS}).labels_, model.labels_)


def test_text_stays_text_and_the_command_repeats_the_run(tmp_path):
    names = ["<script>x</script>", "$\\frac$ 日本, `id`", "-'a\"", "kind"]
    frame = pd.DataFrame(ROWS, columns=names[:3]).assign(kind=["<i>", "$b$"] * 60)
    path = tmp_path / "a <u> $(touch b);'.csv"
    frame.assign(key=[f"<img src=x{row}>" for row in range(120)], other=0.5).to_csv(path, index=False)
    data = hc.load(path, columns=names[::-1], categorical="kind", id="key", scale="minmax")
    (model := hc.choose_k(hc.KPrototypes(max_iter=7), data, [2, 3, 5]).model).save("result.h5")
    path.rename("away")
    assert main(["report", "result.h5"]) == 0

    page = Page()
    assert not page.tags & {"script", "u", "i"}
    assert all(address.startswith("data:") for address in page.addresses)
    assert all(text in page.text for text in (*names, path.name, "<img src=x", "The score for each k"))
    drawn = ElementTree.fromstring(base64.b64decode(page.pictures["Centres against the overall mean"][26:]))
    assert {*names[:3], "kind = $b$"} <= set(drawn.itertext())

    (tmp_path / "away").rename(path)
    assert main(shlex.split(page.command)[1:]) == 0
    np.testing.assert_array_equal(hc.load_model("repeated.h5").cluster_centers_, model.cluster_centers_)
    assert main(["report", "result.h5", "-o", "result.h5"]) == 2


@pytest.mark.parametrize(
    ("shape", "n_clusters"), [((1, 1), 1), ((2, 3), 2), ((50, 1), 2), ((50, 2), 1), ((900, 30), 200)]
)
def test_extreme_shapes(undrawn, shape, n_clusters):
    rows = blobs(*shape, 5)
    rows[:, 1:2] = 7
    hc.report(hc.KMeans(n_clusters, random_state=0).fit(rows))
    page = Page()
    assert page.text.count("typical rows") == n_clusters
    assert "nan" not in page.text.split()


def test_precomputed_distances(undrawn):
    distances = np.linalg.norm(ROWS[:, None] - ROWS, axis=2)
    model = hc.KMedoids(3, metric="precomputed", random_state=0).fit(distances)
    np.testing.assert_allclose(
        Portrait(model).silhouettes, silhouette_samples(ROWS, model.labels_), atol=1e-6
    )
    hc.report(model)
    assert "Silhouettes" in Page().pictures


def test_rows_that_are_gone_can_be_passed_again(undrawn):
    model = hc.KMeans(3, random_state=0).fit(ROWS.copy())
    hc.report(model)
    assert "holds no sample" in Page().text and "Sizes" in Page().pictures
    with pytest.raises(hc.InputError, match="pass the data as X"):
        hc.plots.plot_clusters(model)
    assert len(hc.plots.plot_clusters(model, ROWS).axes[0].collections[0].get_offsets()) == len(ROWS)


def test_the_sample_holds_small_clusters_and_stands_for_all_rows():
    rows = np.vstack([blobs(100_000, 2, 1), np.full((3, 2), 1e4)])
    model = hc.KMeans(2, random_state=0).fit(rows)
    sample = model.sample()
    assert len(sample.rows) < 4500 and (sample.numbers >= 100_000).sum() == 3
    np.testing.assert_array_equal(sample.rows, rows[sample.numbers])
    np.testing.assert_allclose(np.bincount(sample.labels, sample.stands_for), np.bincount(model.labels_))


def test_plots_show_the_models_numbers():
    frame = pd.DataFrame(ROWS, columns=list("abc"))
    model = hc.KMeans(3, tol=0, random_state=0).fit(frame)
    figures = {
        name: getattr(hc.plots, f"plot_{name}")(model) for name in ("sizes", "profiles", "convergence")
    }
    assert all(isinstance(figure, Figure) for figure in figures.values())
    assert [bar.get_width() for bar in figures["sizes"].axes[0].patches] == list(np.bincount(model.labels_))
    scores = ((frame - frame.mean()) / frame.std(ddof=0)).groupby(model.labels_).mean()
    np.testing.assert_allclose(figures["profiles"].axes[0].collections[0].get_array(), scores)
    np.testing.assert_array_equal(
        figures["convergence"].axes[0].lines[0].get_ydata(), model.history_["objective"]
    )
    np.testing.assert_allclose(
        Portrait(model).silhouettes, silhouette_samples(ROWS, model.labels_), atol=1e-6
    )


def test_the_worked_examples_print_what_the_docs_say(undrawn, capsys):
    text = (TESTS.parent / "docs/examples.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(block, {})
        elif language == "sh":
            assert all(main(shlex.split(line)[1:]) == 0 for line in block.splitlines())
        else:
            assert set(block.splitlines()) <= set(capsys.readouterr().out.splitlines())
    assert pd.read_csv("new.csv").equals(pd.read_csv("segments.csv"))
