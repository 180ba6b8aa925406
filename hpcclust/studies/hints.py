"""Columns that probably should not be clustered as they are, judged from a model's sample."""

import re

import numpy as np

from hpcclust.data.sample import Sample
from hpcclust.data.schema import Schema

LEAST_ROWS = 8
ID_NAME = re.compile(r"(.*[\W_])?(id|index|row|no|nr|key)|unnamed: 0", re.IGNORECASE)


def column_hints(schema: Schema, sample: Sample) -> list[str]:
    numeric = np.delete(np.arange(len(schema.names)), schema.categorical)
    if len(sample.rows) < LEAST_ROWS or len(schema.names) < 2 or not len(numeric):
        return []
    rows, hints = sample.rows[:, numeric].astype(np.float64), []
    values = schema.in_units(sample.rows)[:, numeric]
    whole = np.flatnonzero((np.abs(values - np.rint(values)) < 1e-3).all(axis=0))
    for place in whole[:100]:
        name, steps = schema.names[numeric[place]], np.diff(np.rint(values[:, place]))
        is_unique = len(np.unique(np.rint(values[:, place]))) == len(values)
        counts_up = (steps > 0).all() and np.corrcoef(values[:, place], sample.numbers)[0, 1] > 0.999
        if counts_up or (is_unique and ID_NAME.fullmatch(name)):
            hints.append(f"column {name!r} looks like a row number or an id; name it in --id or --drop")
    mean = np.average(rows, axis=0, weights=sample.stands_for)
    variances = np.average((rows - mean) ** 2, axis=0, weights=sample.stands_for)
    if len(numeric) > 1 and variances.any():
        share = variances.max() / variances.sum()
        if share >= (0.95 if len(numeric) == 2 else 0.8):
            cure = "" if schema.scale == "standard" else "; --scale standard gives all columns the same say"
            name = schema.names[numeric[variances.argmax()]]
            hints.append(f"column {name!r} dominates the distances, with {share:.1%} of the variance{cure}")
    return hints
