import bm25s
import numpy as np
import pytest
import scipy.special
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from amzn_match.retrieval.build.word_stores import build_lexical
from amzn_match.retrieval.ranking.calibration import Cutoff
from amzn_match.retrieval.ranking.fitting import fit_ranker
from amzn_match.retrieval.ranking.ranker import DEFAULT_WEIGHTS, Evidence, Ranker
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.selection import top_rows
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import RULES

TEXT = st.lists(st.sampled_from(["shoe", "shoes", "running", "run", "1/2", "red"]), min_size=1)


def split(texts):
    return Normalizer(RULES).with_pairs(Normalizer(RULES).split(texts))


@given(st.lists(TEXT, min_size=1, max_size=8), TEXT)
def test_bm25_equals_bm25s(products, query):
    stem = Stemmer.Stemmer("english").stemWords
    reference = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    reference.index([stem(words) for words in products], show_progress=False)
    index, _ = build_lexical(split(map(" ".join, products)), "english")
    terms, expected = index.terms(query, "english"), reference.get_scores(stem(query))
    np.testing.assert_allclose(index.scores(terms, np.arange(len(products))), expected, rtol=1e-5)
    allowed = np.arange(len(products)) % 3 > 0
    best = np.sort(expected[allowed & (expected > 0)])[-2:]
    np.testing.assert_allclose(np.sort(expected[index.best(terms, 2, allowed)]), best, rtol=1e-5)


def test_neighbouring_ideographs_count_as_a_word():
    index, _ = build_lexical(split(["東京都", "京東都"]), "none")
    first, second = index.scores(index.terms(split(["東京"]).spellings(), "none"), np.arange(2))
    assert first > second > 0


@pytest.mark.parametrize("size", [5, 300, 20_001])
def test_top_rows_equals_a_full_sort(size):
    scores = np.random.default_rng(0).integers(-1000, 20, size=size).astype(np.float32)
    assert set(top_rows(scores, 100)) == set(np.argsort(scores, kind="stable")[-100:])


def simulated_choices(weights, queries):
    rng, evidence, chosen = np.random.default_rng(0), [], []
    for _ in range(queries):
        evidence.append(Evidence(rng.random((30, len(weights))).T, np.zeros(30), np.zeros(30)))
        chosen.append(rng.multinomial(1, scipy.special.softmax(weights @ evidence[-1].features)))
    return evidence, chosen


def test_the_ranker_recovers_weights_but_never_a_negative_one():
    fitted = fit_ranker(*simulated_choices([2, 4, 0.5, 1, 3, -2], 4000))
    np.testing.assert_allclose(list(fitted.weights.values()), [2, 4, 0.5, 1, 3, 0], atol=0.4)


def test_a_log_that_contradicts_the_text_cannot_switch_it_off():
    weights = fit_ranker(*simulated_choices([-3, -3, -3, 0, 0, 5], 4000)).weights
    assert (weights["semantic"], weights["lexical"], weights["popularity"]) == pytest.approx(
        (1.5, 1, 1)
    )


def test_little_data_leaves_the_ranker_near_its_defaults():
    assert fit_ranker([], []) == Ranker()
    fitted = fit_ranker(*simulated_choices([8, 0, 4, 1, 2, 0], 3))
    assert fitted.weights == pytest.approx(DEFAULT_WEIGHTS, abs=2)


def test_the_cutoff_gives_the_stated_precision():
    rng = np.random.default_rng(0)
    purchased, random = rng.normal(0.7, 0.1, 20_000), rng.normal(0.1, 0.12, 140_000)
    cutoff = Cutoff.fit(purchased, random, nonsense=np.array([0.6]))
    for precision in (0.8, 0.95, 0.99):
        right, wrong = ((s >= cutoff.score_for(precision)).sum() for s in (purchased, random))
        assert precision <= right / (right + wrong) < precision + 0.04
    assert cutoff.score_for(None) == cutoff.score_for(0.95)
    assert cutoff.score_for(None, has_known_word=False) == 0.6


def test_the_default_cutoff_keeps_most_purchases_where_random_products_are_often_relevant():
    rng = np.random.default_rng(0)
    purchased = rng.normal(0.7, 0.1, 2000)
    cutoff = Cutoff.fit(
        purchased, np.append(purchased, rng.normal(0, 0.1, 30_000)), np.array([0.3])
    )
    assert cutoff.default_precision < 0.8
    assert (purchased >= cutoff.score_for(None)).mean() >= 0.9


WORD = st.text("abcdAé東", min_size=1, max_size=6)


@given(st.lists(WORD, unique=True), WORD, st.integers(1, 2))
def test_near_words_equal_a_comparison_with_every_word(words, word, edits):
    distances = {other: OSA.distance(word, other) for other in words}
    expected = {other: count for other, count in distances.items() if count <= edits}
    assert Spellings.of(words).near(word, edits, limit=len(words) + 1) == expected
