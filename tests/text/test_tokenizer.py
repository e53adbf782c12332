import collections

import numpy as np
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.config import TokenSettings
from amzn_match.model.tokenizer import Tokenizer
from amzn_match.model.tokens import disguise
from amzn_match.schema import Tower
from amzn_match.text import tokenizer as plain
from amzn_match.text.rules import RULES
from amzn_match.text.vocabulary import Kind, Vocabulary
from amzn_match.text.words import Words

PAPER = TokenSettings(ngrams=10, crossing_trigrams=True, oov_bins=1000)


def paper_tokens(text, width=2):
    """The paper's definition, written plainly."""
    words = text.split()
    joined = "#" + "#".join(words) + "#"
    return [
        *((Kind.UNIGRAM, word) for word in words),
        *(
            (Kind.NGRAM, "#".join(words[at : at + n]))
            for n in range(2, width + 1)
            for at in range(len(words) - n + 1)
        ),
        *((Kind.TRIGRAM, joined[at : at + 3]) for at in range(len(joined) - 2)),
    ]


def make(known, settings=PAPER, max_words=(20, 20)):
    tokens = {kind: sorted({token for k, token in known if k == kind}) for kind in Kind}
    names = [(kind, token) for kind in Kind for token in tokens[kind]]
    return Tokenizer(Vocabulary(tokens, dict(zip(Tower, max_words, strict=True)), settings)), names


def bags(tokenizer, texts, tower=Tower.QUERY):
    rows = tokenizer(tokenizer.words(tf.constant(texts), tower))
    word_rows = rows.word_rows.to_list()
    return [
        sorted([row for word in words for row in word_rows[word]] + spans)
        for words, spans in zip(rows.words.to_list(), rows.span_rows.to_list(), strict=True)
    ]


WORDS = st.lists(st.text("abñ東𠮷1", min_size=1, max_size=4), max_size=5).map(" ".join)


@given(st.lists(WORDS, min_size=1, max_size=4), st.sampled_from([2, 3]))
def test_bags_hold_the_papers_tokens(texts, width):
    settings = TokenSettings(ngrams=10, ngram_width=width, crossing_trigrams=True)
    tokenizer, names = make([t for text in texts for t in paper_tokens(text, width)], settings)
    for text, bag in zip(texts, bags(tokenizer, texts), strict=True):
        found = collections.Counter(names[row] for row in bag)
        assert found == collections.Counter(paper_tokens(text, width))


def test_a_word_and_a_trigram_of_the_same_letters_have_their_own_rows():
    for known in (paper_tokens("art"), []):
        assert len(set(bags(make(known)[0], ["art"])[0])) == 4


def test_unknown_tokens_share_bins_between_the_towers():
    tokenizer, names = make(paper_tokens("milk"))
    query, product = (bags(tokenizer, ["zq 77"], tower)[0] for tower in Tower)
    assert query == product
    assert len(query) == len(paper_tokens("zq 77"))
    assert all(len(names) <= row < len(names) + 1000 for row in query)


def test_without_bins_unknown_tokens_are_left_out():
    tokenizer, names = make(paper_tokens("milk"), TokenSettings(oov_bins=0))
    assert bags(tokenizer, ["zq", "milk zq"]) == [[], list(range(len(names)))]


def test_each_tower_has_its_own_cut():
    tokenizer, _ = make(paper_tokens("a b c"), max_words=(1, 2))
    assert bags(tokenizer, ["a b c"]) == bags(tokenizer, ["a"])
    assert bags(tokenizer, ["a b c"], Tower.PRODUCT) == bags(tokenizer, ["a b"], Tower.PRODUCT)


def test_by_default_trigrams_cross_only_between_ideographs():
    tokenizer, names = make(paper_tokens("a b 東 京"), TokenSettings())
    found = {names[row][1] for row in bags(tokenizer, ["a b 東 京"])[0]}
    assert {token for token in found if token[1:2] == "#"} == {"東#京"}


@given(
    st.lists(WORDS, max_size=3),
    st.lists(WORDS, min_size=1, max_size=4),
    st.sampled_from(
        [
            PAPER,
            TokenSettings(),
            TokenSettings(oov_bins=0),
            TokenSettings(0, trigrams=9),
            TokenSettings(trigrams=0, ngrams=9, ngram_width=3),
        ]
    ),
)
def test_the_plain_tokenizer_gives_the_same_rows(known, texts, settings):
    tokens = {
        kind: sorted({t for text in known for k, t in paper_tokens(text) if k == kind})
        for kind in Kind
    }
    tokens[Kind.UNIGRAM][:1] = [
        name.decode() for name in disguise(tokens[Kind.UNIGRAM][:1] or ["a"]).numpy()
    ]
    vocabulary = Vocabulary(tokens, dict.fromkeys(Tower, 3), settings)
    tokenizer = plain.Tokenizer(
        plain.token_table(vocabulary), settings, RULES, vocabulary.known_rows, vocabulary.bins
    )
    words = Words.split("".join(f"{text}\n" for text in texts).encode())
    within, across = (
        np.split(b.rows, b.offsets[1:-1])
        for b in (tokenizer.within_words(words), tokenizer.across_words(words, 3))
    )
    if not len(tokenizer.across_words(words, 3).rows):
        across = [[] for _ in texts]
    found = [
        sorted(
            row for part in (spans, *(within[word] for word in own[:3])) for row in part if row >= 0
        )
        for own, spans in zip(np.split(words.ids, words.offsets[1:-1]), across, strict=True)
    ]
    assert found == bags(Tokenizer(vocabulary), texts)


@given(st.lists(st.text("ab \t\x1fé", max_size=400), max_size=6))
def test_words_equal_pythons_split(texts):
    words = Words.split("".join(f"{text}\n" for text in texts).encode())
    assert words.by_text() == [[w.decode() for w in text.encode().split()] for text in texts]
    assert len(set(words.spellings())) == len(words.spellings())
