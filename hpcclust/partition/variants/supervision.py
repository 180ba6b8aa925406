"""What the user already knows: the labels of some rows, and pairs that belong together or apart."""

from typing import Any

import numpy as np

from hpcclust.arrays import Array
from hpcclust.data.block import Block
from hpcclust.data.dataset import Dataset
from hpcclust.engine.labelled import stored_labels
from hpcclust.errors import InputError
from hpcclust.parallel.streams import row_uniforms
from hpcclust.parallel.sums import ExactSums
from hpcclust.partition.variants.geometry import Geometry
from hpcclust.partition.variants.links import Links


class Supervision:
    """`known` labels this rank's rows, or is -1. It seeds the centres, and if `pinned` its rows stay put."""

    def __init__(
        self, start: int = 0, known: Array | None = None, pinned: bool = False, links: Links | None = None
    ) -> None:
        self._start, self._known, self._links = start, known, links
        self._pins = known if pinned else None

    def class_centers(self, geometry: Geometry) -> tuple[Array, Array]:
        """Collective. The centre of each known class, and which clusters have none."""
        data, n_clusters = geometry.data, geometry.n_clusters
        if self._known is None:
            return np.zeros((n_clusters, data.n_columns)), np.ones(n_clusters, bool)
        return geometry.best_centers(stored_labels(data, self._known))

    def assign_linked(self, geometry: Geometry, former: Array) -> Array:
        """Labels for the rows in pairs that cost no more than the `former` ones, if there are any."""
        return former if self._links is None else self._links.assign(geometry, former)

    def forced(self, block: Block, linked: Array) -> Array | None:
        """The label that each row must have, or -1; None if no row is bound."""
        first = block.start - self._start
        pins = None if self._pins is None else self._pins[first : first + len(block)]
        if self._links is None:
            return pins
        forced = np.full(len(block), -1, np.int32) if pins is None else pins.copy()
        mine = slice(*self._links.indices.searchsorted((block.start, block.stop)))
        forced[self._links.indices[mine] - block.start] = linked[mine]
        return forced


def check_known(known: Any, data: Dataset, n_clusters: int) -> Array:
    """This rank's partial labels as int32. NaN, like -1, means unknown."""
    if known is None and data.n_local:
        raise InputError("supervision needs partial labels: fit(X, y) with -1 for unknown, or --known COLUMN")
    values = np.asarray(() if known is None else known)
    if values.shape != (data.n_local,):
        raise InputError(f"y has shape {values.shape}, but this process has {data.n_local} rows")
    if values.dtype.kind not in "iufb":
        raise InputError(
            f"known labels must be cluster numbers, or -1 for unknown, not of type {values.dtype}"
        )
    values = np.nan_to_num(values, nan=-1)
    if (wrong := (values < -1) | (values >= n_clusters) | (values % 1 != 0)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"row {data.start + row} has the known label {values[row]:g}, but with {n_clusters} clusters "
            f"labels go from 0 to {n_clusters - 1}, or are -1 for unknown"
        )
    return values.astype(np.int32)


def known_checksum(known: Array, data: Dataset) -> float:
    """Collective. Tells a resumed run whether its partial labels are the same."""
    total = ExactSums()
    data.map(lambda block: total.add(row_uniforms(0, block.start, len(block)) * known[data.span(block)]))
    return float(total.over(data.team)[0])
