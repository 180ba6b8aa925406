"""Foraging: items are ants, and the centres of clusters are sources of food."""

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.exact import squared_distance
from hpcclust.kernels.jit import kernel

FREE = -1


@kernel
def follow_trails(
    points: Array, order: Array, sources: Array, n_sources: int, trails: Array, rule: tuple, choices: Array
) -> int:
    """Each ant renews its trails and joins the source that draws it most, if that draws it enough.

    An ant with no source within the radius becomes one. Returns the new number of sources.
    """
    radius, kept, least_share = rule
    for ant in order:
        choice, strongest, total, smells_food = FREE, 0.0, 0.0, False
        for source in range(n_sources):
            distance = np.sqrt(squared_distance(points, ant, sources, source))
            smells_food |= distance <= radius
            trails[source, ant] = kept * trails[source, ant] + (distance <= radius)
            pull = trails[source, ant] / max(distance, 1e-9 * radius)
            total += pull
            if pull > strongest:
                choice, strongest = source, pull
        if not smells_food:
            for column in range(points.shape[1]):
                sources[n_sources, column] = points[ant, column]
            choices[ant], trails[n_sources, ant] = n_sources, 1.0
            n_sources += 1
        else:
            choices[ant] = choice if strongest >= least_share * total else FREE
    return n_sources


@kernel
def thin_sources(sources: Array, radius: float, is_kept: Array) -> None:
    """Keep each source, in order, that is not within `radius` of one kept before it."""
    for source in range(len(sources)):
        is_kept[source] = True
        for other in range(source):
            if is_kept[other] and squared_distance(sources, source, sources, other) <= radius**2:
                is_kept[source] = False
                break
