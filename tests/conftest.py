"""Tests marked `mpi` run on real ranks, started by test_on_ranks.py; a plain `pytest` runs everything."""

import os

import pytest
from hypothesis import HealthCheck, settings

import hpcclust as hc

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# With more ranks than cores, MPICH's waiting ranks should give way rather than spin.
os.environ.setdefault("MPIR_CVAR_ENABLE_HEAVY_YIELD", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    on_ranks = config.getoption("--with-mpi")
    items[:] = [item for item in items if bool(item.get_closest_marker("mpi")) == on_ranks]


@pytest.fixture(autouse=True)
def default_resources():
    yield
    hc.set_threads(None)
    hc.set_memory_limit(None)


@pytest.fixture
def comm():
    from mpi4py import MPI

    return MPI.COMM_WORLD
