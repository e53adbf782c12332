"""All that an index holds."""

import dataclasses

from amzn_match.artifacts.arrays import Arrays
from amzn_match.retrieval.lookup import Aliases, Behavior, Lookup, Phrases, Prefixes
from amzn_match.retrieval.offers.store import OfferStore
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.importance import Importance
from amzn_match.retrieval.stores.lexical import LexicalIndex
from amzn_match.retrieval.stores.near_words import Spellings
from amzn_match.retrieval.stores.product_words import ProductWords
from amzn_match.retrieval.stores.products import Products
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.text.hash_table import HashTable

ARRAY_STORES: dict[str, type[Arrays]] = {
    "products": Products,
    "words": ProductWords,
    "lexical": LexicalIndex,
    "importance": Importance,
    "spellings": Spellings,
    "dictionary": HashTable,
    "aliases": Aliases,
    "part_numbers": Lookup,
    "partial_codes": Prefixes,
    "behavior": Behavior,
    "offers": OfferStore,
    "phrases": Phrases,
}


@dataclasses.dataclass(frozen=True)
class Stores:
    encoder: Encoder
    language: str
    vectors: VectorIndex
    products: Products
    words: ProductWords
    lexical: LexicalIndex
    importance: Importance
    spellings: Spellings
    """The catalogue's words, in the order of `words`."""
    dictionary: HashTable
    """The language's common words."""
    aliases: Aliases
    part_numbers: Lookup
    partial_codes: Prefixes
    behavior: Behavior
    offers: OfferStore
    phrases: Phrases
