"""A merchandiser's corrections: synonyms, pins, hidden products, boosts and redirects."""
