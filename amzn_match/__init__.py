"""Semantic product search that a shop trains on its own search logs."""
