"""The one idea of "the same query": spellings that the model reads as the same words.

`F1: 2011` and `f1 2011` are counted together, held out together, and share one history.
"""

import itertools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.readers.cells import is_blank
from amzn_match.text.columns import normalize_column

_MAX_REMEMBERED = 1 << 20
# Most of a batch's queries are those of the batch before.
_remembered: dict[str, int] = {}


def query_keys(queries: pa.Array) -> np.ndarray:
    """A hash of each query's words."""
    if len(_remembered) > _MAX_REMEMBERED:
        forget_queries()
    known, texts = _remembered, queries.to_numpy(zero_copy_only=False)
    keys = np.fromiter(map(known.get, texts, itertools.repeat(0)), np.uint64, len(texts))
    if len(new := np.flatnonzero(keys == 0)):
        keys[new] = hash_texts(normalize_column(queries.take(new)).to_pylist())
        known.update(zip(texts[new], keys[new].tolist(), strict=True))
    return keys


def forget_queries() -> None:
    _remembered.clear()


def with_one_spelling(table: pa.Table, weights: np.ndarray | None = None) -> pa.Table:
    """Respells the `query` column, so that each query has only its commonest spelling."""
    encoded = table["query"].combine_chunks().dictionary_encode()
    spellings, spelling_of_row = encoded.dictionary, encoded.indices.to_numpy()
    # The blank query of an event that awaits attribution is not the query `???`.
    keys = np.where(is_blank(spellings), np.uint64(0), query_keys(spellings))
    if len(pc.unique(keys)) == len(keys):
        return table
    uses = np.bincount(spelling_of_row, weights, len(spellings))
    order = np.lexsort((pc.rank(spellings).to_numpy(), -uses, keys))
    commonest = order[np.searchsorted(keys[order], keys)].astype(np.int32)
    respelt = pa.DictionaryArray.from_arrays(commonest[spelling_of_row], spellings, safe=False)
    place = table.column_names.index("query")
    return table.set_column(place, "query", respelt.cast(table["query"].type))
