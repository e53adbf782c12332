"""Which search an event is credited to. An event without a query has '' for one.

No result depends on the order of the rows, which a shuffle does not keep.
"""

REPEAT = "repeats a visitor's event"
NO_SEARCH = "no search showed or led to the product"
UNKNOWN_QUERY_ID = "query_id matches no search"
ORPHAN_REASONS = {True: NO_SEARCH, False: UNKNOWN_QUERY_ID}
"""By whether the event's query id, if it has one, is that of a search."""
