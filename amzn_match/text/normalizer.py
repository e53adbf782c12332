"""Runs the text rules in plain Python, once for each distinct chunk of the texts."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable

import numpy as np
import regex

from amzn_match.schema import MAX_TEXT_CHARACTERS
from amzn_match.text.rules import Step, TextRules
from amzn_match.text.words import Words

Rewrite = Callable[[str], str]
_IGNORABLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")


class Normalizer:
    def __init__(self, rules: TextRules) -> None:
        self.rules, self._lowers_first = rules, rules.steps[:1] == [["lower"]]
        self._rewrite = _compile_all(rules.steps[self._lowers_first :])
        self._is_unspaced = regex.compile(rules.unspaced_word).fullmatch

    def split(self, texts: Iterable[str]) -> Words:
        """Each text's words."""
        lines = _as_lines(list(texts)).encode(errors="replace")
        # In one letter case, fewer chunks are distinct.
        chunks = Words.split(lines.lower() if self._lowers_first else lines)
        padded = " " + chunks.distinct.decode().replace("\n", " \n ")
        return chunks.expanded(Words.split(self._rewrite(padded).encode()))

    def normalize(self, texts: Iterable[str]) -> list[str]:
        """Each text's words, with single spaces between them."""
        return list(map(" ".join, self.split(texts).by_text()))

    def with_pairs(self, words: Words) -> Words:
        """Adds each two neighbours of an unspaced script as a word, as Lucene's CJK analyser does.

        A text's pairs follow its own words: 東 京 都 gives 東 京 都 東京 京都.
        """
        if words.distinct.isascii():
            return words
        spellings, texts = words.spellings(), words.text_of_each()
        is_unspaced = np.array([bool(self._is_unspaced(word)) for word in spellings])[words.ids]
        first = np.flatnonzero(is_unspaced[:-1] & is_unspaced[1:] & (texts[:-1] == texts[1:]))
        keys = words.ids[first].astype(np.int64) * len(spellings) + words.ids[first + 1]
        pairs, pair_ids = np.unique(keys, return_inverse=True)
        halves = (divmod(pair, len(spellings)) for pair in pairs.tolist())
        added = "".join(f"{spellings[left]}{spellings[right]}\n" for left, right in halves)
        texts = np.append(texts, texts[first])
        ids = np.append(words.ids, pair_ids + len(spellings))[np.argsort(texts, kind="stable")]
        offsets = np.append(0, np.cumsum(np.bincount(texts, minlength=words.text_count)))
        return Words(words.distinct + added.encode(), ids.astype(np.int32), offsets)


def _as_lines(texts: list[str]) -> str:
    """Each text on a line of its own, cut to the limit. Few batches need more than a join."""
    joined = "\n".join([*texts, ""])
    if joined.count("\n") == len(texts) and max(map(len, texts), default=0) <= MAX_TEXT_CHARACTERS:
        return joined
    return "".join([text[:MAX_TEXT_CHARACTERS].replace("\n", " ") + "\n" for text in texts])


def _compile_all(steps: list[Step]) -> Rewrite:
    rewrites = list(map(_compile, steps))

    def in_turn(text: str) -> str:
        for rewrite in rewrites:
            text = rewrite(text)
        return text

    return in_turn


def _compile(step: Step) -> Rewrite:
    match step:
        case ["replace", pattern, rewrite]:
            template = re.sub(r"\\(\d)", r"\\g<\1>", rewrite)
            return functools.partial(regex.compile(pattern).sub, template)
        case ["translate", before, after]:
            table = str.maketrans(before, after)
            return functools.partial(
                regex.compile(f"[{before}]+").sub, lambda m: m[0].translate(table)
            )
        case ["lower"]:
            return lambda text: text.encode().lower().decode()
        case ["case_fold"]:
            return _case_fold
        case ["normalize", form]:
            return functools.partial(unicodedata.normalize, form)
        case ["when", pattern, steps]:
            return functools.partial(_where_found, re.compile(pattern), _compile_all(steps))
    raise ValueError(f"Unknown text rule: {step}")


def _case_fold(text: str) -> str:
    compatible = unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))
    return unicodedata.normalize("NFKC", compatible.casefold())


@functools.cache
def case_foldings() -> dict[str, str]:
    """What `case_fold` makes of each character that it changes."""
    # No surrogate is text, and the other planes hold no such character.
    points = itertools.chain(
        range(ord(" "), 0xD800), range(0xE000, 0x30000), range(0xE0000, 0xF0000)
    )
    characters = list(map(chr, points))
    folded = _case_fold("\n".join(characters)).split("\n")
    return {old: new for old, new in zip(characters, folded, strict=True) if old != new}


def _where_found(pattern: re.Pattern[str], rewrite: Rewrite, text: str) -> str:
    """Rewrites only the lines that hold the pattern."""
    if not pattern.search(text):
        return text
    lines = text.split("\n")
    rows = list(itertools.compress(itertools.count(), map(pattern.search, lines)))
    rewritten = rewrite("\n".join(map(lines.__getitem__, rows))).split("\n")
    for row, line in zip(rows, rewritten, strict=True):
        lines[row] = line
    return "\n".join(lines)
