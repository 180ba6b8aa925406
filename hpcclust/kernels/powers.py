"""Exponentials and logarithms of float64 vectors, good to a few units in the last place.

They are plain arithmetic, so a value's result does not depend on its lane or on the C library.
"""

import math
from typing import Any

from llvmlite import ir

from hpcclust.kernels.jit import inlined
from hpcclust.kernels.simd import Vec, fma, maximum, operation, rounded, where

LEAST_EXPONENT = -1000.0
_MANTISSA_BITS, _BIAS = 52, 1023
# Adding 2^52 to a small whole number leaves that number in the low bits.
_SHIFTER, _SHIFTER_BITS = 2.0**_MANTISSA_BITS, (_BIAS + _MANTISSA_BITS) << _MANTISSA_BITS
_EXP2_SERIES = tuple(math.log(2) ** n / math.factorial(n) for n in range(12, -1, -1))
_ROUGH_EXP2_SERIES = _EXP2_SERIES[-8:]
_ATANH_SERIES = tuple(2 / math.log(2) / n for n in range(19, 0, -2))


def _filled(kind: Any, value: float) -> Any:
    return kind([value] * kind.count)


@operation
def _two_to(typer: Any, whole: Any) -> Any:
    """2^whole, for whole numbers that are exponents of normal floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, words = args[0].type, ir.VectorType(ir.IntType(64), whole.lanes)
        biased = builder.bitcast(builder.fadd(args[0], _filled(floats, _SHIFTER + _BIAS)), words)
        return builder.bitcast(builder.shl(biased, _filled(words, _MANTISSA_BITS)), floats)

    return whole(whole), emit


@operation
def _exponent_of(typer: Any, positive: Any) -> Any:
    """floor(log2(positive)), as floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, words = args[0].type, ir.VectorType(ir.IntType(64), positive.lanes)
        biased = builder.lshr(builder.bitcast(args[0], words), _filled(words, _MANTISSA_BITS))
        shifted = builder.bitcast(builder.or_(biased, _filled(words, _SHIFTER_BITS)), floats)
        return builder.fsub(shifted, _filled(floats, _SHIFTER + _BIAS))

    return positive(positive), emit


@inlined
def _polynomial(x: Vec, coefficients: tuple) -> Vec:
    total = x * coefficients[0] + coefficients[1]
    for place in range(2, len(coefficients)):
        total = fma(total, x, coefficients[place])
    return total


@inlined
def exp2(x: Vec) -> Vec:
    """2^x for x up to 1000. Below LEAST_EXPONENT it is 0."""
    whole = rounded(maximum(x, LEAST_EXPONENT))
    return where(x < LEAST_EXPONENT, 0.0, _polynomial(x - whole, _EXP2_SERIES) * _two_to(whole))


@inlined
def rough_exp2(x: Vec) -> Vec:
    """2^x to the precision of float32, for x from LEAST_EXPONENT to 1000."""
    whole = rounded(x)
    return _polynomial(x - whole, _ROUGH_EXP2_SERIES) * _two_to(whole)


@inlined
def log2(x: Vec) -> Vec:
    """For x up to 2^1000. Below 2^LEAST_EXPONENT it is minus infinity."""
    exponent = _exponent_of(x * math.sqrt(2.0))
    near_one = x * _two_to(exponent * -1.0)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    value = fma(_polynomial(ratio * ratio, _ATANH_SERIES), ratio, exponent)
    return where(x < 2.0**LEAST_EXPONENT, -math.inf, value)
