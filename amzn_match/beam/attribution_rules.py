"""Which search an event is credited to. An event without a query has '' for one."""

import pyarrow as pa

from amzn_match.readers.logs.events import BROWSE, NO_ID, OTHER_LIST, SEARCH
from amzn_match.readers.logs.times import MINUTE, NO_TIME, SECOND
from amzn_match.schema import Event
from amzn_match.sql import connect

REPEAT = "repeats a visitor's event"
NO_SEARCH = "no search showed or led to the product"
UNKNOWN_QUERY_ID = "query_id matches no search"
ORPHAN_REASONS = {True: NO_SEARCH, False: UNKNOWN_QUERY_ID}
"""By whether the event's query id, if it has one, is that of a search."""

# For so long after a search, impressions and clicks that name no search are taken to be its own.
_LEAD_MINUTES = 30
_IMPRESSION, _CLICK = Event.IMPRESSION.value, Event.CLICK.value

_BY_QUERY_ID = f"""
WITH searches AS (
    SELECT search, arg_max(query, (query != '', event = {SEARCH}, time, query)) AS query,
        max(visitor) AS visitor, min(nullif(time, {NO_TIME})) AS time,
        bool_or(event >= {SEARCH}) AS is_logged
    FROM events
    WHERE event >= {SEARCH} OR (query != '' AND search NOT IN (
        SELECT search FROM events WHERE event >= {SEARCH}))
    GROUP BY search
)
SELECT if(e.query = '', coalesce(s.query, ''), e.query) AS query, product, event, count,
    if(e.time = {NO_TIME}, coalesce(s.time, e.time), e.time) AS time,
    if(e.visitor = {NO_ID} AND s.is_logged, s.visitor, e.visitor) AS visitor,
    search, "order", place,
    if(s.is_logged, coalesce(s.time, e.time), e.time) AS searched,
    s.search IS NOT NULL AS is_matched
FROM events e LEFT JOIN searches s USING (search)
-- Without a row of its own, an id may stand for a text and not for one search.
WHERE s.is_logged IS NOT true OR event >= {SEARCH} OR e.line IN (
    SELECT arg_min(line, (time, place)) FROM events
    WHERE event < {SEARCH} GROUP BY search, product, event)
"""

_BY_VISITOR = f"""
CREATE TABLE searches AS
    SELECT visitor, searched, max(query) AS query FROM events
    WHERE visitor != {NO_ID} AND searched != {NO_TIME}
        AND (event BETWEEN {SEARCH} AND {BROWSE} OR (query != '' AND event <= {_CLICK}))
    GROUP BY ALL;
-- A carousel loads with its page, so it ends neither the search nor the click that opened the page.
INSERT INTO searches
    SELECT DISTINCT e.visitor, e.ending, '' FROM (
        SELECT visitor, searched + {SECOND} AS ending FROM events
        WHERE event = {OTHER_LIST} AND visitor != {NO_ID} AND searched != {NO_TIME}
    ) e ASOF LEFT JOIN searches s ON e.visitor = s.visitor AND e.ending > s.searched
    WHERE s.searched <= e.ending - 2 * {SECOND};

CREATE VIEW once AS
    FROM events WHERE event < {SEARCH} AND "order" = {NO_ID}
    UNION ALL
    FROM events WHERE event < {SEARCH} AND "order" != {NO_ID}
    QUALIFY row_number() OVER (PARTITION BY "order", product, event ORDER BY query = '', time) = 1;
CREATE TABLE credited AS
    SELECT visitor, query, product, event, count, time, searched FROM once WHERE query != '';
CREATE TABLE waiting AS
    SELECT e.* EXCLUDE (query, searched), s.searched,
        if(e.time - s.searched <= least({_LEAD_MINUTES * MINUTE}, $window), s.query, '') AS latest
    FROM (FROM once WHERE query = '') e
    ASOF LEFT JOIN searches s ON e.visitor = s.visitor AND e.time >= s.searched;

-- An impression belongs to the visitor's latest search.
INSERT INTO credited
    SELECT visitor, latest, product, event, count, time, searched FROM waiting
    WHERE event = {_IMPRESSION} AND latest != '';
-- So does a click, if the log does not say what that search showed.
CREATE TABLE led AS
    FROM (FROM waiting WHERE event = {_CLICK} AND latest != '')
    ANTI JOIN (FROM credited WHERE event = {_IMPRESSION}) USING (visitor, searched);
INSERT INTO credited SELECT visitor, latest, product, event, count, time, searched FROM led;

-- Anything else belongs to the latest search that showed or led to its product.
CREATE TABLE others AS FROM waiting ANTI JOIN led USING (line) WHERE event != {_IMPRESSION};
CREATE TABLE traced AS
    SELECT e.* EXCLUDE (latest, searched), t.searched,
        if(e.time - t.searched <= $window, t.query, '') AS query
    FROM others e ASOF LEFT JOIN (
        SELECT visitor, product, time, max(searched) AS searched,
            arg_max(query, (searched, query)) AS query
        FROM credited SEMI JOIN others USING (visitor, product)
        WHERE visitor != {NO_ID} AND time != {NO_TIME} AND searched != {NO_TIME}
        GROUP BY visitor, product, time
    ) t ON e.visitor = t.visitor AND e.product = t.product AND e.time >= t.time;
INSERT INTO credited
    SELECT visitor, query, product, event, count, time, searched FROM traced WHERE query != '';
"""
# An event takes its search's time, so that the split never puts one search on both sides.
_CREDITED = f"""
SELECT query, product, event, count, searched AS time, visitor FROM credited WHERE visitor = {NO_ID}
UNION ALL
SELECT query, product, event, 1::BIGINT, min(searched), visitor FROM credited
WHERE visitor != {NO_ID} GROUP BY visitor, query, product, event
"""
_ORPHANS = f"""
SELECT event, place, is_matched FROM traced WHERE query = ''
UNION ALL
SELECT event, place, is_matched FROM waiting WHERE event = {_IMPRESSION} AND latest = ''
"""
_CHOICES_AMONG_HITS = f"""
SELECT count(*), count(*) FILTER (WHERE was_shown) FROM (
    SELECT bool_or(shown AND chosen) AS was_shown FROM (
        SELECT search, bool_or(event = {_IMPRESSION}) AS shown,
            bool_or(event > {_IMPRESSION}) AS chosen
        FROM events SEMI JOIN (FROM events WHERE event > {_IMPRESSION} AND event < {SEARCH})
            USING (search)
        WHERE event < {SEARCH} GROUP BY search, product
    ) GROUP BY search HAVING bool_or(shown)
)"""


def choices_among_hits(events: pa.Table) -> tuple[int, int]:
    """How many searches have impressions and a choice, and in how many the choice was shown."""
    with connect() as database:
        database.register("events", events)
        (counts,) = database.sql(_CHOICES_AMONG_HITS).fetchall()
    return counts[0], counts[1]


def by_query_id(events: pa.Table) -> pa.Table:
    """Gives events their search's query, visitor and time, and keeps one of each that repeats."""
    with connect() as database:
        database.register("events", _numbered(events))
        return database.sql(_BY_QUERY_ID).to_arrow_table()


def by_visitor(events: pa.Table, window_days: float) -> tuple[pa.Table, pa.Table]:
    """The credited events, where a visitor counts once for a pair's event, and the orphans."""
    with connect() as database:
        database.register("events", _numbered(events))
        database.execute(_BY_VISITOR.replace("$window", str(round(window_days * 1440 * MINUTE))))
        return database.sql(_CREDITED).to_arrow_table(), database.sql(_ORPHANS).to_arrow_table()


def _numbered(events: pa.Table) -> pa.Table:
    return events.append_column("line", pa.arange(0, len(events)))
