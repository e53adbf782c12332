"""Queries as they are before they are scored: their words, rewrites and vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.retrieval.query.rewriting import Exclusion, rewrite, split_exclusion
from amzn_match.retrieval.query.spelling import nearest_words
from amzn_match.retrieval.query.thesaurus import Thesaurus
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
    corrections: dict[str, str]
    """What each misspelt word was taken for."""
    synonym_rules: list[str]
    is_as_typed: bool = False


def parse_queries(
    queries: Sequence[str], lexicon: Lexicon, mode: str | None, thesaurus: Thesaurus | None = None
) -> list[ParsedQuery]:
    """Hybrid search rewrites, and lexical search respells. Without a mode, all stays as typed."""
    encoder = lexicon.stores.encoder
    split = encoder.normalizer.split(queries)
    paired, plain = encoder.normalizer.with_pairs(split), split.by_text()
    vectors, parsed = encoder.embed(split, Tower.QUERY), []
    for raw, texts, terms, vector in zip(
        queries, plain, plain if paired is split else paired.by_text(), vectors, strict=True
    ):
        literal = Wording(lexicon.look_up(terms), vector)
        query = ParsedQuery(raw, " ".join(texts), literal, [literal], None, {}, [], not mode)
        if mode == "hybrid":
            query = _rewritten(query, lexicon, thesaurus)
        elif mode == "lexical":
            query = query._replace(corrections=nearest_words(literal.words, lexicon))
        parsed.append(query)
    return parsed


def corrected_text(typed: str, corrections: dict[str, str], lexicon: Lexicon) -> str:
    """The query with its misspelt words replaced, and all else as it was typed."""
    chunks = typed.split()
    words = lexicon.stores.encoder.normalizer.split(chunks).by_text()
    return " ".join(
        chunk
        if corrections.keys().isdisjoint(own)
        else " ".join(map(corrections.get, own, own, strict=True))
        for chunk, own in zip(chunks, words, strict=True)
    )


def _rewritten(query: ParsedQuery, lexicon: Lexicon, thesaurus: Thesaurus | None) -> ParsedQuery:
    literal, is_finished = query.literal, query.raw[-1:].isspace()
    texts, rules = thesaurus.expand(query.text.split()) if thesaurus else ([], [])
    corrections: dict[str, str] = {}
    wordings, exclusion = [], None
    for words in _look_up(texts, lexicon) if rules else [literal.words]:
        wanted, exclusion = split_exclusion(words, lexicon)
        options, respelt = rewrite(wanted, is_finished or bool(rules), lexicon)
        corrections |= respelt
        wordings += [
            literal if own is literal.words else _wording(own, log_prior, lexicon)
            for own, log_prior in options[: 1 if rules else None]
        ]
    return ParsedQuery(query.raw, query.text, literal, wordings, exclusion, corrections, rules)


def _look_up(texts: list[str], lexicon: Lexicon) -> list[list[Word]]:
    normalizer = lexicon.stores.encoder.normalizer
    return list(map(lexicon.look_up, normalizer.with_pairs(normalizer.split(texts)).by_text()))


def _wording(words: list[Word], log_prior: float, lexicon: Lexicon) -> Wording:
    text = " ".join(word.text for word in words)
    return Wording(words, lexicon.stores.encoder.encode([text], Tower.QUERY)[0], log_prior)
