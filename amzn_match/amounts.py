"""Numbers and prices as people write them: `1,299.00`, `1.299,00 €`, `USD 12`."""

import math
from collections.abc import Iterable

import regex

CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CAD|AUD|CHF|JPY|INR|BRL|SEK|NOK|DKK|PLN|kr\.?|zł"
_ANY_CURRENCY = rf"{CURRENCY}|[A-Z]{{3}}|円"
_DIGITS = r"-?(?:[0-9]{1,3}(?:[' \u00a0\u202f][0-9]{3})+|[0-9]*)[0-9.,]*"
_NUMBER = regex.compile(rf"({_DIGITS})([eE][+-]?[0-9]{{1,2}})?")
_PRICE = regex.compile(rf"({_ANY_CURRENCY})?\s?({_DIGITS}?)(?:,-)?\s?({_ANY_CURRENCY})?")
# Its mark may group thousands, or start the decimals.
_AMBIGUOUS = regex.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = regex.compile(r"-?[0-9]{1,3}([.,])(?:[0-9]{2,3}\1)*[0-9]{3}")
_DIGIT, _ISO_DATE = map(regex.compile, ("[0-9]", "([0-9]{4})-([0-9]{2})-([0-9]{2})(?![0-9-])"))
_CLEAR_DECIMALS = regex.compile(r"([.,])(?:[0-9]{1,2}|[0-9]{4,})(?![0-9.,])|(?<![0-9])0([.,])[0-9]")


def parse_number(text: str, decimal_mark: str = ".") -> float:
    """NaN if the text is no number. `decimal_mark` only settles a case such as `1.299`."""
    if not (found := _NUMBER.fullmatch(text.strip())):
        return math.nan
    digits, decimals = regex.sub(r"[^-0-9.,]", "", found[1]), ""
    mark = max(digits.rfind("."), digits.rfind(","))
    is_decimal = not _GROUPED.fullmatch(digits)
    if _AMBIGUOUS.fullmatch(digits):
        is_decimal = digits[mark] == decimal_mark
    if mark >= 0 and (is_decimal or digits.startswith(("0", "-0"))):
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
    if not (found := _PRICE.fullmatch(text.strip())):
        return math.nan, ""
    return parse_number(found[2], decimal_mark), found[3] or found[1] or ""


def parse_amount(text: str) -> float:
    """A number, a price, or a date such as 2024-01-31 as the number 20240131. Else NaN."""
    if not _DIGIT.search(text):
        return math.nan
    if date := _ISO_DATE.match(text):
        return float("".join(date.groups()))
    number = parse_number(text)
    return parse_price(text, ".")[0] if math.isnan(number) else number


def find_decimal_mark(texts: Iterable[str], default: str = "") -> str:
    """The mark that a column's clear cases have, such as `12,5`."""
    found = next(filter(None, map(_CLEAR_DECIMALS.search, texts)), None)
    return found[1] or found[2] if found else default


def format_number(number: float) -> str:
    return repr(number).removesuffix(".0")
