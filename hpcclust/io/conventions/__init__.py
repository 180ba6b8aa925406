"""How programs lay a table out in HDF5, one file for each."""
