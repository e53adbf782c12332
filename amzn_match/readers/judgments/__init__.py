"""Relevance judgments, query lists and runs."""
