"""The text rules for Arrow columns."""

import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.text.normalizer import Normalizer
from amzn_match.text.rules import RULES, TextRules


def normalize_column(texts: pa.Array | pa.ChunkedArray, rules: TextRules = RULES) -> pa.Array:
    """Each text's words, with single spaces between them."""
    words = Normalizer(rules).split(texts.to_pylist())
    spellings = pa.array(words.spellings(), pa.large_string())
    lists = pa.LargeListArray.from_arrays(words.offsets, spellings.take(words.ids))
    return pc.binary_join(lists, pa.scalar(" ", spellings.type))
