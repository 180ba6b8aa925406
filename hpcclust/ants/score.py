"""The internal score by which colonies are ranked."""

import numpy as np

from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.arrays import Array

TAIL_FREEDOM = 8  # Student's t, so that a far outlier costs about the same in any clustering
PRIOR_ITEMS = 2  # how far a cluster's variance is drawn to that of all clusters


def description_length(habitat: Habitat, members: Array, labels: Array) -> float:
    """Nats per item, up to a constant, to name its cluster and then its place there. Lower is better.

    Each cluster is a round cloud fitted to its `members`; `labels` also place the loose items. Unlike
    the silhouette this is defined for one cluster, and does not favour merging two near groups because
    a third is far off. Halving a Gaussian saves 0.51 nats on places and costs 0.69 on names.
    """
    width = np.count_nonzero(habitat.steps)
    if not width:
        return 0.0
    means, masses = habitat.means(members)
    squares = ((habitat.points - means[labels]) ** 2).sum(axis=1)
    scatters = np.bincount(labels, habitat.weights * squares * (members != LOOSE), len(means))
    variances = (scatters + PRIOR_ITEMS * scatters.sum() / masses.sum()) / (masses + PRIOR_ITEMS)
    variances = ((variances + (habitat.steps**2).sum() / 12) / width)[labels]

    names = -np.log(np.bincount(labels, habitat.weights)[labels] / habitat.size)
    places = width * np.log(variances) + (width + TAIL_FREEDOM) * np.log1p(squares / variances / TAIL_FREEDOM)
    parameters = len(means) * (width + 2) * np.log(habitat.size) / 2
    return float(((habitat.weights * (names + places / 2)).sum() + parameters) / habitat.size)
