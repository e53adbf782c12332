"""The syntax of filters, such as `brand=Acme,price<50`, and of sort orders."""

import functools
import re
from typing import NamedTuple

from amzn_match.errors import UserError

RANGES = ("<", "<=", ">", ">=")
_CONDITION = re.compile(r"([^=<>]*?)(!=|<=|>=|=|<|>)(.*)", re.DOTALL)
# A comma starts a new condition only before `name=` or `name<5`, so that a value may hold one.
_SEPARATOR = re.compile(r"(?<!\\),(?=[^,=]+=|[^,=<>]+[<>]\s*[-.\d]+\s*(?:,|$))")
_NO_NAME = re.compile(r"^$|[!~^*≠≤≥]|^-|[-+:|]$")


class Condition(NamedTuple):
    name: str
    operator: str
    value: str

    def __str__(self) -> str:
        """The filter that is parsed to this condition."""
        return self.name + self.operator + self.value.replace(",", "\\,")


class SortOrder(NamedTuple):
    name: str
    is_descending: bool


@functools.lru_cache(256)
def parse_filters(filters: tuple[str, ...]) -> tuple[Condition, ...]:
    return tuple(_parse(part) for each in filters for part in _SEPARATOR.split(each))


def _parse(text: str) -> Condition:
    found = _CONDITION.fullmatch(text.replace("\\,", ","))
    if not found or _NO_NAME.search(found[1].strip()) or not found[3].strip():
        raise unknown_filter_error(text)
    return Condition(found[1].strip(), found[2], found[3].strip())


def unknown_filter_error(text: str) -> UserError:
    return UserError(
        f"The filter {text[:80]!r} is not understood. A filter is name=value, such as brand=Acme, "
        "or has != < <= > or >=, as in price<50."
    )


def parse_sort(text: str) -> SortOrder:
    name, _, direction = (part.strip() for part in text.partition(":"))
    if not name or direction.lower() not in ("asc", "desc"):
        raise UserError(f"The sort order {text[:80]!r} is not understood. Try price:asc or :desc.")
    return SortOrder(name, direction.lower() == "desc")
