"""Takes a limit such as `under 50` out of a query, as a filter."""

import math

import regex

from amzn_match.amounts import format_number, parse_number
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.schema import PRICE

_WORDS = {
    "<": "under|below|less than|cheaper than|unter|moins de|menos de|abaixo de|sotto|onder|<",
    "<=": "up to|at most|no more than|bis(?: zu)?|jusqu'à|hasta|até|fino a|<=",
    ">": "over|above|more than|über|plus de|más de|mais de|acima de|boven|>",
    ">=": "at least|>=",
}
_CURRENCY = r"(?:R?\p{Sc}|(?:usd|eur|gbp|dollars?|bucks|euros?|reais)\b)"
_AMOUNT = rf"(?:(?P<sign>{_CURRENCY})\s?)?(?P<number>\d+(?:[.,]\d+)*)(?:\s?(?P<sign>{_CURRENCY}))?"
_ONE_SIDED = "|".join(f"(?P<word{n}>{words})" for n, words in enumerate(_WORDS.values()))
_LIMIT = regex.compile(
    rf"(?<!\S)(?:(?:{_ONE_SIDED})\s*{_AMOUNT}"
    rf"|(?P<between>(?:between|zwischen|entre)\s+)?{_AMOUNT}\s*(?:-|–|to|and|und|et|y|e)\s*{_AMOUNT}"
    r")(?=[\s.!?]|$)",
    regex.IGNORECASE,
)
_DIGIT = regex.compile(r"\d")


def split_price_limit(query: str, lexicon: Lexicon) -> tuple[str, tuple[str, ...]]:
    """The rest of the query, and its filters.

    Without a currency, the number must end the query, so that `under 50 inch` stays a size. It
    also stays in `vitamins over 50`, if some title says so.
    """
    for found in _LIMIT.finditer(query) if _DIGIT.search(query) else ():
        numbers = [parse_number(text, decimal_mark="") for text in found.captures("number")]
        signs = [sign for n, sign in enumerate(_WORDS) if found[f"word{n}"]]
        is_last = not query[found.end() :].strip(" .!?")
        is_price = found["sign"] or (
            (signs or found["between"]) and is_last and not _is_in_a_title(found[0], lexicon)
        )
        if is_price and not any(map(math.isnan, numbers)):
            limits = zip(signs or (">=", "<="), map(format_number, sorted(numbers)), strict=True)
            # The space says that the last word is finished.
            rest = f"{query[: found.start()]}{query[found.end() :].strip(' .!?')} "
            return rest, tuple(f"{PRICE}{sign}{number}" for sign, number in limits)
    return query, ()


def _is_in_a_title(phrase: str, lexicon: Lexicon) -> bool:
    normalize = lexicon.stores.encoder.normalizer.normalize
    (words,) = normalize([phrase])
    if " " not in words:
        return False
    titles = lexicon.stores.products.titles.take(lexicon.products_with_all(words.split())[:100])
    return any(f" {words} " in f" {title} " for title in normalize(titles))
