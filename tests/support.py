"""Data, plain references and child processes for all tests."""

import contextlib
import os
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

TESTS = Path(__file__).parent
# Works without an activated venv.
SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
OPEN_MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def blobs(n_rows, n_columns, n_clusters, spread=3.0, dtype=np.float64, seed=0):
    random = np.random.default_rng(seed)
    centers = random.normal(0, spread, (n_clusters, n_columns))
    rows = centers[random.integers(n_clusters, size=n_rows)] + random.normal(size=(n_rows, n_columns))
    return rows.astype(dtype)


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return path


@contextlib.contextmanager
def files_limited_to(n_bytes):
    """The system refuses to write further, as it does on a full disk."""
    former = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (n_bytes, former[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, former)


def squared_distances(rows, centers):
    rows = np.asarray(rows, np.float64)
    return np.stack(
        [((rows - center) ** 2).sum(axis=1) for center in np.asarray(centers, np.float64)], axis=1
    )


def plain_lloyd(rows, centers, n_iter, weights=None):
    """The centres after Lloyd's iterations, or None if a cluster fell empty."""
    weights = np.ones(len(rows)) if weights is None else weights
    for _ in range(n_iter):
        labels = squared_distances(rows, centers).argmin(axis=1)
        members = [labels == cluster for cluster in range(len(centers))]
        if not all(weights[member].any() for member in members):
            return None
        centers = np.array([np.average(rows[member], axis=0, weights=weights[member]) for member in members])
    return centers


def assert_nearest(rows, centers, labels):
    """Up to the last bits of float64, where the order of summation decides."""
    distances = squared_distances(rows, centers)
    assert (distances[np.arange(len(rows)), labels] <= distances.min(axis=1) * (1 + 1e-14)).all()


def assert_same_bits(model, reference, data):
    """A fit of a Dataset against a fit of the whole array."""
    assert model.cluster_centers_.tobytes() == reference.cluster_centers_.tobytes()
    assert (model.inertia_, model.n_iter_) == (reference.inertia_, reference.n_iter_)
    np.testing.assert_array_equal(model.labels_, reference.labels_[data.start : data.stop])


def start_python(*arguments, ranks=None, env=None, **options):
    launcher = []
    if ranks:
        mpiexec = shutil.which("mpiexec", path=SEARCH_PATH)
        launcher = [mpiexec or pytest.fail("no mpiexec: install the 'mpich' extra"), "-n", str(ranks)]
    return subprocess.Popen(
        [*launcher, sys.executable, *map(str, arguments)],
        env={**os.environ, **OPEN_MPI_SETTINGS, "PATH": SEARCH_PATH, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def run_python(*arguments, timeout=300, **options):
    """Run Python, on `ranks` ranks if given. A hang fails the test."""
    with start_python(*arguments, **options) as process:
        try:
            out, err = process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            import psutil

            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                member.kill()
            pytest.fail(f"still running after {timeout} s: {arguments}\n{process.communicate()}")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run_cli(*arguments, **options):
    return run_python("-m", "hpcclust", *arguments, **options)
