"""Replaces out-of-vocabulary words with the catalogue's spelling, for hybrid search."""

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.schema import Tower
from amzn_match.text.hash_table import MISSING

_MIN_LETTERS, _MIN_LETTERS_FOR_TWO_EDITS, _MAX_LETTERS = 4, 6, 30
_MIN_LETTERS_OF_A_HALF = 3
_MAX_OPTIONS = 10
_MIN_COSINE = 0.2
_COSINE_WEIGHT, _EDIT_COST = 4, 2
_SAMPLED_PRODUCTS = 512
# The work for one query stays bounded, even if it is all nonsense.
_MAX_RESPELT_WORDS = 8


def respell(words: list[Word], lexicon: Lexicon) -> list[Word]:
    """Returns `words` itself if there is nothing to replace."""
    unknown = [word for word in words if word.is_out_of_vocabulary][:_MAX_RESPELT_WORDS]
    context = np.array([word.term for word in words], np.int64)
    spellings = {word.text: _best_spelling(word, context, lexicon) for word in unknown}
    if all(text == spelling for text, spelling in spellings.items()):
        return words
    return lexicon.look_up(" ".join(spellings.get(word.text, word.text) for word in words).split())


def _best_spelling(word: Word, context: np.ndarray, lexicon: Lexicon) -> str:
    """Prefers a spelling that is near, similar by the model, and found with the other words."""
    scored = [(-np.inf, word.text)]
    if options := _options(word.text, lexicon):
        cosines = lexicon.stores.encoder.encode(list(options), Tower.QUERY) @ word.vector
        for (option, edits), cosine in zip(options.items(), cosines.tolist(), strict=True):
            if cosine >= _MIN_COSINE:
                products = lexicon.products_with_all(option.split())
                step = len(products) // _SAMPLED_PRODUCTS + 1
                scores = lexicon.stores.lexical.scores(context, products[::step].copy())
                fit = np.logaddexp.reduce(scores) + np.log(step)
                scored.append((fit + _COSINE_WEIGHT * cosine - _EDIT_COST * edits, option))
    return max(scored)[1]


def _options(word: str, lexicon: Lexicon) -> dict[str, int]:
    """Catalogue words within one or two edits, and splits into two words, with their edits."""
    if not (_MIN_LETTERS <= len(word) <= _MAX_LETTERS and word.isalpha()):
        return {}
    cuts = range(_MIN_LETTERS_OF_A_HALF, len(word) - _MIN_LETTERS_OF_A_HALF + 1)
    terms = lexicon.terms([half for cut in cuts for half in (word[:cut], word[cut:])])
    splits = {
        f"{word[:cut]} {word[cut:]}": 1
        for cut, pair in zip(cuts, terms.reshape(-1, 2).tolist(), strict=True)
        if MISSING not in pair and len(lexicon.stores.lexical.products_with_all(np.array(pair)))
    }
    edits = 1 + (len(word) >= _MIN_LETTERS_FOR_TWO_EDITS)
    return splits | lexicon.stores.spellings.near(word, edits, _MAX_OPTIONS)
