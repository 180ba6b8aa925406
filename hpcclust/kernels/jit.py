"""The decorators that compile kernels. None allows fast-math, which would let bits differ."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

from hpcclust.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cached(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    dispatcher._cache = KernelCache(function)
    return dispatcher


def kernel(function: Function) -> Function:
    """A cached entry point. It counts no references, so it cannot allocate or return arrays."""
    return _cached(function, _nrt=False)


def allocating_kernel(function: Function) -> Function:
    """A cached entry point that may create arrays, at the price of reference counting."""
    return _cached(function, _nrt=True)


def inlined(function: Function) -> Function:
    """A piece of a kernel, merged into its callers. It cannot be called from Python."""
    return numba.njit(**_OPTIONS, _nrt=False, forceinline=True, no_cpython_wrapper=True)(function)
