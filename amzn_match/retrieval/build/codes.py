"""The stores that find a product by its id, SKU, barcode or part number."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.retrieval.build.catalog import members
from amzn_match.retrieval.lookup import Lookup, Prefixes
from amzn_match.retrieval.query.part_numbers import MIN_CODE_CHARACTERS, code_key, exact_key
from amzn_match.text.columns import normalize_column
from amzn_match.text.rules import TextRules

_MAX_PARTS = 8


def build_codes(catalog: pa.Table, rules: TextRules) -> tuple[Lookup, Prefixes]:
    """Indexes the products' own codes, and each piece of a text that has a digit and no space."""
    ids = catalog["product_id"].combine_chunks(), np.arange(len(catalog))
    own = _pairs(ids, members(catalog["variants"]), members(catalog["codes"]))
    pieces = _pairs(members(pc.utf8_split_whitespace(catalog["text"])))
    is_long = pc.greater_equal(pc.utf8_length(pieces["code"]), MIN_CODE_CHARACTERS)
    pieces = pieces.filter(pc.and_(pc.match_substring_regex(pieces["code"], r"\p{Nd}"), is_long))
    pairs = pa.concat_tables([own, pieces]).group_by(own.column_names).aggregate([])
    codes = pairs["code"].combine_chunks().dictionary_encode()
    words, products = normalize_column(codes.dictionary, rules), pairs["product"].to_numpy()

    compact = pc.replace_substring(words, " ", "").to_pylist()
    keys = [
        hash_texts(map(code_key, compact))[codes.indices.to_numpy()],
        hash_texts(map(exact_key, own["code"].to_pylist())),
    ]
    whole = pa.table(
        {"key": np.concatenate(keys), "product": np.append(products, own["product"].to_numpy())}
    )
    whole = whole.group_by(whole.column_names).aggregate([])
    lookup = Lookup.of(whole["key"].to_numpy(), whole["product"].to_numpy())
    return lookup, _tails(words.take(codes.indices), products)


def _pairs(*sources: tuple[pa.Array, np.ndarray]) -> pa.Table:
    codes = pa.concat_arrays([codes.cast(pa.large_string()) for codes, _ in sources])
    products = np.concatenate([products for _, products in sources]).astype(np.int32)
    return pa.table({"code": codes, "product": products})


def _tails(words: pa.Array, products: np.ndarray) -> Prefixes:
    """`kt lmp 204` is stored as `ktlmp204` and `lmp204`, so that any part of it starts a tail."""
    texts, owners = [], []
    for _ in range(_MAX_PARTS):
        tails = pc.replace_substring(words, " ", "")
        is_long = pc.utf8_length(tails).to_numpy() >= MIN_CODE_CHARACTERS
        tails = tails.filter(is_long).cast(pa.large_binary()).to_numpy(False)
        texts.append(tails.astype(f"S{Prefixes.WIDTH}"))
        owners.append(products[is_long])
        words = pc.replace_substring_regex(
            words.filter(is_long), "^[^ ]* ?", "", max_replacements=1
        )
        products = owners[-1]
    tails, products = np.concatenate(texts), np.concatenate(owners)
    order = np.lexsort((products, tails))
    return Prefixes(tails[order], products[order])
