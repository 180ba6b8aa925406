"""From paths to a Dataset. A reader is imported only for a file that needs it."""

import dataclasses
import stat
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import h5py

from hpcclust.data.columns import ColumnSource
from hpcclust.data.dataset import Dataset
from hpcclust.data.options import Options
from hpcclust.data.source import check_center_size
from hpcclust.data.table import JoinedTable, Table
from hpcclust.errors import InputError
from hpcclust.io.output import PathLike
from hpcclust.io.parts import expand_paths
from hpcclust.parallel.team import Team
from hpcclust.parallel.world import team_for

FORMATS = {
    **dict.fromkeys((".h5", ".hdf5", ".hdf", ".he5", ".h5ad", ".mat", ".nc", ".nc4"), "hdf5"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"), "workbook"),
    ".npy": "npy",
}
UNREADABLE = {
    b"MATLAB 5.0": "is an older MATLAB file, not HDF5: save it with -v7.3",
    b"CDF\x01": "is netCDF-3, not HDF5: run nccopy -k nc4 on it",
    b"CDF\x02": "is netCDF-3, not HDF5: run nccopy -k nc4 on it",
}
TEXT_OPTIONS = ("separator", "decimal", "header", "skip_rows", "skip_footer", "encoding")
FORMAT_OPTIONS = {
    "hdf5": ("dataset", "transpose"),
    "npy": ("transpose",),
    "parquet": (),
    "text": TEXT_OPTIONS,
    "workbook": ("dataset", "decimal", "header", "skip_rows", "skip_footer"),
}


def load(
    path: PathLike | Iterable[PathLike],
    dataset: str | None = None,
    comm: Any = None,
    *,
    like: Any = None,
    n_clusters: int = 1,
    **options: Any,
) -> Dataset:
    """Collective. Each rank gets its own rows of an HDF5, CSV, Parquet, xlsx or .npy file, or of several.

    `dataset` names an HDF5 dataset or a sheet, if the file has more than one. `comm` is an mpi4py
    communicator; by default the ranks are all those that mpirun or srun started. With `like`, a fitted
    model, the columns are matched, encoded and scaled as that model's were. `n_clusters` lets data that is
    too wide for so many centres be refused before it is read.

    The other keywords are `columns`, `drop`, `categorical`, `keep_text`, `id`, `truth`, `known`, `weights`,
    `scale` and `missing` for the columns, and `transpose`, `separator`, `decimal`, `header`, `skip_rows`,
    `skip_footer` and `encoding` for the file.
    """
    started, team = time.perf_counter(), team_for(comm)
    with team.together():
        given = Options(dataset, **options)
    table = open_tables(team.on_root(lambda: expand_paths(path)), given, team)
    team.require_same((table.n_rows, len(table.columns)), f"the shape of {table.title}")
    given = dataclasses.replace(given, **(table.defaults | given.given()))
    source = ColumnSource(table, given, team, like.input_schema() if like is not None else None)
    team.require_same(source.dtype.name, f"the type of {table.title}")
    check_center_size(n_clusters, source.n_rows, source.n_columns)
    data = source.learn(team).dataset(team)
    data.read_seconds = time.perf_counter() - started
    return data


def format_of(path: Path, options: Options) -> str:
    """By the file's ending. With any other ending it is HDF5 if it looks so, and otherwise text."""
    try:
        if not stat.S_ISREG(mode := path.stat().st_mode):
            raise InputError(
                f"cannot read {path}: it is a {'directory' if stat.S_ISDIR(mode) else 'pipe or device'}"
            )
        with path.open("rb") as file:
            start = file.read(16)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not start:
        raise InputError(f"{path} is empty")
    found = FORMATS.get(path.suffix.lower()) or ("hdf5" if h5py.is_hdf5(path) else "text")
    for signature, problem in UNREADABLE.items():
        if start.startswith(signature):
            raise InputError(f"{path} {problem}")
    if found == "text" and start.startswith(b"PK\x03\x04"):
        raise InputError(f"{path} is a zip archive: unpack it, or if it is a workbook, end its name in .xlsx")
    for name in options.given().keys() & {"dataset", "transpose", *TEXT_OPTIONS} - {*FORMAT_OPTIONS[found]}:
        raise InputError(f"--{name.replace('_', '-')} does not apply to {path}, which is read as {found}")
    return found


def open_table(path: Path, options: Options, ranks_on_node: int = 1) -> Table:
    table: Table
    match format_of(path, options):
        case "hdf5":
            from hpcclust.io.hdf5_table import open_hdf5_table

            table = open_hdf5_table(path, options)
        case "npy":
            from hpcclust.io.arrays import open_npy

            table = open_npy(path, options)
        case "parquet":
            from hpcclust.io.parquet import ParquetTable

            table = ParquetTable(path)
        case found:
            from hpcclust.io.text import TextReader

            table = TextReader(path, options, is_workbook=found == "workbook").whole(ranks_on_node)
    table.description |= {"files": [str(path.absolute())]}
    return table


def open_tables(paths: list[Path], options: Options, team: Team) -> Table:
    """Collective. Rank 0 splits text into cells for all; in other formats each rank finds its own rows."""

    def open_all(wanted: list[Path]) -> dict[Path, Table]:
        # Several text files share the limit on size.
        return {path: open_table(path, options, team.ranks_on_node * len(wanted)) for path in wanted}

    tables = team.on_root(
        lambda: open_all([path for path in paths if format_of(path, options) in ("text", "workbook")])
    )
    with team.together():
        tables |= open_all([path for path in paths if path not in tables])
        return tables[paths[0]] if len(paths) == 1 else JoinedTable([tables[path] for path in paths])
