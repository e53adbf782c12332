"""Hashes of text that are the same on every machine. They are part of the stored formats."""

import hashlib
from collections.abc import Iterable

import numpy as np


def hash_text(text: str) -> int:
    return int.from_bytes(_digest(text), "little")


def hash_texts(texts: Iterable[str]) -> np.ndarray:
    return np.frombuffer(b"".join(map(_digest, texts)), np.uint64)


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
