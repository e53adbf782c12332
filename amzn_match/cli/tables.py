"""Search results as text for a terminal."""

import re
from collections.abc import Iterable


def format_hits(hits: Iterable[tuple[str, str, float]]) -> str:
    rows = [
        (str(rank), f"{score:.4g}", _printable(product_id), _printable(title))
        for rank, (product_id, title, score) in enumerate(hits, 1)
    ]
    if not rows:
        return "No results."
    rows.insert(0, ("rank", "score", "product_id", "title"))
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    return "\n".join("  ".join([*map(str.ljust, row, widths), row[-1]]) for row in rows)


def _printable(text: str) -> str:
    """A title's control characters must not reach the terminal as commands."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
