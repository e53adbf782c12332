"""Marks a query's words in titles."""

import html
from collections.abc import Callable, Sequence

import regex

from amzn_match.retrieval.ranking.match import Match
from amzn_match.text.hash_table import MISSING

_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]"
_WORD = regex.compile(rf"({_UNSPACED}\p{{M}}*|(?:(?!{_UNSPACED})\w)+)")


def highlight(
    titles: Sequence[str],
    match: Match | None,
    tags: tuple[str, str] = ("<mark>", "</mark>"),
    escape: Callable[[str], str] = html.escape,
) -> list[str]:
    """Any form of a word counts, and so does its correction. All but the tags is escaped."""
    if not match:
        return list(map(escape, titles))
    wanted = {term for w in match.query.rewrites for word in w.words for term in word.matches}
    respelt = match.lexicon.terms(" ".join(match.query.corrections.values()).split())
    wanted = (wanted | set(respelt.tolist())) - {MISSING}
    pieces = list(map(_WORD.split, titles))  # Every second one is a word.
    words = list({word for own in pieces for word in own[1::2]})
    parts = match.stores.encoder.normalizer.split(words).by_text()
    terms = iter(match.lexicon.terms([part for own in parts for part in own]).tolist())
    marked = {
        word for word, own in zip(words, parts, strict=True) if wanted & {next(terms) for _ in own}
    }
    return [
        "".join(escape(piece).join(tags) if piece in marked else escape(piece) for piece in own)
        for own in pieces
    ]
