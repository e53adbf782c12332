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


def detect_language(titles: pa.ChunkedArray) -> str:
    """A Snowball stemmer's name, or `none`. One title says little, so groups of them vote."""
    sample = titles[:: len(titles) // (_VOTES * _TITLES_PER_VOTE) + 1].to_pylist()
    groups = len(sample) // _TITLES_PER_VOTE or 1
    texts = (" ".join(sample[start::groups]).lower() for start in range(groups))
    votes = collections.Counter(py3langid.classify(text)[0] for text in texts)
    name = _STEMMERS.get(votes.most_common(1)[0][0], "none")
    return name if name in Stemmer.algorithms() else "none"
