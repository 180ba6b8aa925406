"""Reading past the page cache.

Rows that are too many for the cache are gone from it by the next pass, and filling it takes about as much
CPU time as a k-means pass does. Direct reads take a fraction of that.
"""

import contextlib
import mmap
import os
import threading
import weakref

import numpy as np

from hpcclust.arrays import Array

ALIGNMENT = 4096  # of the address, position and length of a direct read
LEAST_BYTES, MOST_BYTES = 1 << 18, 1 << 22

uncacheable_streams: weakref.WeakSet[object] = weakref.WeakSet()
_landing = threading.local()


def new_buffer(n_bytes: int) -> mmap.mmap:
    """Unlike an array's, this memory begins on a page and is sure to go back to the system."""
    buffer = mmap.mmap(-1, n_bytes, mmap.MAP_PRIVATE)
    with contextlib.suppress(AttributeError, OSError):  # huge pages, if any, give a disk longer requests
        buffer.madvise(mmap.MADV_HUGEPAGE)
    return buffer


def read_bytes(path: os.PathLike[str], position: int, out: Array) -> bool:
    """Fill `out`, an array of bytes, from `position` on. False if the file ends too soon."""
    if uncacheable_streams and out.size >= LEAST_BYTES and hasattr(os, "O_DIRECT"):
        with contextlib.suppress(OSError):  # a file system may refuse; a real fault shows again below
            return _read_directly(path, position, out)
    with open(path, "rb", buffering=0) as file:
        while out.size and (count := os.preadv(file.fileno(), [out.data], position)):
            out, position = out[count:], position + count
    return not out.size


def _read_directly(path: os.PathLike[str], position: int, out: Array) -> bool:
    if not hasattr(_landing, "bytes"):
        _landing.bytes = np.frombuffer(new_buffer(MOST_BYTES), np.uint8)
    with open(os.open(path, os.O_RDONLY | os.O_DIRECT), "rb", buffering=0) as file:
        while out.size:
            skip = position % ALIGNMENT
            pages = _landing.bytes[: -(-(skip + out.size) // ALIGNMENT) * ALIGNMENT]
            count = min(os.preadv(file.fileno(), [pages.data], position - skip) - skip, out.size)
            if count <= 0:
                return False
            out[:count] = pages[skip : skip + count]
            out, position = out[count:], position + count
    return True
