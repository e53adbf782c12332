"""Puts our ranking into the query of OpenSearch or Elasticsearch."""

from collections.abc import Sequence
from typing import Any

# Above any score of the engine's own, and small enough for a float32 to tell the ranks apart.
_TOP_SCORE = 1_000_000


def ranked_query(product_ids: Sequence[str], own_query: Any = None) -> dict[str, Any]:
    """Matches these documents first, in this order, and then what the engine's own query finds."""
    ranked = [
        {"constant_score": {"filter": {"ids": {"values": [name]}}, "boost": _TOP_SCORE - rank}}
        for rank, name in enumerate(product_ids)
    ]
    return {"dis_max": {"queries": [*ranked, own_query or {"match_none": {}}]}}
