"""The short cut for converting large, regular text: blocks of lines that threads split on their own.

Whatever it does not expect raises Irregular, and the general reader starts over and decides.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hpcclust.arrays import Array
from hpcclust.io.text import AVERAGE, TOTAL
from hpcclust.io.text_layout import Text, TextLayout
from hpcclust.kernels.delimited import TEXT, split_lines
from hpcclust.parallel.threads import PerThread

BLOCK_BYTES = 1 << 22


class Irregular(Exception):
    pass


def blocks(text: Text, layout: TextLayout) -> Iterator[Array]:
    """The bytes of the rows, in whole lines."""
    with text.raw() as raw:
        *above, rest = raw.read(BLOCK_BYTES).removeprefix(b"\xef\xbb\xbf").split(b"\n", layout.n_skipped)
        if len(above) < layout.n_skipped or any(b"\r" in line[:-1] for line in above):
            raise Irregular
        while True:
            block = np.empty(len(rest) + BLOCK_BYTES, np.uint8)
            block[: len(rest)] = np.frombuffer(rest, np.uint8)
            size = len(rest) + raw.readinto(block[len(rest) :])
            tail = block[max(0, size - BLOCK_BYTES // 8) : size].tobytes()
            if size == len(rest):
                break
            # The last line is held back even if it is whole, since it may be the last of the file.
            if (cut := tail.rstrip().rfind(b"\n")) < 0:
                raise Irregular
            rest = tail[cut + 1 :]
            yield block[: size - len(rest)]
    last_line = tail.rstrip().rpartition(b"\n")[2].decode(errors="replace")
    if TOTAL.search(last_line) or AVERAGE.search(last_line):
        raise Irregular
    block[size] = ord("\n")
    yield block[: size + 1]


class Splitter:
    """`places` gives each column its place among the numbers, or says what else it is."""

    def __init__(self, layout: TextLayout, places: Array) -> None:
        self._layout, self._places = layout, places
        # A cell takes at least a byte. Only the pages that are used take memory.
        room = 2 * BLOCK_BYTES + layout.width + 1
        self._numbers = PerThread(lambda: np.empty((room // layout.width + 1, places.max() + 1)))
        self._left = PerThread(
            lambda: (np.empty(room, np.uint8), np.empty(room + 1, np.int32), np.empty(room, np.int32))
        )

    def split(self, block: Array) -> tuple[Array, dict[int, pa.Array]]:
        """The numbers, valid until this thread's next call, and the columns of text."""
        layout, numbers, left = self._layout, self._numbers.get(), self._left.get()
        marks = ord(layout.separator), ord(layout.notation.decimal)
        n_rows, n_left = split_lines(block, *marks, self._places, numbers, left)
        if n_rows < 0:
            raise Irregular
        texts = pa.StringArray.from_buffers(n_left, pa.py_buffer(left[1]), pa.py_buffer(left[0]))
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            raise Irregular from None
        rows, columns = np.divmod(left[2][:n_left], layout.width)
        if (is_number := self._places[columns] >= 0).any():
            values = layout.notation.parse(texts if is_number.all() else texts.filter(is_number))
            numbers[rows[is_number], self._places[columns[is_number]]] = values
        wanted = np.flatnonzero(self._places == TEXT).tolist()
        return numbers[:n_rows], {column: texts.filter(columns == column) for column in wanted}
