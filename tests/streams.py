"""Streamed Datasets of small arrays."""

from unittest import mock

import hpcclust as hc
from hpcclust.parallel.team import Team


class ArraySource:
    """Records its reads, and fails at `bad_row` once that is set."""

    def __init__(self, rows, chunk_rows=1):
        self.rows, self.chunk_rows = rows, chunk_rows
        (self.n_rows, self.n_columns), self.dtype = rows.shape, rows.dtype
        self.description, self.reads, self.bad_row = {}, [], -1

    def read(self, start, out):
        self.reads.append(wanted := range(start, start + len(out)))
        if self.bad_row in wanted:
            raise hc.InputError(f"cannot read row {self.bad_row}")
        out[:] = self.rows[start : wanted.stop]


def streamed(rows, budget, chunk_rows=1, team=None):
    """With `budget` bytes for this rank's rows and state."""
    with mock.patch("hpcclust.data.dataset.spare_memory", lambda team: budget):
        data = hc.Dataset.from_source(ArraySource(rows, chunk_rows), team or Team())
    assert data.is_streamed
    return data
