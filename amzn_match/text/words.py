"""The words of many texts, with each distinct word stored once."""

import itertools
from typing import NamedTuple

import numpy as np

from amzn_match.kernels import kernel

_LINE_BREAK, _SPACE, _TAB, _RETURN = map(ord, "\n \t\r")


class Words(NamedTuple):
    """Text i has the words `ids[offsets[i]:offsets[i + 1]]`, as places among the distinct ones."""

    distinct: bytes
    """In UTF-8, each followed by a line break."""
    ids: np.ndarray
    offsets: np.ndarray

    @classmethod
    def split(cls, lines: bytes) -> Words:
        """Splits texts that each end in a line break at ASCII white space."""
        distinct, ids, offsets = _split(np.frombuffer(lines, np.uint8))
        return cls(distinct.tobytes(), ids, offsets)

    @property
    def text_count(self) -> int:
        return len(self.offsets) - 1

    def spellings(self) -> list[str]:
        return self.distinct.decode().split("\n")[:-1]

    def by_text(self) -> list[list[str]]:
        words = list(map(self.spellings().__getitem__, self.ids.tolist()))
        return [words[start:stop] for start, stop in itertools.pairwise(self.offsets.tolist())]

    def text_of_each(self) -> np.ndarray:
        """For each of `ids`, the text that it is in."""
        return np.repeat(np.arange(self.text_count, dtype=np.int32), np.diff(self.offsets))

    def place_of_each(self) -> np.ndarray:
        """For each of `ids`, how many words come before it in its text."""
        return np.arange(len(self.ids)) - np.repeat(self.offsets[:-1], np.diff(self.offsets))

    def expanded(self, parts: Words) -> Words:
        """Replaces distinct word i with the words of text i of `parts`."""
        return Words(parts.distinct, *_expand(self.ids, self.offsets, parts.ids, parts.offsets))


@kernel
def _split(text: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    most, slot_count = len(text) // 2 + 1, 16
    while slot_count <= most:
        slot_count *= 2
    slots = np.zeros(slot_count, np.int32)  # A hash table of word numbers, from 1.
    distinct, starts = np.empty(len(text), np.uint8), np.empty(most + 1, np.int64)
    ids, offsets = np.empty(most, np.int32), np.empty(len(text) + 1, np.int64)
    starts[0] = offsets[0] = 0
    word_count, id_count, line_count, start, hashed = 0, 0, 0, 0, 0
    for at in range(len(text)):
        byte = text[at]
        if byte > _SPACE or not (byte == _SPACE or _TAB <= byte <= _RETURN):
            hashed = (hashed * 16777619 + byte + 1) & 0x7FFFFFFF
            continue
        length = at - start
        if length:
            slot = (hashed * 0x9E3779B1 >> 28) & (slot_count - 1)
            while slots[slot]:
                known, same = starts[slots[slot] - 1], 0
                while same < length and distinct[known + same] == text[start + same]:
                    same += 1
                if same == length and distinct[known + length] == _LINE_BREAK:
                    break
                slot = (slot + 1) & (slot_count - 1)
            if not slots[slot]:
                end = starts[word_count] + length
                for step in range(length):
                    distinct[end - length + step] = text[start + step]
                distinct[end] = _LINE_BREAK
                word_count += 1
                starts[word_count], slots[slot] = end + 1, word_count
            ids[id_count] = slots[slot] - 1
            id_count += 1
        start, hashed = at + 1, 0
        if byte == _LINE_BREAK:
            line_count += 1
            offsets[line_count] = id_count
    return distinct[: starts[word_count]], ids[:id_count], offsets[: line_count + 1]


@kernel
def _expand(
    ids: np.ndarray, offsets: np.ndarray, part_ids: np.ndarray, part_offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    total = 0
    for word in ids:
        total += part_offsets[word + 1] - part_offsets[word]
    new_ids, new_offsets, count = np.empty(total, np.int32), np.zeros(len(offsets), np.int64), 0
    for text in range(len(offsets) - 1):
        for word in ids[offsets[text] : offsets[text + 1]]:
            for at in range(part_offsets[word], part_offsets[word + 1]):
                new_ids[count] = part_ids[at]
                count += 1
        new_offsets[text + 1] = count
    return new_ids, new_offsets
