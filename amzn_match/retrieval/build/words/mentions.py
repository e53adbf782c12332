"""Tells a product that is a dress from one that only goes well with a dress."""

import numpy as np
import scipy.sparse as sp

from amzn_match.retrieval.build.words.phrases import CatalogWords
from amzn_match.retrieval.stores.lexical import ASIDE, FITTING, PASSING
from amzn_match.retrieval.stores.product_words import COMPANION, HEAD, NEGATED, PURPOSE
from amzn_match.schema import OTHER_FIELDS
from amzn_match.text import grammar

_TITLE, _TAGS, _DESCRIPTION = 0, *(1 + OTHER_FIELDS.index(n) for n in ("tags", "description"))
_MIN_HEADED_PRODUCTS, _MIN_HEAD_SHARE = 3, 0.15


def rate_mentions(
    catalog: CatalogWords,
    roles: np.ndarray,
    terms: np.ndarray,
    postings: sp.csr_array,
    language: str,
) -> np.ndarray:
    """For each posting, how far the product is what the term names.

    Of a kind of product, such as `dress`, a description makes a PASSING mention. A tag, `Belt for
    dresses` and `Dress shirt` make an ASIDE. Any mention of a term such as `silk` is FITTING.
    """
    term_of_each, in_title = terms[catalog.words], catalog.fields == _TITLE
    is_kind = _names_a_kind(catalog, roles, term_of_each, postings.shape[0])[term_of_each]
    is_aside = (catalog.fields == _TAGS) | (
        in_title & (roles & (PURPOSE | COMPANION | NEGATED) > 0)
    )
    if language not in grammar.HEAD_FIRST_LANGUAGES:
        goes_on = is_kind & ~catalog.starts_phrase & ~catalog.among(grammar.BUNDLE_WORDS)
        is_aside |= in_title & np.roll(goes_on, -1)
    levels = np.where(catalog.fields == _DESCRIPTION, PASSING, np.where(is_aside, ASIDE, FITTING))
    levels[~is_kind] = FITTING

    # A posting gets a mark for each level that some mention reaches, and one for being there.
    marks = sp.csr_array(
        (np.ones(postings.nnz, np.uint8), postings.indices, postings.indptr), postings.shape
    )
    for where in (levels >= ASIDE, levels >= FITTING):
        pairs = term_of_each[where], catalog.products[where]
        marks += sp.csr_array((where[where], pairs), postings.shape)
    return marks.data - np.uint8(1)


def _names_a_kind(
    catalog: CatalogWords, roles: np.ndarray, term_of_each: np.ndarray, term_count: int
) -> np.ndarray:
    """For each term, whether it often heads a title's first phrase. `in Black` does not count."""
    is_first_word = np.diff(catalog.products, prepend=-1) != 0
    phrases = np.cumsum(catalog.starts_phrase, dtype=np.int32)
    is_head = (roles & HEAD > 0) & (phrases == np.maximum.accumulate(phrases * is_first_word))
    is_head &= ~np.roll(catalog.among({"in"}), 1)
    is_word = np.array([len(word) > 1 and word.isalpha() for word in catalog.spellings], bool)
    as_head = np.bincount(term_of_each[is_head & is_word[catalog.words]], minlength=term_count)
    in_titles = np.bincount(term_of_each[catalog.fields == _TITLE], minlength=term_count)
    return as_head >= np.maximum(_MIN_HEAD_SHARE * in_titles, _MIN_HEADED_PRODUCTS)
