"""The examples of docs/architecture.md."""

import re
from dataclasses import dataclass

import numpy as np
import pytest
from support import TESTS, blobs

import hpcclust as hc
from hpcclust.engine.driver import Step
from hpcclust.engine.means import NearestMeans
from hpcclust.partition.centroids import CentroidClusterer
from hpcclust.swarm.estimator import IslandSearch
from hpcclust.swarm.hybrid.population import Population

ROWS = blobs(600, 2, 12)


@pytest.fixture
def examples():
    given = (dataclass, Step, NearestMeans, CentroidClusterer, IslandSearch, Population)
    names = {"np": np, "__name__": __name__, **{kind.__name__: kind for kind in given}}
    for code in re.findall(r"```python\n(.*?)```", (TESTS.parent / "docs/architecture.md").read_text(), re.S):
        exec(code, names)
    return names


def test_a_new_method(examples):
    np.testing.assert_allclose(examples["OneMean"]().fit(ROWS).cluster_centers_, [ROWS.mean(axis=0)])


def test_a_new_search(examples):
    model = examples["RandomSwap"](12, n_tries=30, max_iter=5, random_state=0).fit(ROWS)
    assert model.inertia_ <= hc.KMeans(12, random_state=0).fit(ROWS).inertia_
    with pytest.raises(hc.InputError, match="no variant='published'"):
        model.set_params(variant="published").fit(ROWS)
