import csv
import json

import pytest

from hpcclust.cli.main import main
from hpcclust.parallel.starting import launch_command
from hpcclust.parallel.threads import usable_cores
from hpcclust.studies.scaling import PARTS, curve, remarks


def launched(ranks, seconds, **others):
    fixed = {
        "threads": 1,
        "rows": 10,
        "islands": None,
        "iterations": 5,
        "objective": 1.0,
        "oversubscribed": False,
    }
    return {"ranks": ranks, "seconds": seconds, **dict.fromkeys(PARTS, 0.0), **fixed, **others}


def test_karp_flatt_recovers_the_serial_fraction_of_amdahls_law():
    times = {ranks: 10 * (0.1 + 0.9 / ranks) for ranks in (4, 1, 2)}
    points = curve([launched(ranks, t * noise) for noise in (3, 1, 0.5) for ranks, t in times.items()], False)
    assert [(point.ranks, point.seconds) for point in points] == sorted(times.items())
    assert [point.karp_flatt for point in points] == [None, pytest.approx(0.1), pytest.approx(0.1)]
    assert points[2].efficiency == pytest.approx(10 / 3.25 / 4)


def test_weak_speedup_is_scaled_from_the_least_rank_count():
    points = curve([launched(2, 4.0), launched(8, 5.0, iterations=4)], True)
    assert (points[1].speedup, points[1].efficiency) == (3.2, 0.8)
    assert "not equal" in remarks(points, True)[0]


def test_a_weak_study_on_real_ranks(tmp_path, capsys):
    threads = len(usable_cores())
    options = f"weak -k 5 -n 3000 -d 3 --max-iter 4 --ranks 1,2 --repeats 1 --threads {threads} --json"
    assert main(["scale", *options.split(), "-o", str(tmp_path / "weak")]) == 0
    points = json.loads(capsys.readouterr().out)["points"]
    assert [(it["ranks"], it["rows"], it["iterations"]) for it in points] == [(1, 3000, 4), (2, 6000, 4)]
    assert points[1]["oversubscribed"]
    assert all(it["startup"] > 0 and it["computing"] > 0 for it in points)
    with (tmp_path / "weak.csv").open() as file:
        assert [float(row["efficiency"]) for row in csv.DictReader(file)] == [
            it["efficiency"] for it in points
        ]
    assert (tmp_path / "weak.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("weak --by islands", "has no islands"),
        ("strong -n 5 in.h5", "do not go with an INPUT"),
        ("strong in.h5 --launcher no-such-launcher", "was not found"),
        ("strong -o missing/out", "cannot write"),
    ],
)
def test_bad_studies_are_refused_before_any_launch(options, message, capsys):
    assert main(["scale", *options.split()]) == 2
    assert message in capsys.readouterr().err


def test_srun_fills_one_node_before_the_next(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda name, path: name)
    for name, value in {"JOB_ID": "1", "JOB_NUM_NODES": "4", "CPUS_ON_NODE": "8", "MPI_TYPE": "pmix"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (
        " ".join(launch_command(6, 2))
        == "srun --mpi=pmix --kill-on-bad-exit --cpus-per-task=2 --nodes=2 -n 6"
    )
