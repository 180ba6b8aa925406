import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import hpcclust as hc
from hpcclust.studies.agreement import agreement


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-1, 3)), min_size=1, max_size=40))
def test_scores_match_scikit_learn_and_the_best_of_all_matchings(pairs):
    truth, labels = np.array(pairs).T
    scores = agreement(truth, labels)
    assert scores.ari == pytest.approx(adjusted_rand_score(truth, labels), abs=1e-12)
    assert scores.nmi == pytest.approx(normalized_mutual_info_score(truth, labels), abs=1e-12)
    best = max((np.array(order)[truth] == labels).mean() for order in itertools.permutations(range(4)))
    assert scores.accuracy == pytest.approx(best)


@pytest.mark.parametrize("missing", [None, np.nan, "", pd.NA])
def test_accuracy_per_class_leaves_out_rows_without_a_class(missing):
    truth = np.array(["a", "a", "a", "a", "b", "b", "NA", missing], object)
    scores = agreement(truth, [1, 1, 1, 0, 0, 0, 0, 1])
    assert scores.class_accuracy == {"NA": 0.0, "a": 0.75, "b": 1.0}
    assert scores.accuracy == 5 / 7


@pytest.mark.parametrize(
    ("truth", "labels", "message"),
    [
        ([0, 1], [0], "2 true classes for 1 rows"),
        ([np.nan], [0], "no row has a true class"),
        ([0], [0.5], "whole numbers"),
        (np.arange(20_000), np.zeros(20_000, int), "row ids"),
    ],
)
def test_unusable_classes_are_refused(truth, labels, message):
    with pytest.raises(hc.InputError, match=message):
        agreement(truth, labels)
