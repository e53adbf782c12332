"""Puts an index folder's previous version back."""

import logging
from pathlib import Path

from amzn_match.artifacts import PathLike, index_versions

_log = logging.getLogger(__name__)


def rollback(index_dir: PathLike) -> None:
    """A running server follows. The version that was live is deleted when the next is published."""
    before, after = index_versions.roll_back(Path(index_dir))
    _log.info(
        "%s is back at index %s, with %s products, from %s.",
        *(index_dir, after.fingerprint, f"{after.facts['products']:,}", before.fingerprint),
    )
    if before.facts["model_fingerprint"] != after.facts["model_fingerprint"]:
        _log.info("The latest export and report are still those of the other model.")
