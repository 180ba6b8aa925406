"""Inputs that are awkward on purpose."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Case(NamedTuple):
    n_rows: int
    width: int
    k: int
    reshape: Callable[[np.ndarray], np.ndarray] = np.asarray

    def rows(self) -> np.ndarray:
        random = np.random.default_rng(7)
        rows = random.standard_normal((self.n_rows, self.width), np.float32)
        centers = random.normal(0, 3, (min(self.k + 3, 500), self.width)).astype(np.float32)
        rows += centers[random.integers(len(centers), size=self.n_rows)]
        return self.reshape(rows)


CASES = {
    "150 rows": Case(150, 4, 3),
    "10k rows": Case(10_000, 10, 12),
    "100k rows": Case(100_000, 10, 12),
    "1M rows": Case(1_000_000, 10, 12),
    "10M rows": Case(10_000_000, 10, 12),
    "1 column": Case(100_000, 1, 12),
    "2,000 columns": Case(5_000, 2_000, 12),
    "k=2": Case(100_000, 10, 2),
    "k=5,000": Case(50_000, 10, 5_000),
    "float64": Case(100_000, 10, 12, np.float64),
    "integers": Case(100_000, 10, 12, lambda rows: (rows * 3).astype(np.int16)),
    "Fortran order": Case(100_000, 10, 12, np.asfortranarray),
    "sorted": Case(100_000, 10, 12, lambda rows: rows[rows[:, 0].argsort()]),
    "duplicated": Case(100_000, 10, 12, lambda rows: np.resize(rows[:199], rows.shape)),
    "heavy tails": Case(100_000, 10, 12, np.exp),
}
TEN_TIMES = {"100k rows": "10k rows", "1M rows": "100k rows", "10M rows": "1M rows"}
