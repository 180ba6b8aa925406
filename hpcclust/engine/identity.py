"""What a stored fit was a fit of, and whether another fit may go on from it."""

import numbers
from collections.abc import Mapping
from typing import Any

import joblib
import numpy as np

from hpcclust.data.dataset import Dataset
from hpcclust.version import __version__

BUDGETS = ("max_iter", "max_evals", "time_limit")

Identity = dict[str, Any]


def identify(data: Dataset, settings: Mapping[str, Any]) -> Identity:
    """Collective. Plain values, named as a message should name them."""
    return {
        "the number of rows": data.n_rows,
        "the number of columns": data.n_columns,
        "the data's type": data.dtype.name,
        "the use of weights": data.is_weighted,
        "the checksum of the data": data.digest,
        "the version of hpcclust": __version__,
        **{name: plain(value) for name, value in settings.items()},
    }


def plain(value: Any) -> Any:
    """A setting in storable form. Anything large becomes its hash."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, str | numbers.Real | None):
        return value
    if isinstance(value, list | tuple | range) and len(value) <= 100:
        return [plain(item) for item in value]
    return f"<{type(value).__name__} {joblib.hash(value)[:12]}>"


def has_larger_budget(stored: Identity, wanted: Identity) -> bool:
    return any(_has_grown(name, stored, wanted) for name in BUDGETS)


def differences(stored: Identity, wanted: Identity) -> list[str]:
    """What stands in the way of resuming. A larger budget does not."""
    if stored.get("method") != wanted.get("method"):
        names = ["method"]
    else:
        names = [name for name in stored | wanted if stored.get(name) != wanted.get(name)]
    return [
        f"{name} was {stored.get(name)} and is now {wanted.get(name)}"
        + (" (a budget may only become a larger number)" if name in BUDGETS else "")
        for name in names
        if not _has_grown(name, stored, wanted)
    ]


def _has_grown(name: str, stored: Identity, wanted: Identity) -> bool:
    """None is not taken for no limit, since a search without any budget stops by another rule."""
    before, now = stored.get(name), wanted.get(name)
    return (
        name in BUDGETS and isinstance(before, int | float) and isinstance(now, int | float) and now > before
    )
