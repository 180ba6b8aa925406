"""Moving values between lanes and lists."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from hpcclust.arrays import Array
from hpcclust.kernels.jit import inlined
from hpcclust.kernels.simd import (
    INT32,
    Vec,
    Vector,
    address,
    lane_bits,
    load,
    operation,
    read_vector,
    shuffle,
    store,
)
from hpcclust.kernels.tiles import TRANSPOSE_ROUNDS

# Row b starts with the positions of the set bits of b.
SET_BITS = np.array([sorted(range(8), key=lambda i: not bits >> i & 1) for bits in range(256)], np.int32)


@operation
def bit_count(typer: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@inlined
def append_lanes(mask: Vec, first: int, listed: Array, count: int) -> int:
    """Append first + lane for each true one of 8 lanes, and return the new count. Writes 8 places."""
    bits = lane_bits(mask)
    store(listed, count, load(SET_BITS, bits * 8, 8) + first)
    return count + bit_count(bits)


@operation
def reinterpret(typer: Any, vector: Any, dtype: Any) -> Any:
    """The same bits as another type of the same size."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return Vector(dtype.dtype, vector.lanes)(vector, dtype), emit


@operation
def gather(typer: Any, values: Any, indices: Any, first: Any, lanes: Any) -> Any:
    """values[indices[first:first + lanes]]. Plain loads, which beat the gather instructions of most CPUs."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = context.get_value_type(signature.return_type)(None)
        chosen = address(context, builder, indices, args[1], args[2])
        for lane in range(lanes.literal_value):
            index = builder.load(builder.gep(chosen, [INT32(lane)]))
            value = builder.load(
                address(context, builder, values, args[0], builder.sext(index, ir.IntType(64)))
            )
            result = builder.insert_element(result, value, INT32(lane))
        return result

    return Vector(values.dtype, lanes.literal_value)(values, indices, types.intp, lanes), emit


@operation
def minima(typer: Any, array: Any, start: Any) -> Any:
    """The least of each of 8 runs of 16 floats from flat index `start`, in half the steps of 8 `lane_min`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def least(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered("<", left, right), left, right)

        vector, first = context.get_value_type(signature.return_type), address(context, builder, array, *args)
        halves = [read_vector(builder, builder.gep(first, [INT32(8 * half)]), vector) for half in range(16)]
        runs = [least(*halves[2 * run : 2 * run + 2]) for run in range(8)]
        for _, low, high in TRANSPOSE_ROUNDS:
            pairs = zip(runs[::2], runs[1::2], strict=True)
            runs = [least(shuffle(builder, *pair, low), shuffle(builder, *pair, high)) for pair in pairs]
        return runs[0]

    return Vector(array.dtype, 8)(array, types.intp), emit
