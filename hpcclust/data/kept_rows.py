"""Where the rows that were kept lie in an input from which others were dropped."""

from collections.abc import Callable, Iterator

import numpy as np

from hpcclust.arrays import Array


class KeptRows:
    """The input is cut into pieces of `step` rows, of which `counts` were kept.

    `bits` marks those in the pieces that this rank has met, and `are_whole` finds out for others.
    """

    def __init__(
        self,
        n_input_rows: int,
        step: int,
        counts: Array,
        bits: dict[int, Array],
        are_whole: Callable[[int, int], Array],
    ) -> None:
        self._n_input_rows, self._step, self._bits, self._are_whole = n_input_rows, step, bits, are_whole
        self._before = np.concatenate([[0], counts.cumsum()])

    def _of_piece(self, piece: int) -> Array:
        first, last = piece * self._step, min((piece + 1) * self._step, self._n_input_rows)
        if piece not in self._bits:
            self._bits[piece] = np.packbits(self._are_whole(first, last))
        return first + np.flatnonzero(np.unpackbits(self._bits[piece], count=last - first))

    def spans(self, start: int, stop: int) -> Iterator[tuple[int, int, Array, slice]]:
        """For these kept rows: ranges of input rows, which of each range they are, and where they go."""
        before = self._before
        for piece in range(before.searchsorted(start, "right") - 1, before.searchsorted(stop)):
            low, high = max(start, before[piece]), min(stop, before[piece + 1])
            if low < high:
                rows = self._of_piece(piece)[low - before[piece] : high - before[piece]]
                yield int(rows[0]), int(rows[-1]) + 1, rows - rows[0], slice(low - start, high - start)

    def input_numbers(self, rows: Array) -> Array:
        numbers, owners = np.empty(len(rows), np.int64), self._before.searchsorted(rows, "right") - 1
        for piece in np.unique(owners).tolist():
            numbers[owners == piece] = self._of_piece(piece)[rows[owners == piece] - self._before[piece]]
        return numbers

    def spread(self, labels: Array, start: int) -> tuple[int, Array]:
        """The input row of the labels from `start` on, and those labels with -1 for dropped rows."""
        stop, n_kept = start + len(labels), self._before[-1]
        numbers = self.input_numbers(np.arange(start, min(stop + 1, n_kept)))
        first = int(numbers[0]) if start else 0
        last = int(numbers[-1]) if stop < n_kept else self._n_input_rows
        placed = np.full(last - first, -1, np.int32)
        placed[numbers[: len(labels)] - first] = labels
        return first, placed
