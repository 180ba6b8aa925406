import numpy as np
import pandas as pd
import pytest
from support import assert_same_bits, blobs

import hpcclust as hc
from hpcclust.data.columns import classes_of

pytestmark = pytest.mark.mpi


@pytest.fixture
def table(comm, mpi_tmp_path, monkeypatch):
    monkeypatch.setattr("hpcclust.data.table.PIECE_VALUES", 150)
    frame = pd.DataFrame(blobs(401, 3, 4) * [1, 100, 0.1], columns=["a", "b", "c"])
    frame = frame.assign(id=[f"r{row**2}" for row in range(401)], kind=frame.index // 90, w=frame.index % 5)
    frame.loc[[0, *range(95, 215), 400], "b"] = np.nan
    if comm.rank == 0:
        frame.to_csv(mpi_tmp_path / "table.csv", index=False)
        frame.to_parquet(mpi_tmp_path / "table.parquet", row_group_size=64)
    comm.Barrier()
    return mpi_tmp_path / "table.csv"


@pytest.mark.parametrize(("suffix", "missing"), [(".csv", "drop"), (".parquet", "mean"), (".h5", "drop")])
def test_columns_and_outputs_ignore_the_rank_count(table, tmp_path, suffix, missing):
    from mpi4py import MPI

    options = {"scale": "standard", "missing": missing, "truth": "kind", "weights": "w"}
    if suffix == ".h5":
        hc.convert(table, table.with_suffix(suffix), **options)
    data, whole = hc.load(table.with_suffix(suffix), **options), hc.load(table, comm=MPI.COMM_SELF, **options)
    model, reference = (hc.KMeans(4, random_state=0).fit(each) for each in (data, whole))
    assert_same_bits(model, reference, data)
    truth, whole_truth = (classes_of(each, "truth")[0] for each in (data, whole))
    np.testing.assert_array_equal(truth, whole_truth[data.start : data.stop])
    np.testing.assert_array_equal(model.sample().ids, reference.sample().ids)

    model.save(table.with_name("labels.csv"))
    model.save(table.with_name("result.h5"))
    reference.save(tmp_path / "alone.csv")
    hc.load_model(table.with_name("result.h5")).save(tmp_path / "stored.csv")
    expected = (tmp_path / "alone.csv").read_text()
    assert table.with_name("labels.csv").read_text() == (tmp_path / "stored.csv").read_text() == expected


def test_one_ranks_bad_cell_is_named_on_all(table):
    with pytest.raises(hc.InputError, match="line 2, column 'b'"):
        hc.load(table)


def test_only_one_rank_splits_text(comm, table, monkeypatch):
    if comm.rank:
        monkeypatch.delattr("hpcclust.io.text.TextReader")
    assert hc.load(table, drop="b").shape == (401, 4)


def test_more_ranks_than_rows(comm, mpi_tmp_path):
    if comm.rank == 0:
        (mpi_tmp_path / "few.csv").write_text("id,x\na,\nb,1\nc,\nd,2\n")
    model = hc.KMeans(1).fit(hc.load(mpi_tmp_path / "few.csv", missing="drop", scale="minmax"))
    model.save(mpi_tmp_path / "labels.csv")
    model.save(mpi_tmp_path / "result.h5")
    assert (mpi_tmp_path / "labels.csv").read_text() == "id,label\na,-1\nb,0\nc,-1\nd,0\n"


def test_all_ranks_report_together(table, monkeypatch):
    monkeypatch.setattr("hpcclust.studies.report._pictures", lambda *_: {})
    data = hc.scatter(blobs(50, 2, 1))
    hc.report(hc.KMeans(1).fit(data), table.with_name("report.html"))
    assert "<dd>50</dd>" in table.with_name("report.html").read_text()
