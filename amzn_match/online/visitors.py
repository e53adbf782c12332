"""A test's events, summed for each visitor."""

from typing import NamedTuple

import pyarrow as pa

from amzn_match.sql import connect

# A visitor's events count from their first search in the test on. A repeated event counts once.
_PREPARE = """
CREATE TABLE entered AS
    SELECT visitor, min(arm) AS arm, count(DISTINCT arm) > 1 AS is_mixed, min(time) AS start
    FROM events WHERE arm != '' AND visitor != '' GROUP BY visitor;
CREATE TABLE searched_by AS
    SELECT search, max(visitor) AS visitor FROM events WHERE search != '' GROUP BY search;
CREATE TABLE kept AS
    SELECT e.* EXCLUDE (visitor, arm), v.visitor, v.arm
    FROM events e LEFT JOIN searched_by s USING (search)
    JOIN entered v ON v.visitor = if(e.visitor = '', s.visitor, e.visitor)
    WHERE NOT is_mixed AND (e.time >= start OR e.arm != '' OR NOT $is_timed)
    QUALIFY (search = '' AND "order" = '')
        OR row_number() OVER (
            PARTITION BY v.visitor, search, "order", event, product ORDER BY time) = 1;
CREATE VIEW searches AS FROM kept WHERE event = 'search';
"""
_SPLIT = """
WITH keyed AS (
    SELECT *, coalesce(nullif(search, ''), nullif(query, '')) AS key,
        search = '' OR search IN (SELECT search FROM searches)
            OR NOT EXISTS (FROM searches WHERE search != '') AS is_of_the_test
    FROM kept
), sums AS (
    SELECT visitor, arm,
        count(*) FILTER (event = 'search') AS search_rows,
        count(DISTINCT key) AS keys,
        count(DISTINCT key) FILTER (event = 'click' AND is_of_the_test)
            + count(*) FILTER (event = 'click' AND key IS NULL) AS clicked,
        count(*) FILTER (event = 'search' AND results = 0) AS empty,
        count(results) FILTER (event = 'search') AS counted,
        bool_or(event = 'purchase') AS bought,
        coalesce(sum(revenue) FILTER (event = 'purchase'), 0) AS revenue
    FROM keyed GROUP BY ALL
)
SELECT arm, 1 AS visitors, if(EXISTS (FROM searches), search_rows, keys) AS searches,
    least(clicked, if(EXISTS (FROM searches), search_rows, keys)) AS clicked,
    empty, counted, bought::INT AS bought, revenue
FROM sums ORDER BY visitor
"""
# A search is won by the arm whose picks got more of its clicks, or of its purchases.
_INTERLEAVED = """
WITH votes AS (
    SELECT s.visitor, e.event,
        sum(CASE s.teams[list_position(s.shown, if(e.parent = '', e.product, e.parent))]
            WHEN '1' THEN 1 WHEN '0' THEN -1 END) AS lead
    FROM searches s JOIN kept e USING (search) WHERE e.event IN ('click', 'purchase')
    GROUP BY s.visitor, search, e.event
)
SELECT count(*) FILTER (event = 'click' AND lead > 0) AS click_wins,
    count(*) FILTER (event = 'click' AND lead != 0) AS click_votes,
    count(*) FILTER (event = 'purchase' AND lead > 0) AS purchase_wins,
    count(*) FILTER (event = 'purchase' AND lead != 0) AS purchase_votes
FROM (SELECT DISTINCT visitor FROM searches) LEFT JOIN votes USING (visitor) GROUP BY visitor
ORDER BY visitor
"""


class Visitors(NamedTuple):
    sums: pa.Table
    """A row for each visitor."""
    in_both_arms: int
    """How many were left out for that."""


def sum_by_visitor(events: pa.Table, is_interleaved: bool, is_timed: bool) -> Visitors:
    """`events` are as `readers/logs/arms.py` gives them."""
    with connect() as database:
        database.register("events", events)
        database.execute(_PREPARE.replace("$is_timed", str(is_timed)))
        ((mixed,),) = database.sql("SELECT count(*) FROM entered WHERE is_mixed").fetchall()
        return Visitors(
            database.sql(_INTERLEAVED if is_interleaved else _SPLIT).to_arrow_table(), mixed
        )
