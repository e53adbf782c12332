"""Chooses the stemmer from a catalogue's titles."""

import collections

import py3langid
import pyarrow as pa
import Stemmer

_STEMMERS = {
    "ar": "arabic",
    "ca": "catalan",
    "cs": "czech",
    "da": "danish",
    "de": "german",
    "el": "greek",
    "en": "english",
    "es": "spanish",
    "et": "estonian",
    "eu": "basque",
    "fa": "persian",
    "fi": "finnish",
    "fr": "french",
    "ga": "irish",
    "hi": "hindi",
    "hu": "hungarian",
    "hy": "armenian",
    "id": "indonesian",
    "it": "italian",
    "lt": "lithuanian",
    "nb": "norwegian",
    "ne": "nepali",
    "nl": "dutch",
    "nn": "norwegian",
    "no": "norwegian",
    "pl": "polish",
    "pt": "portuguese",
    "ro": "romanian",
    "ru": "russian",
    "sr": "serbian",
    "sv": "swedish",
    "ta": "tamil",
    "tr": "turkish",
}
_VOTES, _TITLES_PER_VOTE = 15, 40
# In nats. A few brand names must not pass for another language.
_MARGIN_OVER_ENGLISH = 10


def detect_language(titles: pa.ChunkedArray) -> str:
    """A Snowball stemmer's name, or `none`. One title says little, so groups of them vote."""
    sample = titles[:: len(titles) // (_VOTES * _TITLES_PER_VOTE) + 1].to_pylist()
    groups = len(sample) // _TITLES_PER_VOTE or 1
    texts = (" ".join(sample[start::groups]).lower() for start in range(groups))
    votes = collections.Counter(map(_likeliest, texts))
    name = _STEMMERS.get(votes.most_common(1)[0][0], "none")
    return name if name in Stemmer.algorithms() else "none"


def _likeliest(text: str) -> str:
    scores = dict(py3langid.rank(text))
    scores["en"] += _MARGIN_OVER_ENGLISH
    return max(scores, key=scores.__getitem__)
