"""Splits the catalogue into words, and tells each one's product, field and role."""

from collections.abc import Container
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.retrieval.build.catalog import members
from amzn_match.retrieval.stores import product_words
from amzn_match.schema import OTHER_FIELDS
from amzn_match.text import grammar
from amzn_match.text.normalizer import Normalizer

# Each break has a space in it, so that it changes no word. A clause is one or more phrases.
_CLAUSE_BREAK, _PHRASE_BREAK = r"\s[-–—/|]+\s|[;:)\]]\s|\s[(\[]", ", "


class CatalogWords(NamedTuple):
    """All but `spellings` have an entry for each occurrence, by product and then by field."""

    spellings: list[str]
    """The commonest first."""
    words: np.ndarray
    products: np.ndarray
    fields: np.ndarray
    """0 for the title, and then OTHER_FIELDS."""
    starts_clause: np.ndarray
    starts_phrase: np.ndarray

    def among(self, wanted: Container[str]) -> np.ndarray:
        """For each occurrence, whether it is one of these words."""
        return np.array([spelling in wanted for spelling in self.spellings], bool)[self.words]


def split_catalog(catalog: pa.Table, normalizer: Normalizer) -> CatalogWords:
    clauses, owners = members(pc.split_pattern_regex(_titles(catalog), _CLAUSE_BREAK))
    phrases, clause_of_phrase = members(
        pc.split_pattern(pa.chunked_array([clauses]), _PHRASE_BREAK)
    )
    parts = [(phrases, owners[clause_of_phrase])]
    for name in OTHER_FIELDS:
        filled = np.flatnonzero(pc.binary_length(catalog[name]).fill_null(0).to_numpy())
        parts.append((catalog[name].take(filled).combine_chunks(), filled))
    texts = pa.concat_arrays([texts.cast(pa.large_string()) for texts, _ in parts])
    products = np.concatenate([owners for _, owners in parts]).astype(np.int32)
    fields = np.repeat(np.arange(len(parts), dtype=np.int8), [len(owners) for _, owners in parts])
    order = np.argsort(products, kind="stable")

    split = normalizer.with_pairs(normalizer.split(texts.take(order).to_pylist()))
    by_count = np.argsort(-np.bincount(split.ids), kind="stable")
    spellings, phrase_of_each = split.spellings(), split.text_of_each()
    clause_of_phrase = np.append(clause_of_phrase, np.arange(len(phrases), len(texts)))
    return CatalogWords(
        [spellings[word] for word in by_count.tolist()],
        np.argsort(by_count).astype(np.int32)[split.ids],
        products[order][phrase_of_each],
        fields[order][phrase_of_each],
        np.diff(clause_of_phrase[order][phrase_of_each], prepend=-1) != 0,
        np.diff(phrase_of_each, prepend=-1) != 0,
    )


def _titles(catalog: pa.Table) -> pa.ChunkedArray:
    """`Acme - Dock` is read as `Acme Dock`, since a brand is not what a product is."""
    if catalog["tags"].null_count:  # A product of format 2 has one text, which counts as its title.
        return pc.if_else(pc.is_null(catalog["tags"]), catalog["text"], catalog["title"])
    titles, start = catalog["title"], rf"^(.*?)(?:{_CLAUSE_BREAK})"
    first_clauses = pc.replace_substring_regex(titles, f"{start}.*", r"\1")
    is_brand = pc.equal(pc.utf8_lower(first_clauses), pc.utf8_lower(catalog["brand"]))
    joined = pc.replace_substring_regex(titles, start, r"\1 ", max_replacements=1)
    return pc.if_else(is_brand, joined, titles)


def find_roles(catalog: CatalogWords, language: str) -> np.ndarray:
    """Each occurrence's role, as `product_words` describes it."""
    starts, in_title = catalog.starts_phrase, catalog.fields == 0
    is_purpose_word = catalog.among(grammar.PURPOSE_WORDS) & ~starts
    is_companion_word = catalog.among(grammar.COMPANION_WORDS) & ~starts
    is_purpose = _from_there_on(is_purpose_word, catalog.starts_clause)
    is_companion = _from_there_on(is_companion_word, starts)
    if language in grammar.HEAD_FIRST_LANGUAGES:
        is_head = starts
    else:
        is_head = np.roll(starts | is_purpose_word | is_companion_word, -1)
        is_number = np.array([word[0].isdigit() for word in catalog.spellings], bool)[catalog.words]
        is_head |= np.roll(is_head & is_number, -1)  # As in `iPad 2`.
    is_negated = np.roll(catalog.among(grammar.NEGATING_PREFIXES), 1) & ~starts
    is_negated |= np.roll(catalog.among(grammar.NEGATING_SUFFIXES) & ~starts, -1)
    roles = {
        product_words.IN_TITLE: in_title,
        product_words.HEAD: in_title & is_head & ~is_purpose & ~is_companion,
        product_words.PURPOSE: is_purpose,
        product_words.COMPANION: is_companion,
        product_words.NEGATED: is_negated,
    }
    return sum(has * np.uint8(role) for role, has in roles.items())  # type: ignore[return-value]


def _from_there_on(is_marked: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Extends each mark up to the next start."""
    marks = np.cumsum(is_marked, dtype=np.int32)
    return marks > np.maximum.accumulate(marks * starts)
