"""The synonyms that a shop has written down itself."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.stores.lexical import stem
from amzn_match.text.hash_table import MISSING

_MAX_WORDINGS = 8


class Entry(NamedTuple):
    rule: str
    typed: list[str]
    meant: list[str]


class Thesaurus:
    def __init__(self, entries: Iterable[Entry], lexicon: Lexicon) -> None:
        self._language = lexicon.stores.language
        self._phrases: dict[tuple[str, ...], tuple[list[str], list[str]]] = {}
        normalize = lexicon.stores.encoder.normalizer.normalize
        for rule, typed, meant in entries:
            phrases = list(filter(None, normalize(meant)))
            # A phrase that no product has would only be respelt into something else.
            usable = [p for p in phrases if MISSING not in lexicon.terms(p.split())] or phrases
            for phrase in filter(None, normalize(typed)):
                key = tuple(stem(phrase.split(), self._language))
                rules, known = self._phrases.setdefault(key, ([], []))
                rules.append(rule)
                known += [p for p in sorted(usable, key=phrase.__ne__) if p not in known]
        self._longest = max(map(len, self._phrases), default=0)

    def expand(self, words: list[str]) -> tuple[list[str], list[str]]:
        """The query's wordings, and the rules that gave them. The longest phrase counts."""
        stems = stem(words, self._language) if self._phrases else []
        fired: list[str] = []
        options, start = [], 0
        while start < len(stems):
            stops = range(min(start + self._longest, len(stems)), start, -1)
            stop = next((s for s in stops if tuple(stems[start:s]) in self._phrases), start + 1)
            rules, phrases = self._phrases.get(tuple(stems[start:stop]), ([], []))
            options.append(phrases or [" ".join(words[start:stop])])
            fired, start = fired + rules, stop
        wordings = itertools.islice(itertools.product(*options), _MAX_WORDINGS) if fired else ()
        return list(map(" ".join, wordings)), list(dict.fromkeys(fired))
