"""Queries as they are before they are scored: their words, rewrites and vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.retrieval.query.rewriting import Exclusion, rewrite, split_exclusion
from amzn_match.schema import Tower


class Wording(NamedTuple):
    words: list[Word]
    vector: np.ndarray
    log_prior: float = 0.0
    """The log-odds that it was meant, against the likeliest wording."""


class ParsedQuery(NamedTuple):
    raw: str
    text: str
    """Normalised."""
    literal: Wording
    rewrites: list[Wording]
    """What hybrid search looks for, the likeliest first. For most queries, only `literal`."""
    exclusion: Exclusion | None


def parse_queries(queries: Sequence[str], lexicon: Lexicon, rewrites: bool) -> list[ParsedQuery]:
    encoder = lexicon.stores.encoder
    split = encoder.normalizer.split(queries)
    paired, plain = encoder.normalizer.with_pairs(split), split.by_text()
    vectors, parsed = encoder.embed(split, Tower.QUERY), []
    for raw, texts, terms, vector in zip(
        queries, plain, plain if paired is split else paired.by_text(), vectors, strict=True
    ):
        literal = Wording(lexicon.look_up(terms), vector)
        wordings, exclusion = [literal], None
        if rewrites:
            wanted, exclusion = split_exclusion(literal.words, lexicon)
            wordings = [
                literal if words is literal.words else _wording(words, log_prior, lexicon)
                for words, log_prior in rewrite(wanted, raw[-1:].isspace(), lexicon)
            ]
        parsed.append(ParsedQuery(raw, " ".join(texts), literal, wordings, exclusion))
    return parsed


def _wording(words: list[Word], log_prior: float, lexicon: Lexicon) -> Wording:
    text = " ".join(word.text for word in words)
    return Wording(words, lexicon.stores.encoder.encode([text], Tower.QUERY)[0], log_prior)
