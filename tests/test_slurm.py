"""Submits the scripts in slurm/ as they are. Never to a real cluster: only under scripts/local_slurm.sh."""

import csv
import os
import subprocess
import time

import psutil
import pytest
from stops import assert_same_fit
from support import SEARCH_PATH, TESTS, blobs, write_hdf5

import hpcclust as hc

pytestmark = pytest.mark.skipif(
    "HPCCLUST_LOCAL_SLURM" not in os.environ,
    reason="left out Slurm and two hosts; as root, run scripts/local_slurm.sh pytest tests/test_slurm.py",
)

ROWS = blobs(20_000, 4, 30, spread=1)
LONG_FIT = "in.h5 -k 30 --seed 0 --n-init 4 --checkpoint-every 0 -o out.h5"


@pytest.fixture(autouse=True)
def job_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", SEARCH_PATH)
    write_hdf5("in.h5", points=ROWS)
    yield
    print(log_of(tmp_path))  # shown if the test fails


def log_of(folder):
    return "".join(path.read_text() for path in folder.glob("*.out"))


def call(*words):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, timeout=300).stdout.strip()


def submit(options, script, arguments):
    return call("sbatch", "--parsable", *options.split(), TESTS.parent / "slurm" / script, *arguments.split())


def state_of(job):
    return call("squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job)


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def final_state(job):
    wait_until(lambda: state_of(job) not in ("RUNNING", "COMPLETING", "PENDING"))
    return state_of(job)


def restart_early(job):
    """Skips the two minutes that a requeued job waits. Its step reuses the names of the former one."""
    psutil.wait_procs([it for it in psutil.process_iter(["name"]) if it.info["name"] == "slurmstepd"], 30)
    time.sleep(3)
    call("scontrol", "update", f"JobId={job}", "StartTime=now")
    return final_state(job)


def test_a_signalled_fit_requeues_itself_and_resumes(tmp_path):
    job = submit("--nodes=2 --ntasks=2", "fit.sbatch", LONG_FIT)
    wait_until(lambda: "step" in log_of(tmp_path))
    call("scancel", "--signal=USR1", job)
    wait_until(lambda: state_of(job) != "RUNNING" and state_of(job) != "COMPLETING")
    assert state_of(job) == "PENDING"
    assert not (tmp_path / "out.h5").exists()
    state = restart_early(job)
    if state == "FAILED" and "failed to send temp kvs" in log_of(tmp_path):
        # Slurm 22.05 has been seen to fail its own PMI set-up after so early a restart, before any fit runs.
        call("scontrol", "requeue", job)
        state = restart_early(job)
    assert state == "COMPLETED"
    assert log_of(tmp_path).count("stopped by SIGUSR1") == log_of(tmp_path).count("resuming from") == 1
    assert_same_fit(hc.load_model("out.h5"), hc.KMeans(30, n_init=4, random_state=0).fit(ROWS))


def test_a_cancelled_fit_saves_but_stays_cancelled(tmp_path):
    job = submit("--ntasks=2", "fit.sbatch", LONG_FIT)
    wait_until(lambda: "step" in log_of(tmp_path))
    call("scancel", job)
    wait_until(lambda: state_of(job) not in ("RUNNING", "COMPLETING"))
    assert state_of(job) == "CANCELLED"
    assert (tmp_path / f"hpcclust-{job}.ckpt").exists()


def test_ranks_times_threads():
    assert (
        final_state(submit("--ntasks=2 --cpus-per-task=2", "fit.sbatch", "in.h5 -k 5 -o out.h5"))
        == "COMPLETED"
    )
    run = hc.load_model("out.h5").run_
    assert (run["ranks"], run["threads"]) == (2, min(2, len(os.sched_getaffinity(0))))


def test_bad_input_fails_without_a_requeue(tmp_path):
    assert final_state(submit("--ntasks=2", "fit.sbatch", "missing.h5 -k 5")) == "FAILED"
    assert log_of(tmp_path).count("hpcclust: error") == 1


@pytest.mark.parametrize(
    ("kind", "arguments", "rows"), [("strong", "in.h5", [20_000] * 3), ("weak", "-n 999", [999, 1998, 2997])]
)
def test_scaling_studies(kind, arguments, rows, tmp_path):
    job = submit("--ntasks=3", f"{kind}-scaling.sbatch", f"{arguments} -k 5 --max-iter 3 --repeats 1")
    assert final_state(job) == "COMPLETED"
    with (tmp_path / f"{kind}-{job}.csv").open() as file:
        assert [(int(row["ranks"]), int(row["rows"])) for row in csv.DictReader(file)] == list(
            enumerate(rows, 1)
        )


def test_two_hosts_over_tcp_give_the_same_bits():
    call(TESTS.parent / "scripts/two_hosts.sh", *"hpcclust fit in.h5 -k 30 --seed 0 -o out.h5".split())
    assert hc.load_model("out.h5").run_["ranks"] == 2
    assert_same_fit(hc.load_model("out.h5"), hc.KMeans(30, random_state=0).fit(ROWS))
