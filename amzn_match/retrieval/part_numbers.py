"""Finds the products whose part number or id a query spells out, whatever its punctuation."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.encoder import Encoder
from amzn_match.retrieval.lexical import LexicalIndex
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.products import members

_MIN_CHARACTERS = 4
# A code that more products share, such as "xbox 360", names a kind of product and not a part.
_MAX_PRODUCTS = 20
_MAX_WORDS = 8
# Among other words, "1000 w" and "12 x 24" are sizes. A part number is long or starts with letters.
_UNMISTAKABLE = re.compile(r"[^\W\d]+\d{3}.*|[^\W\d]+\d+[^\W\d]+\d.*|\d{6}.*")
_CODE = r"[0-9０-９]"


def index_part_numbers(catalog: pa.Table, encoder: Encoder) -> Lookup:
    """Indexes ids, barcodes, and each piece of a product's text that has a digit and no space."""
    pieces = pc.utf8_split_whitespace(catalog["text"].combine_chunks())
    ids = catalog["product_id"].combine_chunks()
    sources = [
        (pieces.flatten(), pc.list_parent_indices(pieces).to_numpy()),
        (ids, np.arange(len(ids))),
        members(catalog["variants"]),
        members(catalog["codes"]),
    ]
    codes = pa.concat_arrays([texts.cast(pa.large_string()) for texts, _ in sources])
    products = np.concatenate([owners for _, owners in sources])
    wanted = pc.and_(
        pc.match_substring_regex(codes, _CODE),
        pc.greater_equal(pc.utf8_length(codes), _MIN_CHARACTERS),
    )
    distinct = codes.filter(wanted).dictionary_encode()
    keys = hash_texts(map(_compact, encoder.normalize(distinct.dictionary).to_pylist()))
    table = pa.table(
        {
            "key": keys[distinct.indices.to_numpy()],
            "product": products[wanted.to_numpy(zero_copy_only=False)].astype(np.int32),
        }
    )
    return Lookup.of(table.group_by(table.column_names).aggregate([]))


def find_part_numbers(query: str, codes: Lookup, lexical: LexicalIndex) -> np.ndarray:
    """The products of the longest part number in a normalised query."""
    words = query.split()
    for width in range(min(len(words), _MAX_WORDS), 0, -1):
        for start in range(len(words) - width + 1):
            piece = words[start : start + width]
            code = "".join(piece)
            if len(code) >= _MIN_CHARACTERS and (piece == words or _UNMISTAKABLE.fullmatch(code)):
                products = codes.find(code)["product"]
                is_rare = 0 < len(products) <= _MAX_PRODUCTS
                if is_rare and len(lexical.products_with_all(piece)) <= _MAX_PRODUCTS:
                    return products
    return np.zeros(0, np.int32)


def _compact(normalized: str) -> str:
    return normalized.replace(" ", "")
