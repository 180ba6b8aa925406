"""Reading HDF5 against h5py, converting CSV against pandas, and the time of a report on 100M rows.

The files are made in --data on the first run, and read from the page cache.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import describe_machine, print_header, print_row, timed

import hpcclust as hc

HPCCLUST = [sys.executable, "-m", "hpcclust"]
READ_CSV = """import sys, time, pandas
started = time.perf_counter()
pandas.read_csv(sys.argv[1])
print(time.perf_counter() - started)"""


def process(*command: object) -> tuple[float, float, str]:
    """The seconds, peak megabytes and output of a whole process."""

    def run() -> tuple[float, str]:
        child = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True)
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            sys.exit(f"failed: {command}")
        return usage.ru_maxrss * 1024 / 1e6, output

    seconds, (megabytes, output) = timed(run)
    return seconds, megabytes, output


def make_csv(path: Path, with_ids: bool) -> None:
    random, start = np.random.default_rng(0), 0
    with path.open("wb") as file:
        while file.tell() < 1e9:
            columns = {f"x{column}": random.normal(0, 100, 100_000).round(4) for column in range(16)}
            if with_ids:
                columns = {"id": [f"C{row:09}" for row in range(start, start + 100_000)], **columns}
            options = pyarrow.csv.WriteOptions(include_header=start == 0, quoting_style="none")
            pyarrow.csv.write_csv(pa.table(columns), file, options)
            start += 100_000


def prepare(folder: Path, parts: list[str]) -> None:
    for name in ("numbers.csv", "with_ids.csv") if "csv" in parts else ():
        if not (folder / name).exists():
            make_csv(folder / name, name == "with_ids.csv")
    if "hdf5" in parts and not (folder / "rows.h5").exists():
        process(*HPCCLUST, "generate", folder / "rows.h5", "-n", "8M", "-d", 32)
    if "report" in parts and not (folder / "result.h5").exists():
        process(*HPCCLUST, "generate", folder / "long.h5", "-n", "100M", "-d", 4)
        process(*HPCCLUST, "fit", folder / "long.h5", "-k", 8, "--max-iter", 5, "-o", folder / "result.h5")
        (folder / "long.h5").unlink()


def bench_csv(folder: Path) -> None:
    print_header(
        [
            "1 GB of CSV",
            "convert (s)",
            "peak (MB)",
            "pandas, whole process (s)",
            "read_csv alone (s)",
            "peak (MB)",
        ]
    )
    for name in ("numbers.csv", "with_ids.csv"):
        seconds, peak, _ = process(*HPCCLUST, "convert", folder / name, folder / "converted.h5")
        their_seconds, their_peak, theirs = process(sys.executable, "-c", READ_CSV, folder / name)
        (folder / "converted.h5").unlink()
        print_row([name, seconds, round(peak), their_seconds, float(theirs), round(their_peak)])


def bench_report(folder: Path) -> None:
    seconds, peak, _ = process(*HPCCLUST, "report", folder / "result.h5", "-o", folder / "report.html")
    print(f"report on 100M rows: {seconds:.1f} s, {peak:.0f} MB")


def bench_hdf5(folder: Path) -> None:
    def plain() -> None:
        with h5py.File(folder / "rows.h5") as file:
            file["points"][...]

    print_header(["threads", "hc.load of 1 GB (s)", "h5py (s)", "ratio"])
    for threads in (1, None):
        hc.set_threads(threads)
        pairs = [(timed(lambda: hc.load(folder / "rows.h5").shape)[0], timed(plain)[0]) for _ in range(5)]
        ours, theirs = map(min, zip(*pairs, strict=True))
        print_row([hc.thread_count(), ours, theirs, ours / theirs])


def main() -> None:
    # HDF5 comes last: a child's peak memory starts from that of this process.
    benchmarks = {"csv": bench_csv, "report": bench_report, "hdf5": bench_hdf5}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, metavar="DIR")
    parser.add_argument("--parts", nargs="+", choices=benchmarks, default=list(benchmarks))
    parser.add_argument("--prepare", action="store_true", help="only make the files")
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)
    prepare(arguments.data, arguments.parts)
    for name, benchmark in benchmarks.items():
        if name in arguments.parts and not arguments.prepare:
            benchmark(arguments.data)
    print(describe_machine())


if __name__ == "__main__":
    main()
