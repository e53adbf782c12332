"""What a search box offers for a half-typed query."""

from collections.abc import Iterator

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.retrieval.stores.product_words import HEAD, IN_TITLE
from amzn_match.text import grammar

_MAX_PHRASES, _MAX_WORDS, _MAX_PREFIXED_WORDS, _SAMPLED_PRODUCTS = 64, 8, 4096, 512
_LEADING_PHRASES, _LEADING_WORDS = 2, 3
# A word counts this much more where it follows the word typed last, and where it is a head.
_FOLLOWING_WEIGHT, _HEAD_WEIGHT = 3, 2
_MIN_SHARE_OF_THE_BEST = 0.05


def find_suggestions(typed: str, lexicon: Lexicon) -> Iterator[str]:
    """Stored phrases that start so, completions from titles, and phrases that go on so.

    The caller checks that they have results.
    """
    normalize, phrases = lexicon.stores.encoder.normalizer.normalize, lexicon.stores.phrases
    (start,) = normalize([typed])
    if not start:
        return
    start += " " * typed[-1].isspace()
    places = np.unique(phrases.starts.find(start))[:_MAX_PHRASES]
    found = list(zip(phrases.keys.take(places), phrases.texts.take(places), strict=True))
    starting = [text for key, text in found if key.startswith(start)]
    completed = _completions(typed, start, lexicon)
    texts = [
        *starting[:_LEADING_PHRASES],
        *completed[:_LEADING_WORDS],
        *starting[_LEADING_PHRASES:],
        *(text for key, text in found if f" {start}" in key),
        *completed[_LEADING_WORDS:],
    ]
    seen = set()
    for text, key in zip(texts, normalize(texts), strict=True):
        # `dress` and `dresses` are one suggestion.
        if (stems := tuple(stem(key.split(), lexicon.stores.language))) not in seen:
            seen.add(stems)
            yield text


def _completions(typed: str, start: str, lexicon: Lexicon) -> list[str]:
    """The text with its last word completed, or after a space, with one more."""
    (*others, last), stores = start.split(" "), lexicon.stores
    if others:
        rows, counts = _title_words_beside(others, lexicon)
    else:
        rows = stores.spellings.containing(last, _MAX_PREFIXED_WORDS, at_start=True)
        counts = stores.words.title_counts[rows]
    order = np.argsort(-counts, kind="stable")
    options = zip(stores.spellings.words.take(rows[order]), counts[order].tolist(), strict=True)
    words = {
        word: count
        for word, count in options
        if count and word.startswith(last) and len(word) > 2 and word not in grammar.JOINING_WORDS
    }
    least = _MIN_SHARE_OF_THE_BEST * max(words.values(), default=0)
    typed = " ".join(typed.lower().split()) + " " * (not last)
    before = typed.removesuffix(last) if typed.endswith(last) else " ".join([*others, ""])
    return [before + word for word, count in words.items() if count >= least][:_MAX_WORDS]


def _title_words_beside(others: list[str], lexicon: Lexicon) -> tuple[np.ndarray, np.ndarray]:
    """The further words in the titles of products that have these, and their weighted counts."""
    stored, products = lexicon.stores.words, lexicon.products_with_all(others)
    gathered = stored.gather(products[:: len(products) // _SAMPLED_PRODUCTS + 1].copy())
    words, typed = gathered.distinct[gathered.places], lexicon.terms(others)
    terms, roles = stored.terms[words], gathered.roles
    weights = (
        1 + _FOLLOWING_WEIGHT * np.roll(terms == typed[-1], 1) + _HEAD_WEIGHT * (roles & HEAD > 0)
    )
    is_new = (roles & IN_TITLE > 0) & ~np.isin(terms, typed)
    rows, places = np.unique(words[is_new], return_inverse=True)
    return rows, np.bincount(places, weights[is_new], len(rows))
