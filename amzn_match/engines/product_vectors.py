"""What every engine's files are made from."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.schema import Tower

_CHUNK_PRODUCTS = 1 << 14


@dataclasses.dataclass(frozen=True)
class ProductVectors:
    products: pa.Table
    """product_id, title and text."""
    encoder: Encoder
    model: str
    cutoff: float
    """The lowest cosine of a match."""

    @property
    def width(self) -> int:
        return self.encoder.width

    def chunks(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Without the zero vectors of products that have no words, which engines refuse."""
        for start in range(0, len(self.products), _CHUNK_PRODUCTS):
            products = self.products[start : start + _CHUNK_PRODUCTS]
            vectors = self.encoder.encode(products["text"].to_pylist(), Tower.PRODUCT)
            usable = vectors.any(axis=1)
            yield products.drop_columns("text").filter(usable), vectors[usable]
