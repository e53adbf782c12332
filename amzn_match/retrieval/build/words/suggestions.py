"""What a search box suggests: common queries, brands, categories and kinds of product."""

import collections

import numpy as np
import pyarrow as pa

from amzn_match.artifacts.arrays import Strings
from amzn_match.retrieval.lookup import Behavior, Phrases, Prefixes
from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.stores.product_words import HEAD, ProductWords
from amzn_match.text import grammar
from amzn_match.text.normalizer import Normalizer

_MAX_WORDS, _MAX_PAIRS, _MIN_PRODUCTS_OF_A_PAIR = 6, 50_000, 3


def build_phrases(
    queries: pa.Table | None,
    behavior: Behavior,
    offers: Offers,
    words: ProductWords,
    spellings: list[str],
    normalizer: Normalizer,
) -> Phrases:
    """Queries come first, by what they sold, and then the catalogue's phrases, by their counts."""
    typed = [] if queries is None else queries["text"].to_pylist()
    sales = [behavior.positives[behavior.rows(text)].sum() for text in normalizer.normalize(typed)]
    counts = _head_pairs(words, spellings)
    everything = offers.select(None, ())
    for name in {"brand", "category"} & offers.public.keys():
        values = everything.count(offers.public[name])
        counts.update({value.lower(): n for value, n in values.items() if ">" not in value})
    texts = [" ".join(typed[row].lower().split()) for row in np.argsort(sales, stable=True)[::-1]]
    texts += sorted(counts, key=lambda text: (-counts[text], text))
    phrases: dict[str, str] = {}
    for key, text in zip(normalizer.normalize(texts), texts, strict=True):
        if 0 < len(key.split()) <= _MAX_WORDS:
            phrases.setdefault(key, text)
    # `wrap dress` is also found by `dre`.
    tails = [
        (key.split(" ", skipped)[-1].encode(), place)
        for place, key in enumerate(phrases)
        for skipped in range(key.count(" ") + 1)
    ]
    tails.sort()
    starts = np.array([tail for tail, _ in tails], f"S{Prefixes.WIDTH}")
    places = np.array([place for _, place in tails], np.int32)
    return Phrases(Prefixes(starts, places), Strings.of(phrases), Strings.of(phrases.values()))


def _head_pairs(words: ProductWords, spellings: list[str]) -> collections.Counter[str]:
    """Counts the titles' heads with the word before them, such as `cordless drill`."""
    is_word = np.array(
        [len(s) > 2 and s.isalpha() and s not in grammar.JOINING_WORDS for s in spellings]
    )
    is_head = words.roles & HEAD > 0
    is_pair = is_head & ~np.roll(is_head, 1)
    is_pair[words.offsets[:-1][words.offsets[:-1] < len(is_pair)]] = False
    first, second = (
        words.words[np.flatnonzero(is_pair) - back].astype(np.int64) for back in (1, 0)
    )
    keys = (
        (first * len(spellings) + second)[is_word[first] & is_word[second]] if len(first) else first
    )
    pairs, counts = np.unique(keys, return_counts=True)
    best = np.argsort(-counts, kind="stable")[:_MAX_PAIRS]
    best = best[counts[best] >= _MIN_PRODUCTS_OF_A_PAIR]
    texts = (
        " ".join(spellings[w] for w in divmod(p, len(spellings))) for p in pairs[best].tolist()
    )
    return collections.Counter(dict(zip(texts, counts[best].tolist(), strict=True)))
