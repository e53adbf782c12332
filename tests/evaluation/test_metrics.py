import numpy as np
import pytest
import pytrec_eval
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.evaluation.metrics import matching_metrics, mean_interval, ranking_metrics

PRODUCT = st.integers(0, 150).map(str)


@given(
    st.lists(PRODUCT, unique=True, min_size=1, max_size=100),
    st.dictionaries(PRODUCT, st.integers(0, 4), min_size=1, max_size=60),
)
def test_metrics_equal_trec_evals(ranking, grades):
    names = ["recall_100", "map", "ndcg_cut_10", "recip_rank", "ndcg"]
    run = {"q": {product: -float(rank) for rank, product in enumerate(ranking)}}
    expected = pytrec_eval.RelevanceEvaluator({"q": grades}, names).evaluate(run)["q"]
    *ours, top_five = matching_metrics(ranking, grades)
    assert ours == pytest.approx([expected[name] for name in names[:4]])
    assert top_five == pytest.approx(expected["recip_rank"] * (expected["recip_rank"] >= 0.2))
    assert ranking_metrics(ranking, grades) == pytest.approx([expected["ndcg"], ours[3]])


def test_no_results_count_as_zero():
    assert matching_metrics([], {"a": 1}) == [0] * 5


def test_the_interval_is_the_paired_t_tests():
    first, second = np.random.default_rng(0).random((2, 30))
    expected = scipy.stats.ttest_rel(first, second).confidence_interval()
    assert mean_interval(first - second)[1:] == pytest.approx(expected)
