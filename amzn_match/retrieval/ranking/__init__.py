"""From a parsed query to candidates, scores and the cut-off."""
