"""Credits the events that still have no query, by what their visitor did before."""

import numpy as np
import pyarrow as pa

from amzn_match.preprocessing.attribution.pages import BLANK, NEVER, Pages, spelt
from amzn_match.preprocessing.grouping import NOT_FOUND, Timeline, is_first, is_in, numbered
from amzn_match.preprocessing.visitor_sets import visitor_bits
from amzn_match.readers.logs.events import BROWSE, NO_ID, OTHER_LIST, SEARCH
from amzn_match.readers.logs.times import DAY, MINUTE, NO_TIME, SECOND
from amzn_match.schema import Event

# For so long after a search, impressions and clicks that name no search are taken to be its own.
_LEAD = 30 * MINUTE


def by_visitor(table: pa.Table, window_days: float) -> tuple[pa.Table, pa.Table]:
    """The credited events, where a visitor counts once for a pair's event, and the orphans.

    An event takes its search's time, so that the split never puts one search on both sides.
    """
    pages = _Visits(table, round(window_days * DAY))
    is_counted = pages.once_for_each_order()
    pages.credit_latest_searches(is_counted)
    query, searched = pages.trace_products(is_counted)

    is_credited, is_known = is_counted & (query != BLANK), pages.spread(pages.is_known)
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
        "query": spelt(query[rows], pages.texts),
        "product": pages.product[rows],
        "event": pages.event[page],
        "count": count,
        "time": searched[rows],
        "visitors": visitor_bits(pages["visitor"])[page],
    }
    orphans = pages.page[is_counted & ~is_credited]
    return pa.table(credited), pages.table.select(["event", "row", "is_matched"]).take(orphans)


class _Visits(Pages):
    """Crediting a page fills in its `query`, and `searched`: the time of its search."""

    def __init__(self, table: pa.Table, window: int) -> None:
        super().__init__(table)
        self.query, self.texts = self.ranked_queries()
        self._window, self.searched = window, self["searched"].copy()
        self.visitor, self.is_known = numbered(self["visitor"])[0], self["visitor"] != NO_ID

    def once_for_each_order(self) -> np.ndarray:
        """The events on products, without the repeats that a reloaded receipt sends."""
        items, in_order = self.with_action(numbered(self["order"])[0]), self["order"] != NO_ID
        preferences = (self.query == BLANK, self.time, self["row"])
        is_first_sent = self.firsts(items, self.spread(in_order), *preferences)
        return self.spread(self.is_on_product) & is_first_sent

    def credit_latest_searches(self, is_counted: np.ndarray) -> None:
        """An impression belongs to the visitor's latest search.

        So does a click, if the log does not say what that search showed.
        """
        if not len(waiting := np.flatnonzero((self.query == BLANK) & (self.event <= Event.CLICK))):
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
        lists = np.flatnonzero(is_list & (self.event == Event.IMPRESSION) & (self.query != BLANK))
        timeline = Timeline(self.visitor[lists], self.searched[lists])
        last_list = timeline.latest(self.visitor[waiting], searched[found])
        has_no_list = np.append(self.searched[lists], NO_TIME)[last_list] != searched[found]
        credit((self.event[waiting] == Event.CLICK) & has_no_list)

    def trace_products(self, is_counted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Anything else belongs to the latest search that showed or led to its product.

        Gives each event's query, and the time of its search.
        """
        is_blank = self.query == BLANK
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
        is_search |= (self.query != BLANK) & (self.event <= Event.CLICK)
        own = np.flatnonzero(is_usable & is_search)
        visitor, searched, query = self.visitor[own], self.searched[own], self.query[own]
        if not len(lists := np.flatnonzero(is_usable & (self.event == OTHER_LIST))):
            return visitor, searched, query
        # A carousel loads with its page, and must not end the search or click that opened it.
        ending = self.searched[lists] + SECOND
        before = Timeline(visitor, searched).latest(self.visitor[lists], ending - 1)
        ends = np.append(searched, NEVER)[before] <= ending - 2 * SECOND
        return (
            np.append(visitor, self.visitor[lists[ends]]),
            np.append(searched, ending[ends]),
            np.append(query, np.full(ends.sum(), BLANK, query.dtype)),
        )
