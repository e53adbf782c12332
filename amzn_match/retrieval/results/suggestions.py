"""What a search box offers for a half-typed query."""

from collections.abc import Iterator

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.spelling import completions

_MAX_PHRASES = 64


def find_suggestions(typed: str, lexicon: Lexicon) -> Iterator[str]:
    """Stored phrases that start so, the last word's completions, and phrases that go on so.

    The caller checks that they have results.
    """
    (text,) = lexicon.stores.encoder.normalizer.normalize([typed])
    if not text:
        return
    is_finished, phrases = typed[-1].isspace(), lexicon.stores.phrases
    start = f"{text} " if is_finished else text
    places = np.unique(phrases.starts.find(start))[:_MAX_PHRASES]
    found = list(zip(phrases.keys.take(places), phrases.texts.take(places), strict=True))
    seen: set[tuple[int, ...]] = set()
    texts = [shown for key, shown in found if key.startswith(start)]
    later = [shown for key, shown in found if f" {start}" in key]
    completed = [] if is_finished else _completed(typed, text.split(), lexicon)
    # A single word is the plainest completion, and a log's query the likeliest.
    for each in [*texts[:3], *completed[:2], *texts[3:], *later, *completed[2:]]:
        (key,) = lexicon.stores.encoder.normalizer.normalize([each])
        terms = lexicon.terms(key.split()).tolist()
        identity = tuple(t if t >= 0 else hash(w) for t, w in zip(terms, key.split(), strict=True))
        if identity not in seen:  # `dress` and `dresses` are one suggestion.
            seen.add(identity)
            yield each


def _completed(typed: str, words: list[str], lexicon: Lexicon) -> list[str]:
    *others, last = words
    typed = " ".join(typed.lower().split())
    before = typed.removesuffix(last) if typed.endswith(last) else " ".join([*others, ""])
    known = lexicon.look_up(others)
    if any(word.may_be_misspelt for word in known):
        return []
    whole = [last] if len(last) > 2 and len(lexicon.products_with_all(words)) > 1 else []
    return [before + word for word in [*whole, *completions(last, known, lexicon)]]
