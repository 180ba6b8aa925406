"""Writes that the system refuses part of the way through."""

import os

import numpy as np
import pytest
from support import blobs, files_limited_to

import hpcclust as hc

WRITERS = {
    "result.h5": lambda model, path: model.save(path),
    "labels.csv": lambda model, path: model.save(path),
    "converted.h5": lambda model, path: hc.convert("rows.npy", path),
    "generated.h5": lambda model, path: hc.generate(path, 5000, 2, 3),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_former_file_stays_whole(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", rows := blobs(5000, 2, 3))
    model = hc.KMeans(3, random_state=0).fit(rows)
    WRITERS[name](model, name)
    before = (tmp_path / name).read_bytes()
    for share in (0, 0.02, 0.1, 0.5, 0.9):
        with pytest.raises(hc.OutputError, match="too large"), files_limited_to(int(share * len(before))):
            WRITERS[name](model, name)
        assert (tmp_path / name).read_bytes() == before
        assert set(os.listdir()) == {"rows.npy", name}
