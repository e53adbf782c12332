"""What every engine's files are made from."""

import dataclasses
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

_CHUNK_PRODUCTS = 1 << 14


@dataclasses.dataclass(frozen=True)
class ProductVectors:
    products: pa.Table
    """product_id and title."""
    vectors: np.ndarray
    model: str
    cutoff: float
    """The lowest cosine of a match."""

    @property
    def width(self) -> int:
        return self.vectors.shape[1]

    def chunks(self) -> Iterator[tuple[pa.Table, np.ndarray]]:
        """Without the zero vectors of products that have no words, which engines refuse."""
        for start in range(0, len(self.products), _CHUNK_PRODUCTS):
            vectors = self.vectors[start : start + _CHUNK_PRODUCTS].astype(np.float32)
            usable = vectors.any(axis=1)
            yield self.products[start : start + _CHUNK_PRODUCTS].filter(usable), vectors[usable]
