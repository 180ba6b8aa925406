"""Whole jobs: how they start, fail and use the kernel cache."""

import json
import os
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import blobs, run_cli, run_python, write_hdf5

import hpcclust as hc
from hpcclust.parallel import threads


@pytest.fixture
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_hdf5("points.h5", points=(rows := blobs(1000, 3, 4)))
    return rows


def test_fit_under_mpirun(rows):
    done = run_cli(*"fit points.h5 -k 4 --seed 0 -o result.h5 --json".split(), ranks=2)
    assert (done.returncode, json.loads(done.stdout)["ranks"]) == (0, 2)
    with h5py.File("result.h5") as file:
        np.testing.assert_array_equal(file["labels"], hc.KMeans(4, random_state=0).fit(rows).labels_)


def test_doctor_sees_the_ranks():
    facts = json.loads(run_cli("doctor", "--json", ranks=2).stdout)
    assert facts["ranks"] == sum(host["ranks"] for host in facts["hosts"]) == 2
    assert "MPI" in facts["mpi_library"]


SCRIPT = "import hpcclust as hc; data = hc.load('points.h5'); "


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("-m hpcclust fit bad.h5 -k 2".split(), 2, "row 999, column 1"),
        ("-m hpcclust fit points.h5 --wrong".split(), 2, "unrecognized arguments"),
        (["-c", SCRIPT + "hc.KMeans(2).fit(data).save('nowhere/result.h5')"], 1, "InputError: cannot write"),
        (["-c", SCRIPT + "1 / (data.team.rank - 1); hc.KMeans(2).fit(data)"], 1, "ZeroDivisionError"),
    ],
)
def test_all_ranks_end_with_the_cause_shown_once(rows, arguments, status, cause):
    rows[-1, 1] = np.nan
    write_hdf5("bad.h5", points=rows)
    done = run_python(*arguments, ranks=2)
    assert (done.returncode, done.stderr.count(cause)) == (status, 1), done.stderr


def test_a_foreign_launcher_is_refused(rows):
    foreign = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"}
    done = run_cli(*"fit points.h5 -k 2 -o result.h5".split(), env=foreign)
    assert done.returncode == 2 and "started 4 tasks" in done.stderr and "--mpi=" in done.stderr
    assert not os.path.exists("result.h5")


def test_two_ranks_cannot_save_different_models_to_one_path(rows):
    script = """
import hpcclust as hc, numpy as np
from hpcclust.parallel.launcher import launch
rows = np.arange(20.0)[:, None]
hc.KMeans(2, random_state=0).fit(rows).save("same.h5")
hc.KMeans(2, random_state=0).fit(rows + launch().rank).save("different.h5")
"""
    Path("hosts").write_text("127.0.0.1\nlocalhost\n")  # to MPICH these are two nodes
    done = run_python("-c", script, ranks=2, env={"HYDRA_LAUNCHER": "fork", "HYDRA_HOST_FILE": "hosts"})
    assert done.returncode != 0
    assert "saved different models" in done.stderr and "different.h5" in done.stderr.splitlines()[-1]


def test_a_later_launch_of_the_same_name_may_replace_a_model(rows, monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    for rank in (0, 1):
        monkeypatch.setenv("PMI_RANK", str(rank))
        monkeypatch.setattr("hpcclust.io.claims.launch_identity", lambda: ("host:5000", time.time()))
        hc.KMeans(2 + rank).fit(rows).save("result.h5")
    assert hc.load_model("result.h5").n_clusters == 3


def test_one_process_never_loads_mpi(rows):
    script = """
import sys
from hpcclust.cli.main import build_parser, main
build_parser().format_help()
assert not {"numpy", "numba", "sklearn"} & set(sys.modules)
assert main("fit points.h5 -k 2 -o result.h5".split()) == 0
assert "mpi4py" not in sys.modules
"""
    done = run_python("-c", script, env={"SLURM_NTASKS": "4"})
    assert done.returncode == 0, done.stderr


def test_more_threads_than_cores_earn_a_warning(caplog):
    hc.set_threads(len(threads.usable_cores()) + 3)
    assert "threads were asked for" in caplog.text


CALLEE = "from hpcclust.kernels.jit import inlined\n@inlined\ndef answer():\n    return {}\n"
CALLER = """from hpcclust.kernels.jit import kernel
from hpcclust.kernels.callee import answer
@kernel
def ask():
    return answer()
"""
ASK = """
import logging, hpcclust.kernels
logging.basicConfig(level=logging.INFO)
hpcclust.kernels.__path__.append(".")
from hpcclust.kernels.caller import ask
print(ask())
"""


def test_the_kernel_cache(tmp_path):
    def ask(cache="cache", ranks=None):
        done = run_python("-B", "-c", ASK, cwd=tmp_path, ranks=ranks, env={"HPCCLUST_CACHE_DIR": cache})
        assert done.returncode == 0, done.stderr
        return set("".join(done.stdout.split())), "compiling" in done.stderr

    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    assert ask(ranks=4) == ({"1"}, True)
    assert ask() == ({"1"}, False)
    (entry,) = (tmp_path / "cache").iterdir()
    entry.write_bytes(entry.read_bytes()[:-50])
    assert ask() == ({"1"}, True)
    (tmp_path / "callee.py").write_text(CALLEE.format(2))
    assert ask() == ({"2"}, True)
    assert ask(cache="caller.py/not-a-directory") == ({"2"}, True)
