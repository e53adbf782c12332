"""From the text of a query to its words, terms and vector."""
