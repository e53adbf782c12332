"""Finds the products whose part number or id a query spells out, whatever its punctuation."""

import re

import numpy as np

from amzn_match.retrieval.query.lexicon import Lexicon

MIN_CODE_CHARACTERS = 4
# A code that more products share, such as "xbox 360", names a kind of product and not a part.
_MAX_PRODUCTS = 20
_MAX_WORDS = 8
# Among other words, "1000 w" and "12 x 24" are sizes. A part number is long or starts with letters.
_UNMISTAKABLE = re.compile(r"[^\W\d]+\d{3}.*|[^\W\d]+\d+[^\W\d]+\d.*|\d{6}.*")
_DIGIT = re.compile(r"\d")


def find_part_numbers(query: str, lexicon: Lexicon) -> np.ndarray:
    """The products of the longest part number in a normalised query."""
    words = query.split() if _DIGIT.search(query) else []
    for width in range(min(len(words), _MAX_WORDS), 0, -1):
        for start in range(len(words) - width + 1):
            piece = words[start : start + width]
            code = "".join(piece)
            if len(code) >= MIN_CODE_CHARACTERS and (
                piece == words or _UNMISTAKABLE.fullmatch(code)
            ):
                products = lexicon.stores.part_numbers.find(code)
                is_rare = 0 < len(products) <= _MAX_PRODUCTS
                if is_rare and len(lexicon.products_with_all(piece)) <= _MAX_PRODUCTS:
                    return products
    return np.zeros(0, np.int32)
