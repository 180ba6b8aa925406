"""The state that the steps of the wide kernel share, and the float32 distance that they all use."""

from typing import NamedTuple

import numpy as np

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined
from hpcclust.kernels.quantize import Codes
from hpcclust.kernels.screen import ABSENT, ROUNDOFF, TRUSTED
from hpcclust.kernels.simd import Vec, fma, lane_sum, load, maximum, minimum, splat, sqrt, where
from hpcclust.kernels.tiles import HEIGHT, LANES

# Consecutive rows that go through each step together. The steps are loops without dependences between
# rows, which lets the CPU overlap them; row by row, it would mostly wait for square roots and branches.
SLOTS = 16 * HEIGHT
SCORE_SLOTS = SLOTS + 1  # an odd stride keeps one row's scores out of a single cache set
INFINITY = np.float32(np.inf)


class WideCenters(NamedTuple):
    origin: Array  # in the rows' type, padded with zeros to whole vectors
    scale: Array  # one element, in the rows' type
    origin_moved: Array  # one element: whether the last move of the centres moved it too
    seat_of: Array  # per centre: its place in the panels. All else here, and in a Batch, goes by seat
    center_in: Array  # per seat
    points: Array  # the centres in screening units, padded likewise
    blur: Array
    drift: Array
    group_drift: Array
    group_shift: int  # a group has 1 << group_shift centres


# Where the lines of Batch.numbers start. Each has one float a slot.
LOWER = 0 * SLOTS  # bounds on the distance to the own centre
UPPER = 1 * SLOTS
RIVAL_LOWER = 2 * SLOTS  # likewise for the current rival
RIVAL_UPPER = 3 * SLOTS
MEASURED = 4 * SLOTS  # the squared distance that the next pair of bounds is made from
LOWEST = 5 * SLOTS  # the least lower bound of any group
NORM = 6 * SLOTS  # a lower bound on the row's squared length
PRODUCT = 7 * SLOTS  # a score is (product of codes x PRODUCT + DOUBT) x the centre's step + its norm
DOUBT = 8 * SLOTS
N_NUMBERS = 9 * SLOTS

# The lines that a batch keeps between passes, counted on from those of the groups' lower bounds.
# The last three are the row's squared length, the step of its codes, and the squared length of their error.
# A kept step is negative if it is one of int16, and 0 if the row has yet to be gauged.
KEPT_UPPER, KEPT_NORM, KEPT_STEP, KEPT_ERROR, N_KEPT = range(5)


class Batch(NamedTuple):
    values: Array  # [slot, column]: the rows in screening units
    codes: Codes
    numbers: Array
    labels: Array
    rivals: Array
    listed: Array  # the slots that the current step works on
    queue: Array  # the slots that meet the current group
    scores: Array  # [panel, slot, lane]: lower bounds on squared distances, less the row's NORM
    least: Array  # [group, slot]: the least score, or infinity if the group was not met
    tally: Array  # the meetings and the rows so far, and the meetings of the last batch


@inlined
def measure(batch: Batch, slot: int, packed: WideCenters, center: int) -> None:
    """Note the squared distance from a slot to a centre, for `bracket`."""
    width = packed.points.shape[1]
    squares = others = splat(np.float32(0), LANES)
    for column in range(0, width, LANES):
        gap = load(batch.values, slot * width + column, LANES) - load(
            packed.points, center * width + column, LANES
        )
        squares, others = others, fma(gap, gap, squares)  # taking turns, neither waits for its last sum
    batch.numbers[np.uint64(MEASURED + slot)] = lane_sum(squares + others)


@inlined
def bracket(squared: Vec, blur: Vec, packed: WideCenters) -> tuple[Vec, Vec]:
    """Lower and upper bounds on true distances, from measured ones and their centres' blur."""
    distance = sqrt(squared)
    error = fma(distance, np.float32((packed.points.shape[1] // LANES + 16) * ROUNDOFF), blur)
    trusted = squared < TRUSTED
    return where(trusted, maximum(distance - error, 0), 0), where(
        trusted, minimum(distance + error, ABSENT), ABSENT
    )
