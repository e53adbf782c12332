"""The one idea of "the same query": spellings that the model reads as the same words.

`F1: 2011` and `f1 2011` are counted together, held out together, and share one history.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.features.text import normalize_all
from amzn_match.hashing import hash_texts

# Most queries are like this, and normalising would leave them as they are.
_NORMAL = r"^(?:[a-z]+|[0-9]+)(?: (?:[a-z]+|[0-9]+))*$"


def query_keys(queries: pa.Array) -> np.ndarray:
    """A hash of each query's words."""
    queries = queries.cast(pa.large_string())
    is_other = pc.invert(pc.match_substring_regex(queries, _NORMAL))
    words = pc.replace_with_mask(queries, is_other, normalize_all(queries.filter(is_other)))
    return hash_texts(words.to_pylist())


def with_one_spelling(table: pa.Table, weights: np.ndarray | None = None) -> pa.Table:
    """Respells the `query` column, so that each query has only its commonest spelling."""
    encoded = table["query"].combine_chunks().dictionary_encode()
    spellings, spelling_of_row = encoded.dictionary, encoded.indices.to_numpy()
    keys = query_keys(spellings)
    # The blank query of an event that awaits attribution is not the query `???`.
    keys = np.where(pc.binary_length(spellings).to_numpy() > 0, keys, 0)
    uses = np.bincount(spelling_of_row, weights, len(spellings))
    order = np.lexsort((pc.rank(spellings).to_numpy(), -uses, keys))
    commonest = order[np.searchsorted(keys[order], keys)]
    respelt = spellings.take(commonest[spelling_of_row])
    return table.set_column(table.column_names.index("query"), "query", respelt)
