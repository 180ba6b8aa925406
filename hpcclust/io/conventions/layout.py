"""What is known of a table in HDF5 before its rows are read."""

from typing import Any, NamedTuple

import numpy as np

from hpcclust.data.table import as_text, as_texts
from hpcclust.io.arrays import Field


class Layout(NamedTuple):
    n_rows: int
    fields: list[Field]
    order: list[str] = []
    row_names: Field | None = None
    notes: list[str] = []


def attribute(node: Any, name: str) -> str:
    return as_text(node.attrs.get(name))


def renamed(field: Field, names: Any, **changes: Any) -> Field:
    if len(names) != len(field.columns):
        return field
    pairs = zip(field.columns, names, strict=True)
    return field._replace(columns=[column._replace(name=as_text(name), **changes) for column, name in pairs])


def as_categories(field: Field, levels: Any) -> Field:
    """A field of codes as the text that they stand for; -1 is a blank."""
    texts = np.append(as_texts(levels[...]), "")
    return field._replace(columns=[each._replace(kind="text") for each in field.columns], decode=texts.take)
