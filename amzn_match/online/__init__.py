"""Online tests: who sees which ranking, and what the events then say."""
