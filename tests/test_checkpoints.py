import json
import multiprocessing
import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
from stops import SETTINGS, assert_same_fit, build, count_polls, resumed_fit, signal_at_poll, stop_fit
from support import blobs, files_limited_to, write_hdf5

import hpcclust as hc
from hpcclust.cli.main import main
from hpcclust.engine.driver import Step, stage_for_fit
from hpcclust.io.checkpoint_file import CheckpointFile
from hpcclust.parallel.team import Team

ROWS = blobs(600, 3, 7, spread=1.2)


@pytest.fixture
def path(tmp_path):
    hc.set_threads(1)  # so that the nth poll is always the same moment
    return tmp_path / "fit.ckpt"


def steps_of(estimator, path):
    steps = []
    resumed_fit(estimator, ROWS, path, on_progress=steps.append)
    return len(steps)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_stop_at_any_moment_resumes_to_the_same_bits(name, path):
    reference = build(name)
    polls = count_polls(lambda: reference.fit(ROWS))
    for poll in np.unique(np.linspace(1, polls, 5)[1:].astype(int)):
        path.unlink(missing_ok=True)
        stop_fit(build(name), ROWS, path, poll)
        assert_same_fit(resumed_fit(build(name), ROWS, path), reference)
    assert_same_fit(resumed_fit(build(name), ROWS, path), reference)  # from the finished state


@pytest.mark.parametrize("name", [name for name in SETTINGS if "max_iter" in SETTINGS[name][1]])
def test_a_larger_budget_gives_the_longer_run(name, path):
    resumed_fit(build(name, max_iter=2), ROWS, path)
    assert_same_fit(resumed_fit(build(name), ROWS, path), build(name).fit(ROWS))


def test_resuming_repeats_no_step(path):
    def estimator(max_iter):
        return hc.KMeans(9, init=ROWS[:9], max_iter=max_iter, tol=0)

    assert steps_of(estimator(3), path) == 3 + 1  # the last step ends the only run
    assert steps_of(estimator(3), path) == 0
    assert steps_of(estimator(5), path) == 2 + 1


def test_a_drawn_seed_is_adopted(path):
    stop_fit(hc.KMeans(5), ROWS, path, 6)
    with h5py.File(path) as file:
        seed = json.loads(file["state"][()])["fit 1"]["seed"]
    model = resumed_fit(hc.KMeans(5), ROWS, path)
    assert model.seed_ == seed
    assert_same_fit(model, hc.KMeans(5, random_state=seed).fit(ROWS))


def test_several_fits_share_one_checkpoint(path):
    def fit_all():
        with hc.checkpointed(path):
            return [hc.KMeans(k, random_state=0).fit(ROWS) for k in (2, 3, 4)]

    polls = count_polls(fit_all)
    path.unlink()
    with pytest.raises(hc.Stopped), signal_at_poll(polls * 2 // 3):
        fit_all()
    for model in fit_all():
        assert_same_fit(model, hc.KMeans(model.n_clusters, random_state=0).fit(ROWS))


def nudged(rows):
    rows = rows.copy()
    rows[317, 1] = np.nextafter(rows[317, 1], 0)
    return rows


@pytest.mark.parametrize(
    ("changes", "rows", "message"),
    [
        ({"n_clusters": 4}, ROWS, "n_clusters was 5 and is now 4"),
        ({"random_state": 2}, ROWS, "the seed was 1 and is now 2"),
        ({"max_iter": 3}, ROWS, "max_iter was 6 and is now 3 .a budget may only"),
        ({}, ROWS[:-1], "the number of rows was 600 and is now 599"),
        ({}, nudged(ROWS), "the checksum of the data"),
        ({}, ROWS[::-1], "the checksum of the data"),
    ],
)
def test_another_fit_is_refused_with_what_differs(changes, rows, message, path):
    resumed_fit(build("kmeans"), ROWS, path)
    before = path.read_bytes()
    with pytest.raises(hc.InputError, match=message):
        resumed_fit(build("kmeans", **changes), rows, path)
    assert path.read_bytes() == before


def test_other_weights_are_refused(path):
    with hc.checkpointed(path):
        build("kmeans").fit(ROWS, sample_weight=np.arange(600))
    with pytest.raises(hc.InputError, match="checksum"), hc.checkpointed(path):
        build("kmeans").fit(ROWS, sample_weight=np.arange(600) + 1)


@pytest.mark.parametrize(
    "damage",
    [lambda image: image[: len(image) // 2], lambda image: b"", lambda image: image[:-9] + b"x" + image[-8:]],
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, path, caplog):
    stop_fit(build("kmeans"), ROWS, path, 12, every=0)
    path.write_bytes(damage(path.read_bytes()))
    steps = []
    model = resumed_fit(build("kmeans"), ROWS, path, on_progress=steps.append)
    assert "falling back" in caplog.text
    assert steps[0].n_steps > 1
    assert_same_fit(model, build("kmeans").fit(ROWS))


def test_a_file_that_is_no_checkpoint_is_left_alone(path):
    resumed_fit(build("kmeans"), ROWS, path)
    before = write_hdf5(path, points=ROWS).read_bytes()
    with pytest.raises(hc.InputError, match="not a checkpoint"):
        resumed_fit(build("kmeans"), ROWS, path)
    assert path.read_bytes() == before


def test_a_full_disk_leaves_the_last_checkpoint_whole(path):
    stop_fit(build("kmeans"), ROWS, path, 12)
    before = path.read_bytes()
    with pytest.raises(hc.OutputError, match="too large"), files_limited_to(len(before) // 2):
        resumed_fit(build("kmeans"), ROWS, path, every=0)
    assert CheckpointFile(path).load() == before
    assert not list(path.parent.glob(".*"))


def test_twenty_kills_resume_to_the_same_bits(path):
    def estimator():
        return hc.KMeans(9, init="random", n_init=12, random_state=0)

    def die_in_write(number, share):
        """In a child process. A share above 1 lets the write finish, and strikes before the rename."""
        writes = iter(range(number, -1, -1))

        def write(draft, content):
            is_fatal = next(writes) == 0
            with draft.open("wb") as file:
                file.write(content[: int(share * len(content))] if is_fatal else content)
            if is_fatal:
                os.kill(os.getpid(), signal.SIGKILL)

        Path.write_bytes = write
        resumed_fit(estimator(), ROWS, path, every=0)

    reference, random = resumed_fit(estimator(), ROWS, path.with_name("whole")), np.random.default_rng(0)
    for kill in range(20):
        child = multiprocessing.get_context("fork").Process(
            target=die_in_write, args=(random.integers(2, 14), random.uniform(0, 1.3))
        )
        child.start()
        if kill % 2:
            child.join(random.uniform(0, 0.05))
            child.kill()
        child.join()
        assert child.exitcode == -signal.SIGKILL
    assert_same_fit(resumed_fit(estimator(), ROWS, path), reference)
    assert not list(path.parent.glob(".*"))


@pytest.mark.parametrize("budget", [{"max_evals": 150}, {"max_iter": 1}])
def test_a_search_goes_on_from_any_budget(budget, path):
    resumed_fit(build("cuckoo-kmeans-hybrid", **budget), ROWS, path)
    larger = {name: 3 * value for name, value in budget.items()}
    model = resumed_fit(build("cuckoo-kmeans-hybrid", **larger), ROWS, path)
    assert_same_fit(model, build("cuckoo-kmeans-hybrid", **larger).fit(ROWS))


def test_a_start_that_was_cheapened_for_a_small_budget_is_not_kept(path):
    def search(max_evals):
        return hc.CuckooSearch(2, max_evals=max_evals, ablate=True, random_state=0)

    assert resumed_fit(search(12), ROWS, path).n_iter_ > 1  # the start left evaluations unused
    assert_same_fit(resumed_fit(search(200), ROWS, path), search(200).fit(ROWS))


def test_a_range_of_k_resumes(path):
    def choose():
        with hc.checkpointed(path):
            return hc.choose_k(build("kmeans"), ROWS, range(2, 6))

    polls, reference = count_polls(choose), hc.choose_k(build("kmeans"), ROWS, range(2, 6))
    for poll in (polls // 3, polls - 5):
        path.unlink()
        with pytest.raises(hc.Stopped), signal_at_poll(poll):
            choose()
        choice = choose()
        assert choice.scores == reference.scores
        assert_same_fit(choice.model, reference.model)


def test_a_time_limit_counts_the_time_before_the_stop(path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr("hpcclust.engine.driver.working_clock", lambda: now[0])

    def step(state):
        now[0] += 1
        return Step(state, {})

    def run():
        with hc.checkpointed(path), stage_for_fit(Team()) as stage:
            return stage.iterate(dict, step, time_limit=10).n_steps

    with pytest.raises(hc.Stopped), signal_at_poll(4):
        run()
    now[0] += 1000
    assert run() == 10


@pytest.mark.parametrize("which", [signal.SIGUSR1, signal.SIGTERM])
def test_the_command_exits_75_and_resumes(which, path, capsys):
    source = write_hdf5(path.with_name("in.h5"), points=ROWS)
    command = ["fit", str(source), "-k", "5", "--seed", "1", "--json", "--checkpoint", str(path)]
    handler = signal.getsignal(which)
    with signal_at_poll(8, which):
        assert main(command) == 75
    assert f"stopped by {which.name}" in capsys.readouterr().err
    assert signal.getsignal(which) == handler
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["objective"] == hc.KMeans(5, random_state=1).fit(ROWS).inertia_


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--checkpoint-every", "5"], "needs --checkpoint"),
        (["--checkpoint", "c", "--checkpoint-every", "-1"], "0 or more"),
        (["--checkpoint", "c", "-o", "c"], "both the output and the checkpoint"),
        (["--checkpoint", "missing/c"], "cannot write"),
        (["--checkpoint", "in.h5"], "not a checkpoint"),
    ],
)
def test_bad_checkpoint_options(options, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_hdf5("in.h5", points=ROWS)
    assert main(["fit", "in.h5", "-k", "2", *options]) == 2
    assert message in capsys.readouterr().err


def test_the_fallback_takes_the_place_of_no_other_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", np.eye(3))
    assert main("fit rows.npy -k 2 --checkpoint run -o run.previous".split()) == 2
    assert "both the output and the checkpoint" in capsys.readouterr().err
    (tmp_path / "run.previous").write_text("mine")
    assert main("fit rows.npy -k 2 --checkpoint run".split()) == 2
    assert (tmp_path / "run.previous").read_text() == "mine"
