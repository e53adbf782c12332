"""Scores the candidates that another engine found."""

from collections.abc import Sequence

import numpy as np

from amzn_match.retrieval.offers.offers import Offers
from amzn_match.retrieval.ranking.match import Match
from amzn_match.retrieval.stores.selection import union
from amzn_match.schema import Tower


def score_documents(match: Match, offers: Offers, documents: Sequence[str]) -> np.ndarray:
    """From 0 to 1. A document that is a product's id or title gets that product's hybrid score.

    Of any other text only the cosine is known. Among products, it gets the score that products
    with such a cosine have.
    """
    stores, vector = match.stores, match.query.rewrites[0].vector
    found = [_product(document.strip(), match, offers) for document in documents]
    rows, scores = np.array(found, np.int64), np.zeros(len(documents))
    unknown = [document for document, row in zip(documents, found, strict=True) if row < 0]
    scores[rows < 0] = stores.encoder.encode(unknown, Tower.PRODUCT) @ vector
    if len(unknown) == len(documents):
        return scores.clip(0, 1)
    products = union(rows[rows >= 0], match.candidates("hybrid"))
    own, _, cosines, _ = match.judge(products)
    scores[rows < 0] = np.interp(scores[rows < 0], np.sort(cosines), np.sort(own))
    scores[rows >= 0] = own[products.searchsorted(rows[rows >= 0])]
    return scores / max(own.max(), 1)


def _product(document: str, match: Match, offers: Offers) -> int:
    products = offers.products_of(document)
    products = products if len(products) else match.stores.products.by_title.find(document)
    return int(products[0]) if len(products) and document else -1
