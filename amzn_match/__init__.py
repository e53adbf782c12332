"""Semantic product search that a shop trains on its own search logs."""

from typing import TYPE_CHECKING, Any

from amzn_match.config import SearchSettings
from amzn_match.errors import UserError

if TYPE_CHECKING:
    from amzn_match.retrieval.index import Index

__all__ = ["Index", "SearchSettings", "UserError"]


def __getattr__(name: str) -> Any:
    """Index is imported when first used, so that `--help` stays quick."""
    if name != "Index":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from amzn_match.retrieval.index import Index

    return Index
