"""From a query's match to what a results page shows."""
