"""Semantic product search that a shop trains on its own search logs."""

__version__ = "0.1.0"
