"""Numbers and prices as people write them: `1,299.00`, `1.299,00 €`, `USD 12`."""

import math
import unicodedata
from collections.abc import Iterable

import regex

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CAD|AUD|CHF|JPY|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł"
_ANY_CURRENCY = rf"{CURRENCY}|[A-Z]{{3}}|円"
_DIGITS = r"-?(?:[0-9]{1,3}(?:['’ ][0-9]{3})+[0-9.,]*|[0-9.,]+)"
_EXPONENT = r"[eE][+-]?[0-9]{1,2}"
_NUMBER = regex.compile(rf"({_DIGITS})({_EXPONENT})?")
_PRICE = regex.compile(rf"({_ANY_CURRENCY})? ?({_DIGITS}(?:{_EXPONENT})?)-? ?({_ANY_CURRENCY})?")
_DIGIT, _ISO_DATE = map(regex.compile, (r"\d", "([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9-])"))
# Its mark may group thousands, or start the decimals.
_AMBIGUOUS = regex.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = regex.compile(r"-?[1-9][0-9]{0,2}([.,])(?:[0-9]{2,3}\1)*[0-9]{3}")
_CLEAR_DECIMALS = regex.compile(r"([.,])(?:[0-9]{1,2}|[0-9]{4,})(?![0-9.,])|(?<![0-9])0([.,])[0-9]")


def parse_number(text: str, decimal_mark: str = ".") -> float:
    """NaN if the text is no number. `decimal_mark` only settles a case such as `1.299`."""
    if not (found := _NUMBER.fullmatch(_plain(text))):
        return math.nan
    digits, decimals = regex.sub("['’ ]", "", found[1]), ""
    mark = max(digits.rfind("."), digits.rfind(","))
    has_decimals = mark >= 0 and not _GROUPED.fullmatch(digits)
    if _AMBIGUOUS.fullmatch(digits):
        has_decimals = digits[mark] == decimal_mark or bool(found[2])
    if has_decimals:
        digits, decimals = digits[:mark], f".{digits[mark + 1 :]}"
    if _GROUPED.fullmatch(digits):
        digits = digits.replace(".", "").replace(",", "")
    try:
        number = float(f"{digits}{decimals}{found[2] or ''}")
    except ValueError:
        return math.nan
    return number if math.isfinite(number) else math.nan


def parse_price(text: str, decimal_mark: str = "") -> tuple[float, str]:
    """The amount or NaN, and the currency as it is written."""
    if not (found := _PRICE.fullmatch(_plain(text))):
        return math.nan, ""
    return parse_number(found[2], decimal_mark), found[3] or found[1] or ""


def parse_amount(text: str) -> float:
    """A number, a price, or a date such as 2024-01-31 as the number 20240131. Else NaN."""
    if not _DIGIT.search(text):
        return math.nan
    date = _ISO_DATE.match(text)
    return float("".join(date.groups())) if date else parse_price(text, ".")[0]


def find_decimal_mark(texts: Iterable[str], default: str = "") -> str:
    """The mark that a column's clear cases have, such as `12,5`."""
    found = next(filter(None, map(_CLEAR_DECIMALS.search, texts)), None)
    return found[1] or found[2] if found else default


def format_number(number: float) -> str:
    return repr(number).removesuffix(".0")


def _plain(text: str) -> str:
    """With ordinary spaces and digits."""
    return unicodedata.normalize("NFKC", text).strip()
