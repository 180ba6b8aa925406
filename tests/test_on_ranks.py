"""Runs the tests marked `mpi` on 1 to 4 ranks."""

import pytest
from support import TESTS, run_python


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_mpi_suite(ranks):
    # -m mpi4py and -x turn a failure on one rank into the end of all.
    arguments = (
        "-m",
        "mpi4py",
        "-m",
        "pytest",
        "-x",
        "-q",
        "-p",
        "no:cacheprovider",
        "--with-mpi",
        TESTS / "mpi",
    )
    done = run_python(*arguments, ranks=ranks, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count(" passed") == ranks
    assert "skipped" not in done.stdout
