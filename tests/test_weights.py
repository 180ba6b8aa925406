"""Weights at their limit, which the weights of a sample then exceed."""

import pytest
from stops import SETTINGS, build
from support import blobs

import hpcclust as hc

ROWS = blobs(40_000, 2, 3, spread=30)
HEAVY = 2.0**132  # just under the limit, and a power of two, so that scaling rounds nothing
MODELS = {name: build(name) for name in SETTINGS if name != "pam"}  # PAM takes no sample
MODELS["kmeans"] = hc.KMeans(3, random_state=0)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_largest_weights_allowed_survive_sampling(model):
    light, heavy = (model.fit(ROWS, sample_weight=weight).inertia_ for weight in (1.0, HEAVY))
    assert heavy == pytest.approx(HEAVY * light, rel=0.01)


def test_k_means_scales_with_weights_right_at_the_limit():
    rows = blobs(20_000, 2, 3, spread=30)
    heavy = hc.KMeans(3, random_state=0).fit(rows, sample_weight=1e40)
    assert heavy.inertia_ == pytest.approx(1e40 * hc.KMeans(3, random_state=0).fit(rows).inertia_)
