"""A language's common words, which search must not take for typos."""

import functools

import numpy as np
from farmhash import Fingerprint64
from spellchecker import SpellChecker

from amzn_match.text.hash_table import HashTable
from amzn_match.text.normalizer import Normalizer

_CODES = {
    "arabic": "ar",
    "basque": "eu",
    "dutch": "nl",
    "english": "en",
    "french": "fr",
    "german": "de",
    "italian": "it",
    "persian": "fa",
    "portuguese": "pt",
    "russian": "ru",
    "spanish": "es",
}
# A rarer word is more often typed by mistake than meant.
_COMMONEST_WORDS = 50_000


def build_dictionary(language: str, normalizer: Normalizer) -> HashTable:
    """By the words' fingerprints. It is empty for a language that pyspellchecker lacks."""
    words = normalizer.split(_common_words(language)).spellings()
    return HashTable.of(np.array(list(map(Fingerprint64, words)), np.uint64))


@functools.cache
def _common_words(language: str) -> list[str]:
    if language not in _CODES:
        return []
    counts = SpellChecker(_CODES[language]).word_frequency.dictionary
    return sorted(counts, key=counts.__getitem__, reverse=True)[:_COMMONEST_WORDS]
