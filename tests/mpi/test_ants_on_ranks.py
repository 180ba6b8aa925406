import numpy as np
import pytest
from support import assert_same_bits, blobs

import hpcclust as hc

pytestmark = pytest.mark.mpi


@pytest.mark.parametrize("method", ["LumerFaieta", "AntClass", "AntTree", "AntClust", "AntForaging"])
def test_same_bits_as_one_process(method):
    rows = blobs(5003, 3, 5) * [1, 100, 0.01]
    settings = {"n_colonies": 5, "summary_size": 200, "random_state": 1}
    hc.set_threads(1)
    reference = getattr(hc, method)(**settings).fit(rows)
    hc.set_threads(2)
    data = hc.scatter(rows)
    model = getattr(hc, method)(**settings).fit(data)
    assert_same_bits(model, reference, data)
    assert model.history_["score"].tobytes() == reference.history_["score"].tobytes()
    np.testing.assert_array_equal(model.predict(data), model.labels_)


def test_more_ranks_than_rows_or_colonies():
    rows = np.array([[0.0], [1.0], [10.0]])
    data = hc.scatter(rows)
    model, reference = (hc.AntTree(n_colonies=1, random_state=0).fit(table) for table in (data, rows))
    assert_same_bits(model, reference, data)


def test_a_colony_that_fails_on_one_rank_fails_on_all(comm):
    class Failing(hc.AntTree):
        def _run_colony(self, *arguments):
            if comm.rank == comm.size - 1:
                raise MemoryError("no room for the tree")
            return super()._run_colony(*arguments)

    with pytest.raises(MemoryError, match="no room"):
        Failing(random_state=0).fit(hc.scatter(blobs(50, 2, 2)))
