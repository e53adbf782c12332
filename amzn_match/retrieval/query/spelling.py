"""What a misspelt or half-typed word was meant to be."""

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.schema import Tower
from amzn_match.text.hash_table import MISSING

_MIN_LETTERS, _MIN_LETTERS_FOR_TWO_EDITS, _MAX_LETTERS = 4, 6, 30
_MIN_LETTERS_OF_A_HALF = 3
_MAX_OPTIONS, _MAX_COMPLETIONS, _MAX_PREFIXED_WORDS = 10, 4, 4096
_MIN_COSINE = 0.2
_COSINE_WEIGHT, _EDIT_COST = 4, 3
_SAMPLED_PRODUCTS = 512
# The work for one query stays bounded, even if it is all nonsense.
MAX_RESPELT_WORDS = 8


def nearest_words(words: list[Word], lexicon: Lexicon) -> dict[str, str]:
    """For lexical search: a word that no product has becomes the nearest, then commonest one."""
    unknown = [word.text for word in words if word.term == MISSING][:MAX_RESPELT_WORDS]
    return {text: near for text in unknown for near in _near(text, lexicon, limit=1)}


def completions(start: str, others: list[Word], lexicon: Lexicon) -> dict[str, int]:
    """The commonest words with this start, and their counts, in products that have the others."""
    stores = lexicon.stores
    rows = stores.spellings.containing(start, _MAX_PREFIXED_WORDS, at_start=True)
    counts = stores.words.counts[rows]
    if terms := [word.term for word in others if word.term != MISSING]:
        products = stores.lexical.products_with_all(np.array(terms))
        step = len(products) // _SAMPLED_PRODUCTS + 1
        gathered = stores.words.gather(products[::step].copy())
        theirs = np.sort(gathered.distinct[gathered.places])
        counts = step * (theirs.searchsorted(rows, "right") - theirs.searchsorted(rows))
    best = np.argsort(-counts, kind="stable")
    _, first_of_term = np.unique(stores.words.terms[rows[best]], return_index=True)
    best = best[np.sort(first_of_term)[:_MAX_COMPLETIONS]]
    found = zip(stores.spellings.words.take(rows[best]), counts[best].tolist(), strict=True)
    return {text: count for text, count in found if count and text != start}


def corrections(
    word: Word, others: list[Word], lexicon: Lexicon, is_last: bool
) -> list[tuple[float, str]]:
    """Spellings for an unknown word, best first, with their log-odds against the best.

    A good one is near, similar by the model, and found with the other words.
    """
    completed: dict[str, int] = {}
    if is_last and word.may_be_half_typed:
        completed = completions(word.text, others, lexicon) or completions(word.text, [], lexicon)
    edits = _splits(word.text, lexicon) | _near(word.text, lexicon, _MAX_OPTIONS)
    if completed:  # `blackb` is on its way to `blackberry`, and no typo for `black`.
        edits = {text: count for text, count in edits.items() if not word.text.startswith(text)}
    options = edits | dict.fromkeys(completed, 0)
    if not options:
        return []
    context, scored = np.array([other.term for other in others], np.int64), []
    cosines = lexicon.stores.encoder.encode(list(options), Tower.QUERY) @ word.vector
    for (option, count), cosine in zip(options.items(), cosines.tolist(), strict=True):
        if option in completed or cosine >= _MIN_COSINE:
            products = lexicon.products_with_all(option.split())
            step = len(products) // _SAMPLED_PRODUCTS + 1
            scores = lexicon.stores.lexical.scores(context, products[::step].copy())
            fit = np.logaddexp.reduce(scores) + np.log(step)
            scored.append((float(fit) + _COSINE_WEIGHT * cosine - _EDIT_COST * count, option))
    scored.sort(reverse=True)
    # Of a word's several forms, only the best stays.
    forms = {
        " ".join(stem(text.split(), lexicon.stores.language)): (score, text)
        for score, text in reversed(scored)
    }
    return [(score - scored[0][0], text) for score, text in sorted(forms.values(), reverse=True)]


def _can_be_respelt(word: str) -> bool:
    return _MIN_LETTERS <= len(word) <= _MAX_LETTERS and word.isalpha()


def _near(word: str, lexicon: Lexicon, limit: int) -> dict[str, int]:
    """Catalogue words within one or two edits, with their edits."""
    edits = 1 + (len(word) >= _MIN_LETTERS_FOR_TWO_EDITS)
    return lexicon.stores.spellings.near(word, edits, limit) if _can_be_respelt(word) else {}


def _splits(word: str, lexicon: Lexicon) -> dict[str, int]:
    """Splits into two of the catalogue's words. That is one edit if some product has both."""
    if not _can_be_respelt(word):
        return {}
    cuts = range(_MIN_LETTERS_OF_A_HALF, len(word) - _MIN_LETTERS_OF_A_HALF + 1)
    terms = lexicon.terms([half for cut in cuts for half in (word[:cut], word[cut:])])
    splits = {}
    for cut, pair in zip(cuts, terms.reshape(-1, 2).tolist(), strict=True):
        if MISSING not in pair:
            is_together = len(lexicon.stores.lexical.products_with_all(np.array(pair))) > 0
            if is_together or min(cut, len(word) - cut) >= _MIN_LETTERS:
                splits[f"{word[:cut]} {word[cut:]}"] = 1 if is_together else 2
    return splits
