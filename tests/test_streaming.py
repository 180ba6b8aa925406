import itertools
import os
import threading
import time

import h5py
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from stops import SETTINGS, assert_same_fit, build
from streams import ArraySource, streamed
from support import blobs, write_hdf5

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.data import direct, memory
from hpcclust.data.stream import plan_extents
from hpcclust.io.parts import expand_paths
from hpcclust.parallel.team import Team, split_rows

ROWS = blobs(600, 3, 7, spread=1.2)


@pytest.fixture(autouse=True)
def default_limit():
    yield
    hc.set_memory_limit(None)


@pytest.mark.parametrize("name", SETTINGS)
def test_every_method_gives_the_bits_of_a_fit_in_memory(name):
    data = streamed(ROWS, budget=6000)
    model, reference = build(name).fit(data), build(name).fit(ROWS)
    assert_same_fit(model, reference)
    np.testing.assert_array_equal(model.predict(data), reference.predict(ROWS))


@pytest.mark.parametrize("budget", [1, 400_000, 3_000_000])
@pytest.mark.parametrize(("n_columns", "threads"), [(20, 1), (40, 2)])
def test_any_budget_gives_the_same_bits(budget, n_columns, threads):
    hc.set_threads(threads)
    rows = blobs(20_011, n_columns, 9, spread=0.5, dtype=np.float32)
    weights = np.random.default_rng(0).random(len(rows))
    data = streamed(rows, budget, chunk_rows=100)
    model, reference = (
        hc.KMeans(9, max_iter=5, random_state=0).fit(it, None, weights) for it in (data, rows)
    )
    assert_same_fit(model, reference)
    assert model.score(data) == reference.score(rows)
    assert data.digest == hc.Dataset.private(rows).digest


@pytest.mark.parametrize(
    "given", [np.asarray, lambda rows: streamed(rows, 100_000)], ids=["kept", "streamed"]
)
def test_distances_to_many_centres_come_in_pieces(given):
    rows = blobs(9001, 3, 5, dtype=np.float32)
    model = hc.KMeans(301, init=rows[:301], max_iter=1).fit(rows)
    distances = model.transform(given(rows))
    np.testing.assert_allclose(distances, cdist(rows, model.cluster_centers_), rtol=1e-7)
    assert distances.dtype == np.float32


def test_what_fits_is_kept_and_the_rest_is_read_once_in_whole_chunks():
    rows = blobs(50_000, 4, 3)
    data = streamed(rows, rows.nbytes // 2, chunk_rows=300)
    data.map(len)
    data.source.reads.clear()
    assert sum(data.map(len)) == len(rows)
    assert all(read.start % 300 == 0 for read in data.source.reads)
    assert 0.5 <= sum(map(len, data.source.reads)) / len(rows) < 0.65


def test_reads_run_ahead_of_a_disk_that_is_slow(monkeypatch):
    data, readers = streamed(ROWS, budget=1), []

    def read(start, out):
        readers.append(threading.current_thread().name)
        time.sleep(0.02)
        out[:] = ROWS[start : start + len(out)]

    monkeypatch.setattr(data.source, "read", read)
    np.testing.assert_array_equal(np.vstack(data.map(lambda block: block.rows.copy())), ROWS)
    assert "reader" not in readers[0] and "reader" in readers[-1] and len(readers) == 10


def test_rows_give_way_to_state():
    hc.set_threads(1)  # each further thread may admit one block more
    rows = blobs(50_000, 4, 3)
    data = streamed(rows, rows.nbytes // 2)
    data.map(len)
    for _ in range(2):
        data.source.reads.clear()
        sizes = data.map(
            lambda block: block.state(data, lambda _: np.zeros(len(block))).nbytes * block.remembers
        )
    kept = rows.nbytes - sum(map(len, data.source.reads)) * rows[0].nbytes
    assert 0 < sum(sizes) < len(rows) * 8
    assert 0 < kept <= rows.nbytes // 2 - sum(sizes)


def test_scores_and_the_choice_of_k_are_those_in_memory():
    data, labels = streamed(ROWS, 1), build("kmeans").fit(ROWS).labels_
    for score in (hc.silhouette_score, hc.calinski_harabasz_score, hc.davies_bouldin_score):
        assert score(data, labels) == score(ROWS, labels)
    estimated = [hc.silhouette_score(it, labels, sample_size=100, random_state=0) for it in (data, ROWS)]
    assert estimated[0] == estimated[1]
    assert (
        hc.choose_k(build("kmeans"), data, [2, 3]).scores == hc.choose_k(build("kmeans"), ROWS, [2, 3]).scores
    )


def test_several_compressed_files_are_streamed_as_one(tmp_path):
    for number, part in zip((1, 2, 10), np.split(ROWS, [77, 400]), strict=True):
        with h5py.File(tmp_path / f"part{number}.h5", "w") as file:
            file.create_dataset("points", data=part, chunks=(50, 3), compression="gzip")
    command = ["fit", str(tmp_path / "*.h5"), "-k", "5", "--seed", "1", "--memory-limit", "100K"]
    for _ in range(2):  # the second time, the glob matches the result too
        assert main([*command, "-o", str(tmp_path / "out.h5")]) == 0
    model = hc.load_model(tmp_path / "out.h5")
    assert (model.run_["input"]["streamed"], model.run_["input"]["file_rows"]) == (True, [77, 323, 200])
    assert_same_fit(model, hc.KMeans(5, random_state=1).fit(ROWS))


@pytest.mark.parametrize(("position", "skew"), [(0, 0), (2056, 8), (5, 4000), (4096, 17)])
def test_direct_reads_at_any_alignment(position, skew, tmp_path, monkeypatch):
    monkeypatch.setattr(direct, "uncacheable_streams", {"any"})
    content = np.random.default_rng(0).integers(256, size=5_000_003, dtype=np.uint8)
    content.tofile(tmp_path / "bytes")
    out = np.zeros(len(content) - position + skew, np.uint8)[skew:]
    assert direct.read_bytes(tmp_path / "bytes", position, out)
    np.testing.assert_array_equal(out, content[position:])
    assert not direct.read_bytes(tmp_path / "bytes", position + 9000, out)


def test_views_of_streamed_rows_stay_valid():
    np.testing.assert_array_equal(
        np.concatenate(streamed(ROWS, 1).map(lambda block: block.rows[:, 1])), ROWS[:, 1]
    )


def test_take_reads_little_more_than_it_is_asked_for():
    rows = blobs(200_000, 8, 3)
    data, wanted = streamed(rows, 1), np.array([199_999, 5, 6, 5, 100_000])
    np.testing.assert_array_equal(data.take(wanted), rows[wanted])
    assert sum(map(len, data.source.reads)) == 4


@pytest.mark.parametrize("budget", [1, 10**9])
def test_derived_rows_and_side_columns(budget, monkeypatch):
    weights = np.arange(600.0)
    parent = streamed(ROWS, 1)
    parent = parent.with_weights(parent.read_beside(ArraySource(weights[:, None]), np.float64))
    monkeypatch.setattr("hpcclust.data.dataset.spare_memory", lambda team: budget)
    data = parent.derived(lambda block: block.rows[:, :2] * 2, 2)
    assert data.is_streamed == (budget == 1)
    assert_same_fit(build("kmeans").fit(data), build("kmeans").fit(ROWS[:, :2] * 2, None, weights))


def test_a_file_that_changes_under_a_stream_is_refused(tmp_path):
    path = write_hdf5(tmp_path / "in.h5", points=ROWS)
    hc.set_memory_limit("1K")
    data = hc.load(path)
    os.utime(path, (0, 0))
    with pytest.raises(hc.InputError, match="changed while"):
        hc.KMeans(2).fit(data)


def test_row_arithmetic_for_three_billion_rows():
    source = ArraySource(np.broadcast_to(np.float32(0), (3 * 10**9, 2)))
    source.description = {"file_rows": [10**9 + 7, 0, 2 * 10**9 - 7]}
    shares = (split_rows(source.n_rows, 7, rank) for rank in range(7))
    extents = [extent for share in shares for extent in plan_extents(source, share, 1 << 20)]
    assert (extents[0].start, extents[-1].stop) == (0, 3 * 10**9)
    assert all(first.stop == second.start for first, second in itertools.pairwise(extents))
    assert range(10**9 + 7, 10**9 + 7 + 2**20) in extents


@pytest.mark.parametrize(
    ("text", "size"),
    [("2G", 2 << 30), ("512mb", 512 << 20), ("1.5 GiB", 3 << 29), (1e9, 10**9), ("64k", 65536)],
)
def test_sizes(text, size):
    hc.set_memory_limit(text)
    assert memory.memory_limit(Team()) == size


@pytest.mark.parametrize("text", ["", "lots", "-1G", "0", "2X", float("inf")])
def test_bad_sizes(text):
    with pytest.raises(hc.InputError, match="positive size"):
        hc.set_memory_limit(text)


@pytest.mark.parametrize("grant", [{"MEM_PER_NODE": "600"}, {"MEM_PER_CPU": "150", "CPUS_ON_NODE": "4"}])
def test_ranks_share_what_slurm_grants(grant, monkeypatch):
    for name, value in {**grant, "STEP_TASKS_PER_NODE": "3(x2)"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert memory.memory_limit(Team()) == 200 << 20


@pytest.mark.parametrize(
    ("line", "job", "names"),
    [
        ("0::/job/step", "job", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/job/step",
            "memory/job",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_active_file"),
        ),
    ],
)
def test_a_cgroup_above_the_process_limits_it(line, job, names, tmp_path, monkeypatch):
    for folder, limit in ((tmp_path / job / "step", "max"), (tmp_path / job, 500 << 20)):
        folder.mkdir(parents=True, exist_ok=True)
        (folder / names[0]).write_text(f"{limit}\n")
        (folder / names[1]).write_text(f"{450 << 20}\n")
        (folder / "memory.stat").write_text(f"{names[2]} {50 << 20}\n")
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.memory_limit(Team()) - memory.resident_bytes() == pytest.approx(100 << 20, rel=0.05)


def test_a_glob_is_in_natural_order_and_without_our_outputs(tmp_path):
    parts = [write_hdf5(tmp_path / f"part{number}.h5", points=ROWS) for number in (1, 2, 10)]
    with hc.checkpointed(tmp_path / "part.ckpt"):
        hc.KMeans(2).fit(ROWS).save(tmp_path / "part3.h5")
    assert expand_paths(tmp_path / "part*") == parts
    assert expand_paths([*sorted(tmp_path.iterdir()), parts[0]]) == parts
    with pytest.raises(hc.InputError, match="no file matches"):
        expand_paths(tmp_path / "*.csv")


def test_a_command_can_be_repeated_beside_its_text_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("part1.csv", "part2.csv"):
        np.savetxt(name, ROWS[:20], delimiter=",", header="x,y,label", comments="")
    for _ in range(2):
        assert main("fit *sv* -k 2 -o labels.csv -o labels.tsv.gz --centers centers.csv".split()) == 0
    assert [path.name for path in expand_paths("*sv*")] == ["part1.csv", "part2.csv"]


@pytest.mark.parametrize(
    "texts",
    [
        ("x,label\n1.5,0\n", "x,label\n2.5,1\n"),
        ("x,label\n1.5,0\n", "x,label\n2.5,\n"),
        ("x,label\n1.5,0\n", "label,x\n1,2.5\n"),
        ("cluster,x,y\r\n0,1,2\r\n", "cluster,x,y\r\n1,3,4\r\n"),
    ],
)
def test_parts_that_only_look_like_outputs_are_read(tmp_path, texts):
    parts = [tmp_path / "a.csv", tmp_path / "b.csv"]
    for part, text in zip(parts, texts, strict=True):
        part.write_bytes(text.encode())
    assert expand_paths(parts) == parts


def test_spilled_labels_are_saved_whole(tmp_path):
    model = build("kmeans").fit(streamed(ROWS, 1))
    assert not model.labels_.flags.owndata
    model.save(tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5") as file:
        np.testing.assert_array_equal(file["labels"], build("kmeans").fit(ROWS).labels_)
