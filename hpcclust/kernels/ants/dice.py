"""Random draws in sequence. `dice` is an int64 array of a stream's key and the next position in it."""

from hpcclust.arrays import Array
from hpcclust.kernels.draws import uniform
from hpcclust.kernels.jit import inlined


@inlined
def chance(dice: Array) -> float:
    dice[1] += 1
    return uniform(dice[0], dice[1])


@inlined
def one_of(dice: Array, count: int) -> int:
    return int(chance(dice) * count)
