"""A hash of text that is the same on every machine and in every release."""

import hashlib
from collections.abc import Iterable

import numpy as np


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")
