"""The subcommands and their bad input, in this process. test_launches.py starts real jobs."""

import errno
import json
import os

import h5py
import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support import blobs, start_python, write_hdf5

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.io.parallel_hdf5 import RowWriter


@pytest.fixture
def points(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_hdf5("points.h5", points=(rows := blobs(1000, 3, 4, dtype=np.float32)), ids=np.arange(1000))
    return rows


def test_generate_fit_predict(points, capsys):
    assert main("generate made.h5 -n 3k -d 6 -k 5 --spread 9".split()) == 0
    capsys.readouterr()
    assert main("fit made.h5 -k 5 --seed 1 -o result.h5 --json".split()) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed | {"method": "kmeans", "n_rows": 3000, "n_clusters": 5, "seed": 1, "ranks": 1} == printed
    assert main("predict result.h5 made.h5 -o labels.h5".split()) == 0
    with h5py.File("made.h5") as made, h5py.File("result.h5") as result, h5py.File("labels.h5") as labels:
        assert adjusted_rand_score(made["labels"], result["labels"]) == 1
        np.testing.assert_array_equal(labels["labels"], result["labels"])
        assert (result["centers"].shape, result["centers"].dtype) == ((5, 6), np.float32)
        assert (result.attrs["objective"], result.attrs["format_version"]) == (printed["objective"], 1)


def test_summary_and_progress_go_to_their_streams(points, capsys):
    main("fit points.h5 -k 4".split())
    out, err = capsys.readouterr()
    assert "1,000 rows x 3 columns" in out and "objective" in out
    assert "step 1" in err and "\r" not in err


def test_a_saved_model_comes_back_whole(points):
    model = hc.KMeans(4, init=points[:4], random_state=np.random.RandomState(0)).fit(points)
    model.save("result.h5")
    loaded = hc.load_model("result.h5")
    loaded.save("result.h5")
    for copy in (loaded, hc.load_model("result.h5")):
        for name in ("labels_", "cluster_centers_", "inertia_", "n_iter_", "converged_", "seed_", "init"):
            np.testing.assert_array_equal(getattr(copy, name), getattr(model, name), strict=True)
        np.testing.assert_array_equal(copy.history_["objective"], model.history_["objective"])
        np.testing.assert_array_equal(copy.predict(points), model.labels_)


def virtual_with_a_lost_source(folder, points):
    layout = h5py.VirtualLayout((2000, 3), np.float32)
    layout[:1000] = h5py.VirtualSource("points.h5", "points", (1000, 3))
    layout[1000:] = h5py.VirtualSource("lost.h5", "points", (1000, 3))
    with h5py.File(folder / "virtual.h5", "w") as file:
        file.create_virtual_dataset("points", layout)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit absent.h5 -k 2", "absent.h5"),
        ("fit empty.h5 -k 2", "empty.h5 is empty"),
        ("fit cut.h5 -k 2", "truncated"),
        ("fit two.h5 -k 2", "/second (5 x 2)"),
        ("fit points.h5 --dataset other -k 2", "/points (1000 x 3)"),
        ("fit rowless.h5 -k 2", "0 rows"),
        ("fit virtual.h5 -k 2", "lost.h5"),
        ("fit points.h5", "pass -k"),
        ("fit points.h5 -k 1001", "1000"),
        ("fit points.h5 -k 2 --linkage ward", "--linkage does not apply"),
        ("fit points.h5 -k 2 -o nowhere/result.h5", "cannot write nowhere/result.h5"),
        ("fit points.h5 -k 2 -o .", "directory"),
        ("fit points.h5 -k 2 -o ./points.h5", "also an input"),
        ("fit points.h5 -k 2 -o link.h5", "also an input"),
        ("predict points.h5 two.h5", "not an hpcclust result"),
        ("predict result.h5 two.h5 --dataset second -o labels.h5", "2 columns"),
        ("predict result.h5 points.h5 -o result.h5", "also an input"),
        ("fit points.h5 -k 2 -o two.h5", "hpcclust did not write"),
        ("generate two.h5 -n 100", "hpcclust did not write"),
        ("generate huge.h5 -n 1e15", "the disk has"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(points, tmp_path, capsys, command, cause):
    (tmp_path / "empty.h5").touch()
    (tmp_path / "cut.h5").write_bytes((tmp_path / "points.h5").read_bytes()[:6000])
    (tmp_path / "link.h5").symlink_to("points.h5")
    write_hdf5("two.h5", first=points, second=np.eye(5, 2))
    write_hdf5("rowless.h5", points=points[:0])
    virtual_with_a_lost_source(tmp_path, points)
    hc.KMeans(2).fit(points).save("result.h5")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert (
        main([*command.split(), *([] if " -o " in command or "generate" in command else ["-o", "result.h5"])])
        == 2
    )
    out, err = capsys.readouterr()
    assert out == "" and err.count("error:") == 1 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_script_cannot_save_over_its_input(points):
    with pytest.raises(hc.InputError, match="also an input"):
        hc.KMeans(2).fit(hc.load("points.h5")).save("points.h5")


def test_a_lost_write_leaves_the_former_result(points, tmp_path, monkeypatch):
    model = hc.KMeans(4).fit(points)
    model.save("result.h5")
    write = RowWriter.write

    def lose(writer, name, first_row, rows):
        write(writer, name, first_row, rows)
        write(RowWriter(writer._draft, writer._offsets), name, first_row + 500, np.zeros(100, np.int32))

    monkeypatch.setattr(RowWriter, "write", lose)
    with pytest.raises(hc.OutputError, match="read back"):
        hc.KMeans(5).fit(points).save("result.h5")
    np.testing.assert_array_equal(hc.load_model("result.h5").labels_, model.labels_)
    assert {path.name for path in tmp_path.iterdir()} == {"points.h5", "result.h5"}


@pytest.mark.parametrize("code", [errno.ENOLCK, 524])
def test_input_opens_on_a_file_system_without_locks(points, monkeypatch, code):
    class Lockless(h5py.File):
        def __init__(self, name, *arguments, locking=None, **options):
            if locking is not False and not isinstance(name, h5py.h5f.FileID):
                raise OSError(
                    code, f"Unable to synchronously open file (unable to lock file, errno = {code})"
                )
            super().__init__(name, *arguments, locking=locking, **options)

    monkeypatch.setattr(h5py, "File", Lockless)
    np.testing.assert_array_equal(hc.load("points.h5").local_rows(), points)


def test_a_file_held_by_a_writer_is_refused(points):
    holder = "import h5py, time; file = h5py.File('points.h5', 'r+'); print(flush=True); time.sleep(60)"
    with start_python("-c", holder) as writer:
        try:
            writer.stdout.readline()
            with pytest.raises(hc.InputError, match="open for writing"):
                hc.load("points.h5")
        finally:
            writer.kill()


@pytest.mark.parametrize(
    "command",
    ["convert a.csv b.csv", "generate b.csv", "report r.h5 -o b.csv", "fit a.csv -k 2 --centers b.xlsx"],
)
def test_an_output_named_as_another_format_is_refused(tmp_path, monkeypatch, capsys, command):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        (tmp_path / name).write_text("x\n1\n2\n")
    assert main(command.split()) == 2
    assert "should end in" in capsys.readouterr().err
    assert (tmp_path / "b.csv").read_text() == "x\n1\n2\n"


def test_a_reader_that_leaves_early_is_no_error(tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe:
        monkeypatch.setattr("sys.stdout", pipe)
        assert main(["generate", str(tmp_path / "points.h5"), "-n", "10"]) == 0
