"""Single datasets, also as MATLAB and netCDF-4 write them."""

from collections.abc import Callable
from typing import Any

import h5py
import numpy as np

from hpcclust.arrays import Array
from hpcclust.io.arrays import NUMERIC, fields_of
from hpcclust.io.conventions.layout import Layout, attribute

PACKING = "_FillValue missing_value scale_factor add_offset valid_range valid_min valid_max".split()


def plain_layout(dataset: h5py.Dataset, transpose: bool) -> Layout:
    """Any dataset. MATLAB's are turned as MATLAB shows them, and netCDF's unpacked."""
    n_rows, fields = fields_of(dataset, dataset.name, transpose != ("MATLAB_class" in dataset.attrs))
    if dataset.dtype.kind in "fiu" and (unpack := _unpacker(dataset)):
        fields = [fields[0]._replace(decode=unpack)]
    return Layout(n_rows, fields)


def _unpacker(dataset: h5py.Dataset) -> Callable[[Array], Array] | None:
    """The CF conventions: what marks a missing value is compared before scale and offset are applied."""
    given = {name: np.ravel(dataset.attrs[name]) for name in PACKING if name in dataset.attrs}
    given = {name: values for name, values in given.items() if values.dtype.kind in NUMERIC}
    is_netcdf = "_NCProperties" in dataset.file.attrs or "_Netcdf4Coordinates" in dataset.attrs
    if is_netcdf and dataset.dtype.itemsize > 1 and dataset.fillvalue:
        given.setdefault("_FillValue", np.ravel(dataset.fillvalue))  # netCDF's default for the type
    stored = meant = dataset.dtype
    if attribute(dataset, "_Unsigned") == "true":
        meant = np.dtype(stored.str.replace("i", "u"))
    if not given and stored == meant:
        return None

    def marks(name: str, default: Any = ()) -> Any:
        return given[name].astype(stored).view(meant) if name in given else default

    low, high = marks("valid_range", (marks("valid_min", -np.inf), marks("valid_max", np.inf)))
    blanks = [*marks("_FillValue"), *marks("missing_value")]
    scale, offset = float(given.get("scale_factor", [1])[0]), float(given.get("add_offset", [0])[0])

    def unpack(values: Array) -> Array:
        values = values.view(meant)
        is_missing = np.isin(values, blanks) | (values < low) | (values > high)
        return np.where(is_missing, np.nan, values.astype(np.float64) * scale + offset)

    return unpack
