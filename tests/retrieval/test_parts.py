import bm25s
import numpy as np
import pyarrow as pa
import pytest
import scipy.special
import Stemmer
from farmhash import Fingerprint64
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import OSA

from amzn_match.retrieval.build.words.importance import build_importance, count_terms
from amzn_match.retrieval.build.words.phrases import find_roles, split_catalog
from amzn_match.retrieval.build.words.word_stores import build_lexical
from amzn_match.retrieval.ranking.calibration import Cutoff
from amzn_match.retrieval.ranking.fitting import fit_ranker
from amzn_match.retrieval.ranking.ranker import DEFAULT_WEIGHTS, ROW, Evidence, Ranker
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.selection import top_rows
from amzn_match.schema import OTHER_FIELDS
from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import RULES

TEXT = st.lists(st.sampled_from(["shoe", "shoes", "running", "run", "1/2", "red"]), min_size=1)


def lexical_index(language, **columns):
    size = len(columns["title"])
    empty = dict.fromkeys(["text", *OTHER_FIELDS], [""] * size)
    catalog = split_catalog(pa.table(empty | columns), Normalizer(RULES))
    return build_lexical(catalog, find_roles(catalog, language), size, language)[0]


@given(st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=8), TEXT)
def test_bm25_equals_bm25s_on_each_field(products, query):
    stem, (titles, tags) = Stemmer.Stemmer("english").stemWords, zip(*products, strict=True)

    def reference(texts):
        bm25 = bm25s.BM25(k1=1.2, b=0.75, method="lucene")
        bm25.index([stem(words) for words in texts], show_progress=False)
        return bm25.get_scores(stem(query))

    columns = {"title": list(map(" ".join, titles)), "tags": list(map(" ".join, tags))}
    index = lexical_index("english", **columns)
    terms, expected = index.terms(query, "english"), reference(titles) + 0.15 * reference(tags)
    np.testing.assert_allclose(index.scores(terms, np.arange(len(products))), expected, rtol=1e-5)
    allowed = np.arange(len(products)) % 3 > 0
    best = np.sort(expected[allowed & (expected > 0)])[-2:]
    np.testing.assert_allclose(np.sort(expected[index.best(terms, 2, allowed)]), best, rtol=1e-5)


def test_neighbouring_ideographs_count_as_a_word():
    index = lexical_index("none", title=["東京都", "京東都"])
    first, second = index.scores(index.terms(["東", "京", "東京"], "none"), np.arange(2))
    assert first > second > 0


def test_a_words_importance_is_two_smoothed_rates():
    titles = pa.chunked_array([["dog bed", "oak bed", "cheap lamp"]])
    history = pa.table(
        {"query": ["cheap bed", "dog bed", "bed zoe"], "product": [1, 0, 1], "positive": [1, 1, 1]}
    )
    counts = count_terms(history, titles, Normalizer(RULES), "none", early=False)
    assert Fingerprint64("zoe") not in counts["key"].to_pylist()
    index = lexical_index("none", title=titles)
    importance = build_importance(counts, index)
    cheap, bed, dog, oak = index.terms(["cheap", "bed", "dog", "oak"], "none")
    # Of the queries' 5 known words, 4 are in the title. Of the titles' 6 words, 4 were asked for.
    in_title, asked = (4 + 1) / (5 + 2), (4 + 1) / (6 + 2)
    needed = scipy.special.logit([2 * in_title / 3, (3 + 2 * in_title) / 5])
    unasked = np.log([1 - (1 + 2 * asked) / 3, 1 - 2 * asked / 4])
    np.testing.assert_allclose(importance.needed[[cheap, bed]], needed, rtol=1e-5)
    np.testing.assert_allclose(importance.unasked[[dog, oak]], unasked, rtol=1e-5)


@pytest.mark.parametrize("size", [5, 300, 20_001])
def test_top_rows_equals_a_full_sort(size):
    scores = np.random.default_rng(0).integers(-1000, 20, size=size).astype(np.float32)
    assert set(top_rows(scores, 100)) == set(np.argsort(scores, kind="stable")[-100:])


def fitted_to(queries, **weights):
    """The weights that are fitted to simulated choices, in which only these features vary."""
    rng, evidence, chosen = np.random.default_rng(0), [], []
    for _ in range(queries):
        features = np.zeros((len(ROW), 30))
        features[[ROW[name] for name in weights]] = own = rng.random((len(weights), 30))
        evidence.append(Evidence(features, np.zeros(30), np.zeros(30)))
        chosen.append(rng.multinomial(1, scipy.special.softmax(list(weights.values()) @ own)))
    return list(map(fit_ranker(evidence, chosen).weights.get, weights))


def test_the_ranker_recovers_weights_but_holds_no_best_seller_against_a_product():
    fitted = fitted_to(4000, semantic=2, lexical=4, category=0.5, title_share=-1, popularity=-2)
    np.testing.assert_allclose(fitted, [2, 4, 0.5, -1, 0], atol=0.4)


def test_a_log_that_contradicts_the_text_cannot_switch_it_off():
    fitted = fitted_to(4000, semantic=-3, lexical=-3, order=-3, popularity=5)
    assert fitted == pytest.approx([1.5, 0.5, 0.2, 1])


def test_little_data_leaves_the_ranker_near_its_defaults():
    assert fit_ranker([], []) == Ranker()
    defaults = [DEFAULT_WEIGHTS["semantic"], DEFAULT_WEIGHTS["lexical"]]
    assert fitted_to(3, semantic=9, lexical=0) == pytest.approx(defaults, abs=2)


def test_an_exact_title_stays_above_what_a_popular_query_led_to_by_chance():
    features = np.zeros((len(ROW), 3))
    features[ROW["exact_title"], 2] = 1
    evidence = Evidence(features, np.array([900, 20, 1]), np.zeros(3))
    assert np.argsort(-Ranker().probabilities(evidence)).tolist() == [0, 2, 1]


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


@given(st.lists(WORD, unique=True), st.text("abé東", min_size=1, max_size=2), st.booleans())
def test_words_with_a_part_equal_a_look_at_every_word(words, part, at_start):
    expected = [
        row for row, w in enumerate(words) if (w.startswith(part) if at_start else part in w)
    ]
    assert Spellings.of(words).containing(part, 3, at_start).tolist() == expected[:3]
