"""What checkpoints cost, and whether jobs that are killed at random moments resume to the same result.

mpiexec -n 2 python scripts/bench_checkpoints.py cost --data DIR
python scripts/bench_checkpoints.py kills --data DIR
"""

import argparse
import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from timing import describe_machine, print_header, print_row, timed

import hpcclust as hc
from hpcclust.parallel.starting import launch_command


def cost(folder):
    """The best of three fits each way, taken in turns."""
    hc.generate(folder / "cost.h5", 2_000_000, 32, 64, spread=0.5)
    fits = {
        "k-means": hc.KMeans(256, max_iter=60, tol=0, random_state=0),
        "cuckoo": hc.CuckooSearch(16, max_iter=20, random_state=0),
    }
    rows = []
    for name, estimator in fits.items():
        seconds = {False: [], True: []}
        for saves in (False, True) * 3:
            data, path = hc.load(folder / "cost.h5"), folder / "cost.ckpt"
            with hc.checkpointed(path) if saves else contextlib.nullcontext():
                seconds[saves].append(timed(lambda fit=estimator.fit, data=data: fit(data))[0])
            if saves:
                size = data.team.on_root(lambda path=path: (path.stat().st_size, path.unlink())[0])
        without, with_them = min(seconds[False]), min(seconds[True])
        rows.append(
            [name, f"{without:.2f}", f"{with_them:.2f}", f"{with_them / without - 1:+.1%}", size // 1024]
        )
    if data.team.rank == 0:
        print(f"{describe_machine()}; {data.team.size} ranks\n")
        print_header(["fit", "without, s", "with, s", "cost", "file, KiB"])
        for row in rows:
            print_row(row)


def kills(folder):
    """Twenty kills in jobs of 1 to 3 ranks: in turn of one rank at any moment, and of all during a write."""
    draw = random.Random(0)
    hc.generate(folder / "in.h5", 20_000, 8, 40, spread=1)
    fit = [
        sys.executable,
        "-m",
        "hpcclust",
        "fit",
        "in.h5",
        *"-k 40 --method cuckoo --max-iter 60 --seed 0 -q".split(),
    ]
    saving = [*fit, *"--checkpoint c.ckpt --checkpoint-every 0 -o resumed.h5".split()]
    quiet = {"cwd": folder, "stdout": subprocess.DEVNULL}
    subprocess.run([*fit, "-o", "whole.h5"], check=True, **quiet)
    endings, torn = [], 0
    for kill in range(20):
        command = [*launch_command(draw.randint(1, 3), 1), *saving]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quiet) as job:
            saved = _saved_at(folder)
            _wait(job, lambda saved=saved: _saved_at(folder) != saved)
            ranks = [it for it in psutil.Process(job.pid).children(recursive=True) if not it.children()]
            time.sleep(draw.uniform(0, 0.1))
            if kill % 2:
                _wait(job, lambda: any(folder.glob(".c.ckpt*.part")))
            for rank in ranks if kill % 2 else [draw.choice(ranks)]:
                rank.kill()
            endings.append(timed(job.wait)[0])
        assert job.returncode
        torn += any(folder.glob(".c.ckpt*.part"))
    subprocess.run(saving, check=True, **quiet)
    whole, resumed = hc.load_model(folder / "whole.h5"), hc.load_model(folder / "resumed.h5")
    for name in ("cluster_centers_", "labels_", "inertia_", "n_iter_", "n_evals_"):
        np.testing.assert_array_equal(getattr(resumed, name), getattr(whole, name))
    print(f"20 kills, {torn} during a write: same result. A job ended at most {max(endings):.2f} s after one")


def _saved_at(folder):
    return (folder / "c.ckpt").exists() and (folder / "c.ckpt").stat().st_mtime_ns


def _wait(job, condition):
    while not condition():
        assert job.poll() is None, "the job ended before it could be killed"
        time.sleep(0.0005)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["cost", "kills"])
    parser.add_argument("--data", type=Path, required=True, help="a folder for the files")
    arguments = parser.parse_args()
    if arguments.what == "cost":
        cost(arguments.data)
    else:
        with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
            kills(Path(scratch))
