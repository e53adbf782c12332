import collections

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.online.assignment import assign_arm, team_draft
from amzn_match.online.statistics import difference, rate, sample_ratio_p_value
from experiments.online_tests import Engines, share_covered

RANKING = st.lists(st.sampled_from("abcdefgh"), unique=True)


def test_means_of_visitors_give_welchs_interval_and_the_split_a_binomial_test():
    rng = np.random.default_rng(0)
    control, new = rng.exponential(1, 40), rng.exponential(2, 25)
    found = difference(*(rate(values, np.ones(len(values))) for values in (new, control)))
    expected = scipy.stats.ttest_ind(new, control, equal_var=False).confidence_interval()
    assert found.interval == pytest.approx(tuple(expected))
    assert sample_ratio_p_value(530, 470, 0.5) == pytest.approx(
        scipy.stats.binomtest(470, 1000).pvalue
    )


@pytest.mark.parametrize("lift", [1, 1.15])
def test_intervals_hold_the_true_difference_95_times_in_100(lift):
    covered = share_covered(np.random.default_rng(1), 1000, 3000, lift)
    assert covered == pytest.approx(dict.fromkeys(covered, 0.95), abs=0.02)


def test_interleaving_finds_the_better_engine_and_no_winner_in_random_clicks():
    rng = np.random.default_rng(0)
    assert Engines.make(rng, (0.3, 0.15)).interleave(rng, 4000).winner == "new"
    blind = Engines.make(rng, (0.3, 0.15), are_blind=True)
    assert np.mean([bool(blind.interleave(rng, 500).winner) for _ in range(400)]) < 0.08


def test_visitors_keep_their_arm_and_another_test_splits_them_anew():
    arms = [tuple(assign_arm(test, f"v{n}", 0.2) for test in "aab") for n in range(20_000)]
    shares = {key: count / len(arms) for key, count in collections.Counter(arms).items()}
    expected = {(0, 0, 0): 0.64, (0, 0, 1): 0.16, (1, 1, 0): 0.16, (1, 1, 1): 0.04}
    assert shares == pytest.approx(expected, abs=0.01)


@given(RANKING, RANKING, st.text(), st.integers(0, 8))
def test_a_team_draft(first, second, seed, count):
    picks, rankings, sizes = team_draft([first, second], 99, seed), (first, second), [0, 0]
    assert sorted(pick.product_id for pick in picks) == sorted({*first, *second})
    assert team_draft([first[:count], second[:count]], count, seed) == picks[:count]
    for place, (product, team) in enumerate(picks):
        rests = [[p for p in own if p not in dict(picks[:place])] for own in rankings]
        assert all(rests[each][0] == product for each in ((0, 1) if team is None else (team,)))
        if team is not None:
            assert sizes[team] <= sizes[1 - team] or not rests[1 - team]
            sizes[team] += 1
