"""The most frequent tokens of each kind, and the other facts that fix a token's table row."""

import dataclasses
import enum
from pathlib import Path
from typing import Any

from amzn_match.artifacts import Manifest
from amzn_match.config import TokenSettings
from amzn_match.schema import VOCABULARY_FILE, Tower
from amzn_match.text.rules import RULES, TextRules

JOINER = "#"
CODE_POINTS = 1 << 21
DISGUISE_MARK = "~"
# Enough to tell a shop's words apart, and so few that many other words fit each hash.
DISGUISES = 1 << 24
_MIN_AUTOMATIC_BINS = 4096


class Kind(enum.StrEnum):
    UNIGRAM = "unigram"
    NGRAM = "ngram"
    TRIGRAM = "trigram"


def pack_trigram(text: str) -> int:
    """A trigram's three code points as one integer, which is far cheaper than a string."""
    first, second, third = map(ord, text)
    return (first * CODE_POINTS + second) * CODE_POINTS + third


def unpack_trigram(packed: int) -> str:
    return "".join(chr(packed // CODE_POINTS**power % CODE_POINTS) for power in (2, 1, 0))


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Rows run through the unigrams, n-grams and trigrams, and then the hash bins."""

    tokens: dict[Kind, list[str]]
    max_words: dict[Tower, int]
    settings: TokenSettings
    rules: TextRules = dataclasses.field(default_factory=lambda: RULES)

    @property
    def known_rows(self) -> int:
        return sum(map(len, self.tokens.values()))

    @property
    def bins(self) -> int:
        if self.settings.oov_bins is None:
            return max(self.known_rows, _MIN_AUTOMATIC_BINS)
        return self.settings.oov_bins

    @property
    def rows(self) -> int:
        return max(self.known_rows + self.bins, 1)

    def save(self, folder: Path) -> dict[str, Any]:
        """Writes the tokens, and returns the facts that the folder's manifest must hold."""
        with open(folder / VOCABULARY_FILE, "w", encoding="utf-8", newline="\n") as file:
            for kind, tokens in self.tokens.items():
                file.writelines(f"{kind}\t{token}\n" for token in tokens)
        max_words = {tower.name.lower(): self.max_words[tower] for tower in Tower}
        return {"max_words": max_words, "text_rules": dataclasses.asdict(self.rules)}

    @classmethod
    def load(cls, folder: Path, manifest: Manifest) -> Vocabulary:
        tokens: dict[Kind, list[str]] = {kind: [] for kind in Kind}
        with open(folder / VOCABULARY_FILE, encoding="utf-8", newline="\n") as file:
            for line in file:
                kind, token = line[:-1].split("\t")
                tokens[Kind(kind)].append(token)
        return cls.of(tokens, manifest)

    @classmethod
    def of(cls, tokens: dict[Kind, list[str]], manifest: Manifest) -> Vocabulary:
        max_words = {tower: manifest.facts["max_words"][tower.name.lower()] for tower in Tower}
        # An export with a teacher's words has more tokens than its bins were counted from.
        bins = manifest.facts.get("bins", manifest.settings.get("oov_bins"))
        return cls(
            tokens,
            max_words,
            TokenSettings.pick(manifest.settings | {"oov_bins": bins}),
            TextRules.stored_in(manifest.facts),
        )


def size_limits(settings: TokenSettings) -> dict[Kind, int]:
    return {
        Kind.UNIGRAM: settings.unigrams,
        Kind.NGRAM: settings.ngrams,
        Kind.TRIGRAM: settings.trigrams,
    }
