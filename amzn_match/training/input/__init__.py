"""A data folder to batches of tokenised pairs."""
