"""Finds the products whose id, SKU, barcode or part number a query spells, whole or in part."""

import re
from collections.abc import Iterator

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon

MIN_CODE_CHARACTERS = 4
# A code that more products share, such as "xbox 360", names a kind of product and not a part.
_MAX_PRODUCTS = 20
_MAX_WORDS, _MAX_PIECES = 8, 64
# Among other words, "1000 w" and "12 x 24" are sizes. A part number is long or starts with letters.
_UNMISTAKABLE = re.compile(r"[^\W\d]+\d{3}.*|[^\W\d]+\d+[^\W\d]+\d.*|\d{6}.*")
# Without a digit, only punctuation tells `ABCD-XY` from words.
_LETTER_CODE = re.compile(r"\w+(?:[-_./]\w*)+")
_LEADING_ZEROS = re.compile(r"^0+(?=\d{6,}$)")
_DIGIT = re.compile(r"\d")


def exact_key(code: str) -> str:
    """For a code as it is written. The sign keeps it apart from any `code_key`."""
    return f"={code.strip().casefold()}"


def code_key(compact: str) -> str:
    """For a code's words without spaces. A barcode is the same with any leading zeros."""
    return _LEADING_ZEROS.sub("", compact) if compact.startswith("0") else compact


def find_part_numbers(query: str, words: list[str], lexicon: Lexicon) -> np.ndarray:
    """The products whose own code is the whole query, or else those of its longest part number."""
    stores = lexicon.stores
    exact = stores.part_numbers.find(exact_key(query))
    # A shop may use a word such as `tent` as an id. That query still means all tents.
    is_plain_word = len(exact) and query.strip().isalpha() and len(lexicon.products_with_all(words))
    if 0 < len(exact) <= _MAX_PRODUCTS and not is_plain_word:
        return exact
    pieces = list(dict.fromkeys(map(tuple, _possible_codes(query, words))))[:_MAX_PIECES]
    for piece in pieces:
        products = stores.part_numbers.find(code_key("".join(piece)))
        is_rare = 0 < len(products) <= _MAX_PRODUCTS
        if is_rare and len(lexicon.products_with_all(piece)) <= _MAX_PRODUCTS:
            return products
    # Where products have the piece as words, those are the better answer.
    for piece in pieces:
        products = stores.partial_codes.find("".join(piece))
        if 0 < len(products) <= _MAX_PRODUCTS and not len(lexicon.products_with_all(piece)):
            return np.unique(products)
    return np.zeros(0, np.int32)


def _possible_codes(query: str, words: list[str]) -> Iterator[list[str]]:
    """Runs of the query's words, the longest first."""
    has_digit = _DIGIT.search(query)
    if (has_digit or _LETTER_CODE.fullmatch(query.strip())) and (
        len("".join(words)) >= MIN_CODE_CHARACTERS
    ):
        yield words
    for width in range(min(len(words) - 1, _MAX_WORDS) if has_digit else 0, 0, -1):
        for start in range(len(words) - width + 1):
            if _UNMISTAKABLE.fullmatch("".join(words[start : start + width])):
                yield words[start : start + width]
