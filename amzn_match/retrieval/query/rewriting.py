"""The other ways in which hybrid search reads a query's words."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from amzn_match.retrieval.query import spelling
from amzn_match.retrieval.query.lexicon import Lexicon, Word
from amzn_match.text import grammar
from amzn_match.text.hash_table import MISSING

_MAX_REWRITES = 4
_MIN_LOG_PRIOR = -3.0
# A real word is as likely to be meant as a completion that so many products have.
_REAL_WORD_COUNT = 30
_ALIAS_LOG_PRIOR = -0.3
_MAX_ARTICLE_LETTERS = 2


class Exclusion(NamedTuple):
    """What `without sleeves` asks for."""

    term: int
    negated_terms: np.ndarray
    """Those of words such as `sleeveless`."""


class _Replacement(NamedTuple):
    start: int
    stop: int
    text: str
    log_prior: float


def split_exclusion(words: list[Word], lexicon: Lexicon) -> tuple[list[Word], Exclusion | None]:
    """Takes `without X` out of a query that also says what it wants."""
    for place in range(1, len(words) - 1):
        if words[place].text in grammar.WITHOUT_WORDS:
            named = place + 1
            named += len(words[named].text) <= _MAX_ARTICLE_LETTERS and named + 1 < len(words)
            text = words[named].text
            forms = itertools.product((text, text[:-1]), grammar.NEGATING_SUFFIXES)
            terms = lexicon.terms(list(map("".join, forms)))
            exclusion = Exclusion(words[named].term, terms[terms != MISSING])
            return words[:place] + words[named + 1 :], exclusion
    return words, None


def rewrite(
    words: list[Word], is_finished: bool, lexicon: Lexicon
) -> tuple[list[tuple[list[Word], float]], dict[str, str]]:
    """The likeliest wording and a few others, each with its log-odds against the likeliest.

    The last word may be half-typed, unless the query `is_finished`. Also returns what each
    misspelt word was taken for.
    """
    words = _without_labels(words, lexicon)
    fixes: list[_Replacement] = []
    respelt: dict[str, str] = {}
    options = [*_quantities(words, lexicon), *_joins(words, lexicon)]
    unknown = [place for place, word in enumerate(words) if word.may_be_misspelt]
    for place, word in enumerate(words):
        is_last = place == len(words) - 1 and not is_finished
        if word.synonym:
            options.append(_Replacement(place, place + 1, *word.synonym))
        if word.aliases:
            alias = _Replacement(place, place + 1, word.aliases[0], _ALIAS_LOG_PRIOR)
            (fixes if word.term == MISSING else options).append(alias)
        elif word.term == MISSING and (compound := _commonest_ending_in(word)):
            options.append(_Replacement(place, place + 1, compound, _ALIAS_LOG_PRIOR))
            options += _completions(words, lexicon) if is_last else []
        elif place in unknown[: spelling.MAX_RESPELT_WORDS]:
            others = words[:place] + words[place + 1 :]
            scored = spelling.corrections(word, others, lexicon, is_last)
            found = [_Replacement(place, place + 1, text, odds) for odds, text in scored]
            fixes += found[:1]
            respelt.update((word.text, fix.text) for fix in found[:1])
            options += found[1:] if is_last else []
            if found and word.compounds:
                options.append(_Replacement(place, place + 1, word.text, 0))
        elif is_last and (word.may_be_half_typed or _ends_in_a_stray_word(words, lexicon)):
            options += _completions(words, lexicon)
    options = [option for option in options if option.log_prior >= _MIN_LOG_PRIOR]
    options.sort(key=lambda option: -option.log_prior)
    wordings = [
        (_replaced(words, [o, *fixes], lexicon), o.log_prior) for o in options[: _MAX_REWRITES - 1]
    ]
    return [(_replaced(words, fixes, lexicon), 0.0), *wordings], respelt


def _replaced(words: list[Word], replacements: list[_Replacement], lexicon: Lexicon) -> list[Word]:
    """Where replacements overlap, the first counts."""
    if not replacements:
        return words
    texts: dict[int, str] = {}
    for start, stop, text, _ in reversed(replacements):
        texts |= dict.fromkeys(range(start, stop), "") | {start: text}
    return lexicon.look_up(" ".join(texts.get(at, w.text) for at, w in enumerate(words)).split())


def _commonest_ending_in(word: Word) -> str | None:
    return next((compound for compound in word.compounds if compound.endswith(word.text)), None)


def _without_labels(words: list[Word], lexicon: Lexicon) -> list[Word]:
    """`size 38` becomes `38` where that is a product's size, since its text lacks the label."""
    labels = {
        place
        for place, (name, value) in enumerate(itertools.pairwise(words))
        if lexicon.offers.has_label(name.text, value.text)
    }
    return [word for place, word in enumerate(words) if place not in labels] if labels else words


def _ends_in_a_stray_word(words: list[Word], lexicon: Lexicon) -> bool:
    """Whether the last word is rare and never with the others, as in `silver ne`."""
    if len(words) < 2 or words[-1].frequency > _REAL_WORD_COUNT or not words[-1].text.isalpha():
        return False
    return not _count_with_all(words, lexicon)


def _count_with_all(words: list[Word], lexicon: Lexicon) -> int:
    """How many products have every one of these words."""
    return len(lexicon.stores.lexical.products_with_all(np.array([word.term for word in words])))


def _completions(words: list[Word], lexicon: Lexicon) -> Iterator[_Replacement]:
    """For a last word that may also be whole."""
    *others, last = words
    as_typed = last.frequency or _REAL_WORD_COUNT
    if others:  # Completions are counted among the products that have the other words.
        as_typed = _count_with_all(words, lexicon) + 1
    for text, count in spelling.completions(last.text, others, lexicon).items():
        yield _Replacement(len(others), len(words), text, math.log(count / (count + as_typed)))


def _quantities(words: list[Word], lexicon: Lexicon) -> Iterator[_Replacement]:
    """`330 ml` as the catalogue's `0.33 l`."""
    for place, (number, unit) in enumerate(itertools.pairwise(words)):
        if quantity := grammar.canonical_quantity(number.text, unit.text):
            for text in lexicon.stores.aliases.find(quantity):
                if text != f"{number.text} {unit.text}":
                    yield _Replacement(place, place + 2, text, _ALIAS_LOG_PRIOR)


def _joins(words: list[Word], lexicon: Lexicon) -> Iterator[_Replacement]:
    """`dish washer` as `dishwasher`, if more products have that than have both words."""
    for place, (left, right) in enumerate(itertools.pairwise(words)):
        text = left.text + right.text
        if text.isalpha() and lexicon.stores.encoder.tokenizer.knows(text):
            joined = lexicon.stores.lexical.frequency(lexicon.terms([text])[0])
            if joined > _count_with_all([left, right], lexicon):
                yield _Replacement(place, place + 2, text, _ALIAS_LOG_PRIOR)
