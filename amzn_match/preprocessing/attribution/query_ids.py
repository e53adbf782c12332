"""Joins events to the search that their query id names."""

import numpy as np
import pyarrow as pa

from amzn_match.preprocessing.attribution.pages import BLANK, NEVER, Pages, spelt
from amzn_match.preprocessing.grouping import is_first, is_in, numbered
from amzn_match.readers.logs.events import NO_ID, SEARCH
from amzn_match.readers.logs.times import NO_TIME
from amzn_match.schema import Event


def choices_among_hits(table: pa.Table) -> tuple[int, int]:
    """How many searches have impressions and a choice, and in how many the choice was shown."""
    pages = Pages(table)
    search, count = numbered(pages["search"])
    is_shown = pages.event == Event.IMPRESSION
    is_chosen = pages.is_on_product & ~is_shown
    pairs, shown = pages.with_product(search), np.flatnonzero(pages.spread(is_shown))
    shown_choices = pages.page[shown[is_in(pairs[shown], pairs[pages.spread(is_chosen)])]]
    has_hits, has_choice, has_shown_choice = (
        np.bincount(search[own], minlength=count) > 0
        for own in (is_shown, is_chosen, shown_choices)
    )
    return int((has_hits & has_choice).sum()), int(has_shown_choice.sum())


def by_query_id(table: pa.Table) -> pa.Table:
    """Gives events their search's query, visitor and time, and keeps one of each that repeats.

    Its pages add `searched`, the search's time, and `is_matched`: whether the id is a search's.
    """
    pages = Pages(table)
    search, count = numbered(pages["search"])
    query, texts = pages.ranked_queries()
    time, visitor = pages.time, pages["visitor"]
    is_logged = (np.bincount(search[~pages.is_on_product], minlength=count) > 0)[search]

    # A search without a row of its own is known by those of its events that have a query.
    tells = np.flatnonzero(np.where(is_logged, ~pages.is_on_product, query != BLANK))
    preferences = (query[tells] == BLANK, pages.event[tells] != SEARCH, ~time[tells])
    best = tells[is_first(search[tells], *preferences, -query[tells])]
    queries, is_matched = np.full(count, BLANK, query.dtype), np.zeros(count, bool)
    queries[search[best]], is_matched[search[best]] = query[best], True
    visitors, starts = np.zeros(count, visitor.dtype), np.full(count, NEVER)
    np.maximum.at(visitors, search[tells], visitor[tells])
    timed = tells[time[tells] != NO_TIME]
    np.minimum.at(starts, search[timed], time[timed])
    start = np.where(starts[search] == NEVER, time, starts[search])

    # Without a row of its own, an id may stand for a text and not for one search.
    may_repeat = pages.spread(is_logged & pages.is_on_product)
    is_kept = pages.firsts(pages.with_action(search), may_repeat, time, pages["row"])
    sizes = pages.sizes - np.bincount(pages.page[~is_kept], minlength=len(search))
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    joined = {name: pages.table[name] for name in ("event", "count", "order", "row")} | {
        "products": pa.ListArray.from_arrays(offsets, pages.product[is_kept]),
        "query": spelt(np.where(query == BLANK, queries[search], query), texts),
        "time": np.where(time == NO_TIME, start, time),
        "visitor": np.where((visitor == NO_ID) & is_logged, visitors[search], visitor),
        "searched": np.where(is_logged, start, time),
        "is_matched": is_matched[search],
    }
    return pa.table(joined).filter(sizes > 0)


def without_query_id(table: pa.Table) -> pa.Table:
    """Events that name no search, with the columns that `by_query_id` gives."""
    table = table.drop_columns("search").append_column("searched", table["time"])
    return table.append_column("is_matched", pa.repeat(True, len(table)))
