"""Reads a rules file: Solr's synonyms, and sections of `QUERY => TARGET` lines."""

import re
from pathlib import Path
from typing import NamedTuple

from amzn_match.artifacts import PathLike
from amzn_match.errors import UserError
from amzn_match.filters import parse_filters

SYNONYMS, PIN, HIDE, BOOST, REDIRECT = SECTIONS = ("synonyms", "pin", "hide", "boost", "redirect")
MAX_BYTES, _MAX_FACTOR = 10 << 20, 1000
_EXAMPLES = {
    SYNONYMS: "couch, sofa` or `tee => t-shirt",
    PIN: "summer dress => ID, ID",
    HIDE: "* => ID` or `* => in_stock=false",
    BOOST: "*dress* => brand=Acme ^2",
    REDIRECT: "returns => https://shop.example/returns",
}
_SECTION = re.compile(r"\[\s*(\w+)\s*\]")
_ARROW, _COMMA, _ESCAPED = map(re.compile, (r"(?<!\\)=>", r"(?<!\\),", r"\\(.)"))
_FACTOR = re.compile(r"(.*?)\s*\^\s*(\d*\.?\d+)")
_HAS_OPERATOR = re.compile(r"(?<!\\)[=<>]")
_ADDRESS = re.compile(r"(?i)(https?://|/)\S*")


class Rule(NamedTuple):
    name: str
    """Its place and its text, by which answers and messages name it."""
    action: str
    queries: list[str]
    targets: list[str] = []
    """Ids, synonyms, or an address."""
    filter: tuple[str, ...] = ()
    factor: float = 0.0


def read_rules(path: PathLike) -> list[Rule]:
    """Lines before the first section are synonyms, so a file of Solr's can be used as it is."""
    action, rules = SYNONYMS, []
    for number, line in enumerate(map(str.strip, _read(Path(path)).split("\n")), 1):
        try:
            if heading := _SECTION.fullmatch(line):
                action = _section(heading[1].lower())
            elif line and not line.startswith("#"):
                rules.append(_rule(f"line {number}, [{action}] {line[:200]}", action, line))
        except UserError as error:
            raise UserError(f"{path}, line {number}: {error}") from None
    return rules


def _read(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES >> 20} MB. Check --rules.")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Check --rules.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{path} is not in UTF-8. Save it as that.")
    return text


def _section(name: str) -> str:
    if not (found := [s for s in SECTIONS if s.rstrip("s") == name.removesuffix("s")]):
        raise UserError(f"There is no section [{name}]. There are: {', '.join(SECTIONS)}.")
    return found[0]


def _rule(name: str, action: str, line: str) -> Rule:
    sides = [side.strip() for side in _ARROW.split(line)]
    wrong = UserError(f"{line[:80]!r} is not understood. [{action}] takes `{_EXAMPLES[action]}`.")
    queries, target, factor = _items(sides[0]), sides[-1], 0.0
    if not (queries and _items(target) and len(sides) in (2, 1 if action == SYNONYMS else 2)):
        raise wrong
    if action == SYNONYMS:
        if line.startswith("[") or "*" in line and len(sides) == 2 or _FACTOR.fullmatch(line):
            raise wrong  # It is meant for another section, whose heading is missing or mistyped.
        return Rule(name, action, queries, _items(target))
    if action == REDIRECT:
        if not _ADDRESS.fullmatch(target):
            raise wrong
        return Rule(name, action, queries, [target])
    if action == BOOST:
        if not (found := _FACTOR.fullmatch(target)) or not 0 < float(found[2]) <= _MAX_FACTOR:
            raise wrong
        target, factor = found[1], float(found[2])
    if not target or (action == PIN and _HAS_OPERATOR.search(target)):
        raise wrong
    if _HAS_OPERATOR.search(target):
        parse_filters((target,))
        return Rule(name, action, queries, filter=(target,), factor=factor)
    return Rule(name, action, queries, _items(target), factor=factor)


def _items(text: str) -> list[str]:
    return [_ESCAPED.sub(r"\1", item.strip()) for item in _COMMA.split(text) if item.strip()]
