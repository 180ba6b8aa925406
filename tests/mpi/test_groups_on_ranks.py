import math

import numpy as np
import pytest

import hpcclust as hc
from hpcclust.engine.groups import grouped_sums

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("group_rows", [100, 7000, 50_000])
def test_grouped_sums_ignore_the_split(comm, group_rows):
    random = np.random.default_rng(0)
    rows, weights = random.lognormal(0, 5, (20_011, 8)), random.random(20_011)
    mine = slice(*np.array([0, 13, 13, 9001][: comm.size] + [len(rows)])[comm.rank :][:2])
    hc.set_threads(2)
    data = hc.Dataset.from_local(rows[mine]).with_weights(weights[mine])
    alone = hc.Dataset.private(rows, weights)
    sums, reference = (
        grouped_sums(each, lambda group: (group.rows * group.weights[:, None]).sum(axis=0), group_rows)
        for each in (data, alone)
    )
    np.testing.assert_array_equal(sums, reference)
    terms = rows * weights[:, None]
    parts = [terms[first : first + group_rows].sum(axis=0) for first in range(0, len(rows), group_rows)]
    np.testing.assert_allclose(sums, [math.fsum(column) for column in zip(*parts, strict=True)], rtol=3e-16)
