"""File formats to batches of text columns."""
