"""The internal score by which colonies are ranked."""

import numpy as np

from hpcclust.ants.habitat import LOOSE, Habitat
from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.engine.nearest import row_costs

TAIL_FREEDOM = 8  # Student's t, so that a far outlier costs about the same in any clustering
PRIOR_ITEMS = 2  # how far a cluster's variance is drawn to that of all clusters
MOST_SHAPED_COLUMNS = 32  # with more, clouds are round: their shape would be costly and poorly known


def description_length(habitat: Habitat, members: Array, labels: Array) -> float:
    """Nats per item, up to a constant, to name its cluster and then its place there. Lower is better.

    Clusters are clouds of one shape and their own sizes, fitted to their `members`; `labels` also place
    the loose items. Unlike the silhouette this is defined for one cluster, and does not favour merging two
    near groups because a third is far off. Halving a Gaussian saves 0.51 nats on places and costs 0.69
    on names.
    """
    varies = habitat.steps > 0
    width = int(varies.sum())
    if not width:
        return 0.0
    means, masses = habitat.means(members)
    member_weights = habitat.weights * (members != LOOSE)
    # Values that come in steps are blurred by one, or a cluster of equal rows would cost nothing.
    blurs = habitat.steps[varies] ** 2 / 12
    if width > MOST_SHAPED_COLUMNS:
        squares, blur, log_volume = row_costs(Block(0, habitat.points), means, labels), blurs.sum(), 0.0
    else:
        offsets = habitat.points[:, varies] - means[:, varies][labels]
        squares, blur, log_volume = _in_shared_shape(offsets, member_weights, blurs)
    scatters = np.bincount(labels, member_weights * squares, len(means))
    variances = (scatters + PRIOR_ITEMS * scatters.sum() / masses.sum()) / (masses + PRIOR_ITEMS)
    variances = ((variances + blur) / width)[labels]

    names = -np.log(np.bincount(labels, habitat.weights)[labels] / habitat.size)
    places = width * np.log(variances) + (width + TAIL_FREEDOM) * np.log1p(squares / variances / TAIL_FREEDOM)
    parameters = len(means) * (width + 2) * np.log(habitat.size) / 2
    return float(((habitat.weights * (names + places / 2)).sum() + parameters) / habitat.size + log_volume)


def _in_shared_shape(offsets: Array, weights: Array, blurs: Array) -> tuple[Array, float, float]:
    """Squared lengths and total blur in axes that make the pooled offsets round, and the axes' log volume."""
    count, width = offsets.shape
    # einsum, because a threaded BLAS could change the bits.
    shape = np.einsum("ri,rj->ij", offsets * weights[:, None], offsets) / weights.sum() + np.diag(blurs)
    shape += np.eye(width) * shape.trace() / count
    axes = np.linalg.cholesky(shape)
    inverse = np.linalg.inv(axes)
    squares = (np.einsum("ij,rj->ri", inverse, offsets) ** 2).sum(axis=1)
    return squares, (inverse**2 * blurs).sum(), np.log(axes.diagonal()).sum()
