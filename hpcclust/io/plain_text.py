"""The short cut for converting large, regular text: blocks of lines that threads split on their own.

Whatever it does not expect raises Irregular, and the general reader starts over and decides.
"""

import codecs
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hpcclust.arrays import Array
from hpcclust.io.table_writer import Piece, Plan, spellings_among
from hpcclust.io.text import AVERAGE, TOTAL, TextTable
from hpcclust.kernels.delimited import EMPTY, IGNORED, TEXT, split_lines
from hpcclust.parallel.threads import PerThread

BLOCK_BYTES = 1 << 22


class Irregular(Exception):
    pass


class Parser:
    """For the text that `table` is the start of."""

    def __init__(self, table: TextTable, plan: Plan) -> None:
        self._text, self._layout, self._plan, width = table.text, table.layout, plan, table.layout.width
        if not plan.points or plan.options.skip_footer or width == 1:
            raise Irregular
        self._places = np.full(width, IGNORED)
        self._places[[at for at in plan.passed_over if table.columns[at].kind == "empty"]] = EMPTY
        self._places[plan.others], self._places[plan.points] = TEXT, range(len(plan.points))
        # A cell takes at least a byte. Only the pages that are used take memory.
        room = 2 * BLOCK_BYTES + width + 1
        self._numbers = PerThread(lambda: np.empty((room // width + 1, len(plan.points))))
        self._left = PerThread(
            lambda: (np.empty(room, np.uint8), np.empty(room + 1, np.int32), np.empty(room, np.int32))
        )

    def blocks(self) -> Iterator[Array]:
        """The bytes of the rows, in whole lines."""
        n_skipped = self._layout.n_skipped
        with self._text.reading(), self._text.utf8(self._layout.separator) as stream:
            *above, rest = stream.read(BLOCK_BYTES).removeprefix(codecs.BOM_UTF8).split(b"\n", n_skipped)
            if len(above) < n_skipped or any(b"\r" in line[:-1] for line in above):
                raise Irregular
            while True:
                block = np.empty(len(rest) + BLOCK_BYTES, np.uint8)
                block[: len(rest)] = np.frombuffer(rest, np.uint8)
                size = len(rest) + stream.readinto(block[len(rest) :])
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

    def parse(self, block: Array) -> Piece:
        """Its points are valid until this thread's next call."""
        layout, plan, numbers, left = self._layout, self._plan, self._numbers.get(), self._left.get()
        marks = ord(layout.separator), ord(layout.notation.decimal)
        n_rows, n_left = split_lines(block, *marks, self._places, numbers, left)
        if n_rows < 0:
            raise Irregular
        points, spellings = numbers[:n_rows], []
        texts = pa.StringArray.from_buffers(n_left, pa.py_buffer(left[1]), pa.py_buffer(left[0]))
        try:
            texts.validate(full=True)
        except pa.ArrowInvalid:
            raise Irregular from None
        rows, columns = np.divmod(left[2][:n_left], layout.width)
        if (is_number := self._places[columns] >= 0).any():
            cells = rows[is_number] * len(plan.points) + self._places[columns[is_number]]
            unparsed = texts if is_number.all() else texts.filter(is_number)
            points.reshape(-1)[cells] = values = layout.notation.parse(unparsed)
            if not np.isfinite(values).all() and not (plan.allows_gaps and np.isfinite(points).any(1).all()):
                raise Irregular  # a cell to name, or perhaps an empty row
            is_whole = values == np.floor(values)
            spellings.append(spellings_among(unparsed.filter(is_whole), cells[is_whole]))
        others = [
            (layout.notation.parse if at == plan.weights else pc.utf8_trim_whitespace)(
                texts.filter(columns == at)
            )
            for at in plan.others
        ]
        return Piece(points, others, spellings)
