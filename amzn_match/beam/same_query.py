"""The one idea of "the same query": spellings that the model reads as the same words.

`F1: 2011` and `f1 2011` are counted together, held out together, and share one history.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.hashing import hash_texts
from amzn_match.readers.cells import is_blank
from amzn_match.text.columns import normalize_column

_MAX_REMEMBERED = 1 << 20


class SameQuery:
    """Remembers its answers, since most of a task's queries are those of the task before."""

    def __init__(self) -> None:
        self._keys: dict[str, int] = {}

    def keys(self, queries: pa.Array) -> np.ndarray:
        """A hash of each query's words."""
        known = self._keys = self._keys if len(self._keys) < _MAX_REMEMBERED else {}
        texts = queries.to_pylist()
        if new := [text for text in texts if text not in known]:
            hashes = hash_texts(normalize_column(pa.array(new)).to_pylist())
            known.update(zip(new, hashes.tolist(), strict=True))
        return np.fromiter(map(known.__getitem__, texts), np.uint64, len(texts))

    def with_one_spelling(self, table: pa.Table, weights: np.ndarray | None = None) -> pa.Table:
        """Respells the `query` column, so that each query has only its commonest spelling."""
        encoded = table["query"].combine_chunks().dictionary_encode()
        spellings, spelling_of_row = encoded.dictionary, encoded.indices.to_numpy()
        # The blank query of an event that awaits attribution is not the query `???`.
        keys = np.where(is_blank(spellings), np.uint64(0), self.keys(spellings))
        if len(pc.unique(keys)) == len(keys):
            return table
        uses = np.bincount(spelling_of_row, weights, len(spellings))
        order = np.lexsort((pc.rank(spellings).to_numpy(), -uses, keys))
        commonest = order[np.searchsorted(keys[order], keys)]
        respelt = spellings.take(commonest[spelling_of_row])
        return table.set_column(table.column_names.index("query"), "query", respelt)
