"""The folders through which stages meet: each has a manifest, and appears whole or not at all."""

from amzn_match.artifacts.files import PathLike, content_digest, write_json, write_text
from amzn_match.artifacts.folders import locked, refuse_other_manifest, replacing
from amzn_match.artifacts.manifest import (
    MANIFEST_FILE,
    Manifest,
    fingerprint,
    is_current,
    read_manifest,
    reading,
)

__all__ = [
    "MANIFEST_FILE",
    "Manifest",
    "PathLike",
    "content_digest",
    "fingerprint",
    "is_current",
    "locked",
    "read_manifest",
    "reading",
    "refuse_other_manifest",
    "replacing",
    "write_json",
    "write_text",
]
