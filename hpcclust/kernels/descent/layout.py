"""The arrays of a descent.

Distances that only pick candidates are *coarse*: taken from a central origin, in float32 if that is fine
enough. Means, gains and values are float64. Rows and clusters are passed around as uint32: any other type
would compile each helper again.
"""

from typing import NamedTuple

from hpcclust.arrays import Array

STRIPE = 16  # rows or centres whose coarse values lie side by side
PASSES, EFFORT = range(2)  # places in `Scratch.spent`


class Points(NamedTuple):
    """The search set."""

    rows: Array
    weights: Array
    origin: Array
    coarse: Array  # [row, column]
    stripes: Array  # [stripe, column, row]; the padding is infinitely far away
    reach: float  # the share of a centre's drift that is taken to count against a row's margin


class Partition(NamedTuple):
    """Views of the one buffer `words`, so that a single copy saves or restores them all."""

    words: Array
    # For each row, as of its last scan:
    labels: Array
    rivals: Array  # the cluster that it would join next
    near: Array  # coarse squared distances to these two
    far: Array
    due: Array  # it is scanned again when their clocks add up to more than this
    # For each cluster:
    means: Array
    masses: Array
    sizes: Array
    costs: Array
    table: Array  # coarse centres as [stripe, column, centre]; the padding is infinitely far away
    lightness: Array  # 1 / mass
    clocks: Array  # how far the centre has drifted, times the reach
    clocked: Array  # where it was when its clock last advanced
    unannounced: Array  # how far it has drifted since all rows were compared with it


class Scratch(NamedTuple):
    queue: Array  # rows to scan
    distances: Array  # from one row to all centres
    numbers: Array  # 0, 1, 2, ... in the coarse type
    marked: Array  # a flag for each cluster
    spent: Array  # passes, and work in rough CPU cycles
