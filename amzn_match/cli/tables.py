"""Search results as text for a terminal."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from amzn_match.config import SearchSettings
from amzn_match.filters import parse_filters
from amzn_match.schema import IN_STOCK, PRICE, spelling_key

if TYPE_CHECKING:
    from amzn_match.retrieval.results.page import Page

_VALUES_SHOWN = 12


def format_page(page: Page, settings: SearchSettings) -> str:
    """The hits come first. They show the price, the stock, and the fields that the flags name."""
    asked = [PRICE, IN_STOCK, (settings.sort or "").partition(":")[0], *settings.facets]
    keys = set(map(spelling_key, asked + [each.name for each in parse_filters(settings.filter)]))
    names = sorted({name for hit in page.hits for name in hit.fields if spelling_key(name) in keys})
    rows = [
        [rank, f"{hit.score:.4g}", hit.product_id, *map(hit.fields.get, names), hit.title]
        for rank, hit in enumerate(page.hits, settings.offset + 1)
    ]
    lines = _table([["rank", "score", "product_id", *names, "title"], *rows]) if rows else []
    lines.append(f"{page.total:,} result{'s' * (page.total > 1)}." if page.total else "No results.")
    if page.corrected_query:
        lines.append(f"Searched for {page.corrected_query!r}. --as_typed turns that off.")
    if page.inferred_filters:
        lines.append(f"The query asks for {', '.join(page.inferred_filters)}.")
    lines += [f"{name} runs from {_range(bounds)}." for name, bounds in page.bounds.items()]
    lines += [f"{name}: {_counts(counts)}" for name, counts in page.facets.items() if counts]
    lines += [f"Rule on {rule}" for rule in page.rules]
    return "\n".join(map(_printable, lines))


def format_filters(filters: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [
        [name, own["kind"], _counts(own["values"], 5) if "values" in own else _range(own)]
        for name, own in filters.items()
        if own.get("values") or "min" in own
    ]
    return "\n".join(map(_printable, _table(rows))) if rows else "The index has no filters."


def _table(rows: Sequence[Sequence[object]]) -> list[str]:
    cells = [list(map(_cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [
        "  ".join([*map(str.ljust, row[:-1], widths[:-1], strict=True), row[-1]]) for row in cells
    ]


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(value)[:40]
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _range(bounds: Mapping[str, float]) -> str:
    return f"{bounds['min']:.12g} to {bounds['max']:.12g}"


def _counts(counts: Mapping[str, int], limit: int = _VALUES_SHOWN) -> str:
    shown = [f"{value} ({count:,})" for value, count in list(counts.items())[:limit]]
    return ", ".join(shown + ["..."] * (len(counts) > limit))


def _printable(text: str) -> str:
    """A title's control characters must not reach the terminal as commands."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)
