"""Hashes of text that are the same on every machine."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    """Part of the stored formats, so it never changes."""
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def hash_quickly(texts: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Five times as fast, for keys that live only as long as a job."""
    values = texts.cast(pa.large_binary()).to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, values), np.uint64, len(values))
