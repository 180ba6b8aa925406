"""Streaming: the time of a k-means pass, and the peak memory of any command. Run it under mpiexec.

hpcclust generate DIR/stream.h5 -n 62.5M -d 128 -k 64
mpiexec -n 2 python scripts/bench_streaming.py passes --data DIR --memory-limit 2G
mpiexec -n 2 python scripts/bench_streaming.py peak fit DIR/stream.h5 -k 64 --memory-limit 2G -o DIR/out.h5
"""

import argparse
import resource
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
from timing import describe_machine, print_header, print_row

import hpcclust as hc
from hpcclust.engine.driver import unwatched
from hpcclust.parallel.world import team_for
from hpcclust.partition.lloyd import Lloyd
from hpcclust.studies.scaling_launch import FirstRows

READ_BYTES = 1 << 23
IN_MEMORY_BYTES = 1 << 31  # the in-memory pass is timed on this much, and scaled to the file


def seconds_of(work, team):
    """Wall-clock and CPU seconds of the slowest rank."""
    team.total(0)
    started = np.array([time.perf_counter(), time.process_time()])
    work()
    return team.allreduce(np.array([time.perf_counter(), time.process_time()]) - started, "max")


def read_plainly(path, data):
    with h5py.File(path) as file:
        offset = file["points"].id.get_offset()
    row_bytes, buffer = data.n_columns * data.dtype.itemsize, bytearray(READ_BYTES)
    with open(path, "rb", buffering=0) as file:
        file.seek(offset + data.start * row_bytes)
        for _ in range(0, data.n_local * row_bytes, READ_BYTES):
            file.readinto(buffer)


def time_passes(data, centers, count):
    lloyd, stage = Lloyd(data, centers), unwatched(data.team)
    return [seconds_of(lambda n=n: lloyd.run(stage, n + 1, 0), data.team) for n in range(count)]


def passes(arguments):
    team, path = team_for(), arguments.data / "stream.h5"
    hc.set_memory_limit(arguments.memory_limit)
    data = hc.load(path)
    centers = data.take(np.arange(arguments.k))
    row_bytes = data.n_columns * data.dtype.itemsize

    hc.set_memory_limit("1T")
    part = hc.Dataset.from_source(
        FirstRows(data.source, min(data.n_rows, IN_MEMORY_BYTES // row_bytes)), team
    )
    time_passes(part, centers, 2)  # loads the kernels
    in_memory = np.array(time_passes(part, centers, arguments.passes)) * data.n_rows / part.n_rows
    del part
    streamed = time_passes(data, centers, arguments.passes)
    reading = seconds_of(lambda: read_plainly(path, data), team)
    if team.rank == 0:
        print(f"{describe_machine()}; {data.n_rows * row_bytes / 1e9:.1f} GB on {team.size} ranks\n")
        print_header(["pass", "plain read, s", "in memory, s", "streamed, s", "ratio", "streamed, CPU s"])
        for number, ((held, _), (wall, cpu)) in enumerate(zip(in_memory, streamed, strict=True), 1):
            print_row([number, reading[0], held, wall, wall / max(reading[0], held), cpu])


def peak(command):
    """Of the whole process, as users start it."""
    status = subprocess.run([sys.executable, "-m", "hpcclust", *command], close_fds=False).returncode
    print(
        f"peak resident memory of a rank: {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10} MiB"
    )
    return status


if __name__ == "__main__":
    if sys.argv[1:2] == ["peak"]:
        sys.exit(peak(sys.argv[2:]))
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["passes", "peak"])
    parser.add_argument("--data", type=Path, required=True, help="the folder of stream.h5")
    parser.add_argument("--memory-limit", default="2G")
    parser.add_argument("-k", type=int, default=64)
    parser.add_argument("--passes", type=int, default=2)
    passes(parser.parse_args())
