"""Which search an event is credited to. An event without a query has '' for one.

No result depends on the order of the rows, which a shuffle does not keep.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.preprocessing.grouping import (
    NOT_FOUND,
    Timeline,
    is_first,
    is_in,
    is_repeated,
    numbered,
)
from amzn_match.preprocessing.pages import as_pages, page_sizes
from amzn_match.preprocessing.visitor_sets import visitor_bits
from amzn_match.readers.logs.events import BROWSE, NO_ID, OTHER_LIST, SEARCH
from amzn_match.readers.logs.times import DAY, MINUTE, NO_TIME, SECOND
from amzn_match.schema import Event

REPEAT = "repeats a visitor's event"
NO_SEARCH = "no search showed or led to the product"
UNKNOWN_QUERY_ID = "query_id matches no search"
ORPHAN_REASONS = {True: NO_SEARCH, False: UNKNOWN_QUERY_ID}
"""By whether the event's query id, if it has one, is that of a search."""

# For so long after a search, impressions and clicks that name no search are taken to be its own.
_LEAD = 30 * MINUTE
_BLANK = 0
_NEVER = np.iinfo(np.int64).max


class _Pages:
    """A table's columns in NumPy, and a row for each product of each page."""

    def __init__(self, table: pa.Table) -> None:
        self.table = as_pages(table).combine_chunks()
        self.event, self.time = self["event"], self["time"]
        self.is_on_product = self.event < SEARCH
        self.sizes = page_sizes(self.table)
        self.product = self.table["products"].combine_chunks().flatten().to_numpy()
        self.page = np.repeat(np.arange(len(self.table)), self.sizes)
        self._products = int(self.product.max(initial=0)) + 2  # A search's product is -1.

    def __getitem__(self, name: str) -> np.ndarray:
        return self.table[name].to_numpy()

    def ranked_queries(self) -> tuple[np.ndarray, pa.Array]:
        """Each page's place among the sorted queries, of which the first is the blank one."""
        queries = self.table["query"].combine_chunks().dictionary_encode()
        order = pc.sort_indices(queries.dictionary)
        texts, ranks = queries.dictionary.take(order), np.argsort(order).astype(np.int32)
        if texts[0].as_py():
            texts, ranks = pa.concat_arrays([pa.array([""], texts.type), texts]), ranks + 1
        return ranks[queries.indices.to_numpy()], texts

    def spread(self, of_pages: np.ndarray) -> np.ndarray:
        return np.repeat(of_pages, self.sizes)

    def with_product(self, groups: np.ndarray) -> np.ndarray:
        """One number for each event's (group, product), given each page's group."""
        return self.spread(groups * self._products + 1) + self.product

    def with_action(self, groups: np.ndarray) -> np.ndarray:
        """One number for each event's (group, event, product), given each page's group."""
        return self.with_product(groups * (OTHER_LIST + 1) + self.event)

    def firsts(self, actions: np.ndarray, among: np.ndarray, *order_by: np.ndarray) -> np.ndarray:
        """Whether each event is the first of its action. Those not `among` them all are."""
        rows, is_kept = np.flatnonzero(among), np.ones(len(self.page), bool)
        rows = rows[is_repeated(actions[rows])]
        is_kept[rows] = is_first(actions[rows], *(each[self.page[rows]] for each in order_by))
        return is_kept


def _spelt(ranks: np.ndarray, texts: pa.Array) -> pa.Array:
    return pa.DictionaryArray.from_arrays(ranks, texts, safe=False)


def choices_among_hits(table: pa.Table) -> tuple[int, int]:
    """How many searches have impressions and a choice, and in how many the choice was shown."""
    pages = _Pages(table)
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
    pages = _Pages(table)
    search, count = numbered(pages["search"])
    query, texts = pages.ranked_queries()
    time, visitor = pages.time, pages["visitor"]
    is_logged = (np.bincount(search[~pages.is_on_product], minlength=count) > 0)[search]

    # A search without a row of its own is known by those of its events that have a query.
    tells = np.flatnonzero(np.where(is_logged, ~pages.is_on_product, query != _BLANK))
    preferences = (query[tells] == _BLANK, pages.event[tells] != SEARCH, ~time[tells])
    best = tells[is_first(search[tells], *preferences, -query[tells])]
    queries, is_matched = np.full(count, _BLANK, query.dtype), np.zeros(count, bool)
    queries[search[best]], is_matched[search[best]] = query[best], True
    visitors, starts = np.zeros(count, visitor.dtype), np.full(count, _NEVER)
    np.maximum.at(visitors, search[tells], visitor[tells])
    timed = tells[time[tells] != NO_TIME]
    np.minimum.at(starts, search[timed], time[timed])
    start = np.where(starts[search] == _NEVER, time, starts[search])

    # Without a row of its own, an id may stand for a text and not for one search.
    may_repeat = pages.spread(is_logged & pages.is_on_product)
    is_kept = pages.firsts(pages.with_action(search), may_repeat, time, pages["row"])
    sizes = pages.sizes - np.bincount(pages.page[~is_kept], minlength=len(search))
    offsets = np.append(0, np.cumsum(sizes)).astype(np.int32)
    joined = {name: pages.table[name] for name in ("event", "count", "order", "row")} | {
        "products": pa.ListArray.from_arrays(offsets, pages.product[is_kept]),
        "query": _spelt(np.where(query == _BLANK, queries[search], query), texts),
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


def by_visitor(table: pa.Table, window_days: float) -> tuple[pa.Table, pa.Table]:
    """The credited events, where a visitor counts once for a pair's event, and the orphans.

    An event takes its search's time, so that the split never puts one search on both sides.
    """
    pages = _Visits(table, round(window_days * DAY))
    is_counted = pages.once_for_each_order()
    pages.credit_latest_searches(is_counted)
    query, searched = pages.trace_products(is_counted)

    is_credited, is_known = is_counted & (query != _BLANK), pages.spread(pages.is_known)
    anonymous = np.flatnonzero(is_credited & ~is_known)
    anonymous = anonymous[np.argsort(pages["row"][pages.page[anonymous]], kind="stable")]
    known = np.flatnonzero(is_credited & is_known)
    asked = pages.visitor[pages.page[known]] * len(pages.texts) + query[known]
    actions = pages.with_action(np.zeros(len(pages.event), np.int64))[known]
    actions += numbered(asked)[0] * (int(actions.max(initial=0)) + 1)
    rows = np.append(anonymous, known[is_first(actions, searched[known])])
    page, count = pages.page[rows], np.ones(len(rows), np.int64)
    count[: len(anonymous)] = pages["count"][page[: len(anonymous)]]
    credited = {
        "query": _spelt(query[rows], pages.texts),
        "product": pages.product[rows],
        "event": pages.event[page],
        "count": count,
        "time": searched[rows],
        "visitors": visitor_bits(pages["visitor"])[page],
    }
    orphans = pages.page[is_counted & ~is_credited]
    return pa.table(credited), pages.table.select(["event", "row", "is_matched"]).take(orphans)


class _Visits(_Pages):
    """Crediting a page fills in its `query`, and `searched`: the time of its search."""

    def __init__(self, table: pa.Table, window: int) -> None:
        super().__init__(table)
        self.query, self.texts = self.ranked_queries()
        self._window, self.searched = window, self["searched"].copy()
        self.visitor, self.is_known = numbered(self["visitor"])[0], self["visitor"] != NO_ID

    def once_for_each_order(self) -> np.ndarray:
        """The events on products, without the repeats that a reloaded receipt sends."""
        items, in_order = self.with_action(numbered(self["order"])[0]), self["order"] != NO_ID
        preferences = (self.query == _BLANK, self.time, self["row"])
        is_first_sent = self.firsts(items, self.spread(in_order), *preferences)
        return self.spread(self.is_on_product) & is_first_sent

    def credit_latest_searches(self, is_counted: np.ndarray) -> None:
        """An impression belongs to the visitor's latest search.

        So does a click, if the log does not say what that search showed.
        """
        if not len(waiting := np.flatnonzero((self.query == _BLANK) & (self.event <= Event.CLICK))):
            return
        visitor, searched, query = self._searches()
        found = Timeline(visitor, searched, query).latest(self.visitor[waiting], self.time[waiting])
        waiting, found = waiting[found != NOT_FOUND], found[found != NOT_FOUND]
        is_recent = self.time[waiting] - searched[found] <= min(_LEAD, self._window)

        def credit(is_wanted: np.ndarray) -> None:
            own, search = waiting[is_recent & is_wanted], found[is_recent & is_wanted]
            self.query[own], self.searched[own] = query[search], searched[search]

        credit(self.event[waiting] == Event.IMPRESSION)
        is_list = np.bincount(self.page[is_counted], minlength=len(self.event)) > 0
        lists = np.flatnonzero(is_list & (self.event == Event.IMPRESSION) & (self.query != _BLANK))
        timeline = Timeline(self.visitor[lists], self.searched[lists])
        last_list = timeline.latest(self.visitor[waiting], searched[found])
        has_no_list = np.append(self.searched[lists], NO_TIME)[last_list] != searched[found]
        credit((self.event[waiting] == Event.CLICK) & has_no_list)

    def trace_products(self, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Anything else belongs to the latest search that showed or led to its product.

        Gives each event's query, and the time of its search.
        """
        is_blank = self.query == _BLANK
        waiting = np.flatnonzero(
            is_counted & self.spread(is_blank & (self.event > Event.IMPRESSION))
        )
        is_timed = (self.time != NO_TIME) & (self.searched != NO_TIME)
        pairs = self.with_product(self.visitor)
        touches = is_counted & self.spread(self.is_known & is_timed & ~is_blank)
        touches = np.flatnonzero(touches & is_in(pairs, pairs[waiting]))
        groups, touched = numbered(pairs[np.append(touches, waiting)])[0], self.page[touches]
        timeline = Timeline(
            groups[: len(touches)], self.time[touched], self.searched[touched], self.query[touched]
        )
        found = timeline.latest(groups[len(touches) :], self.time[self.page[waiting]])
        waiting, found = waiting[found != NOT_FOUND], touched[found[found != NOT_FOUND]]
        is_recent = self.time[self.page[waiting]] - self.searched[found] <= self._window
        waiting, found = waiting[is_recent], found[is_recent]
        query, searched = self.spread(self.query), self.spread(self.searched)
        query[waiting], searched[waiting] = self.query[found], self.searched[found]
        return query, searched

    def _searches(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The visitor, time and query of each search. A blank one only ends the one before."""
        is_usable = self.is_known & (self.searched != NO_TIME)
        is_search = (self.event >= SEARCH) & (self.event <= BROWSE)
        is_search |= (self.query != _BLANK) & (self.event <= Event.CLICK)
        own = np.flatnonzero(is_usable & is_search)
        visitor, searched, query = self.visitor[own], self.searched[own], self.query[own]
        if not len(lists := np.flatnonzero(is_usable & (self.event == OTHER_LIST))):
            return visitor, searched, query
        # A carousel loads with its page, and must not end the search or click that opened it.
        ending = self.searched[lists] + SECOND
        before = Timeline(visitor, searched).latest(self.visitor[lists], ending - 1)
        ends = np.append(searched, _NEVER)[before] <= ending - 2 * SECOND
        return (
            np.append(visitor, self.visitor[lists[ends]]),
            np.append(searched, ending[ends]),
            np.append(query, np.full(ends.sum(), _BLANK, query.dtype)),
        )
