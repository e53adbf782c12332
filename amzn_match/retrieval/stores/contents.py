"""All that an index holds."""

import dataclasses

from amzn_match.artifacts.arrays import Arrays
from amzn_match.retrieval.stores.attributes import Attributes
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.lexical import LexicalIndex
from amzn_match.retrieval.stores.lookup import Behavior, Lookup
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.products import Products
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.retrieval.stores.word_vectors import WordVectors

ARRAY_STORES: dict[str, type[Arrays]] = {
    "products": Products,
    "word_vectors": WordVectors,
    "lexical": LexicalIndex,
    "spellings": Spellings,
    "part_numbers": Lookup,
    "behavior": Behavior,
    "attributes": Attributes,
}


@dataclasses.dataclass(frozen=True)
class Stores:
    encoder: Encoder
    language: str
    vectors: VectorIndex
    products: Products
    word_vectors: WordVectors
    lexical: LexicalIndex
    spellings: Spellings
    """The catalogue's words that are all letters, the most common first."""
    part_numbers: Lookup
    behavior: Behavior
    attributes: Attributes
