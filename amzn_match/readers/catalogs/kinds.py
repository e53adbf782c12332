"""What a catalogue's column holds, by its name and then by its values."""

import enum
import re
import unicodedata
from collections.abc import Mapping

import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.amounts import CURRENCY
from amzn_match.readers.cells import VALUE_SEPARATOR, is_blank, matching
from amzn_match.schema import NO_ID_PATTERN, spelling_key


class Kind(enum.StrEnum):
    TEXT = "text"
    CATEGORY = "category"
    NUMBER = "number"
    POPULARITY = "popularity"
    RANK = "rank"
    MONEY = "money"
    BARCODE = "barcode"
    SKU = "sku"
    ID = "id"
    LINK = "link"
    IMAGE = "image"
    STOCK = "stock"
    FLAG = "flag"
    DATE = "date"
    PRIVATE = "private"


SEARCHED = (Kind.TEXT, Kind.CATEGORY)
POPULAR = (Kind.POPULARITY, Kind.RANK)
NOT_FILTERED = (Kind.TEXT, Kind.LINK, Kind.IMAGE, *POPULAR, Kind.PRIVATE)
CODES = (Kind.BARCODE, Kind.SKU)
"""These find their product when typed whole, but are not searched as words."""
OPTION = "option:"
"""Starts the name of a column made from a shop's options, such as `option:Size`."""

_SAMPLED_VALUES = 1000
# A spreadsheet drops the zero of 12.50, so only some of a money column's values show their cents.
_MIN_SHARE_WITH_CENTS = 0.3
_MAX_CATEGORY_CHARACTERS = 100

# Patterns for names. They are matched against whole words, in lower case and without accents.
_PRIVATE = r"""
    \w*costs?(price|per\w*|of\w*)? | cogs | \w*margins?(pct|percent\w*)? | mark\ ?up | profit\w*
    | \w*suppl(ier|ied)\w* | wholesale\w* | distributor\w* | vendor\ (?!name$)\w+ | sourc(ed|ing)
    | procure\w* | purchas(e|ing) | buy(er|ing)? | bought | commission | rebate | revenue
    | internal | private | confidential | secret | staff | admin | custom\ ?label\w*
    | ^(floor|map|source|factory|query|query\ id|esci\ label)$
    | ek | einkauf\w* | einstand\w* | lieferant\w* | kosten | marge | fournisseur | achat | cout
    | cost[oe] | proveedor | margen | custo | fornecedor | margem | fornitore | margine | inkoop\w*
    | leverancier | \w*(原価|仕入|成本|供应商)\w*
"""
_PRICE = r"\w*(prices?|preis|prijs)|pricing|prix|precio|preco|prezzo|msrp|rrp|uvp|\w*価格"
# Any other price, such as a floor, a trade or a dealer's one, may be the shop's secret.
_SHOPPERS_PRICE = r"""
    (sale|list|retail|regular|verkaufs)?(prices?|preis|prijs) | pricing | prix | precio | preco
    | prezzo | 価格 | msrp | rrp | uvp | sales? | selling | regular | list | retail | special
    | final | current | original | old | was | now | compare | at | variants? | product | unit
    | amount | value | currency | incl? | excl? | vat | tax | gross | ttc | in | cents
    | usd | eur | gbp | cad | aud | chf | jpy | inr | brl | sek | nok | dkk | pln
"""
_KIND_OF_NAME = {
    r"^(is\ )?(in\ ?stock|availab(le|ility)|stock(\ status)?)$": Kind.STOCK,
    r"url | slug | permalink": Kind.LINK,
    r"gtin\d* | ean\d* | upc | isbn\d* | bar\ ?codes?": Kind.BARCODE,
    r"(skus?|asin|(item|article|product)\ ?(code|no|number)|artikelnummer)$": Kind.SKU,
    r"(ids?|uuid|guid)$": Kind.ID,
    r"\w*descriptions? | body | features | bullets? | summary": Kind.TEXT,
    # Shoppers type these even where they are numbers.
    r"size | year | vintage | model | mpn | part\ (no|number) | capacity | volume": Kind.CATEGORY,
}
# These count only for a column of numbers, as `Orders` may also hold something else.
_POPULARITY_OF_NAME = {
    r"^((sales|best\ ?sell(er|ers|ing)|popularity)\ ?rank|bsr)$": Kind.RANK,
    r"""^((total|num|number\ of|units?|qty|quantity|items)\ ?)?
    (popularity|sales|sold|orders|purchases|views|reviews|ratings
    |(order|purchase|view|review|rating)(?=\ ?count))(\ ?(count|score))?$""": Kind.POPULARITY,
}
_FIELD_OF_NAME = {
    r"brand | vendor | manufacturer | make | marca | marke | marque | hersteller": "brand",
    r"\w*[ck]ategor\w* | type | class | department | collections?": "category",
}
_IMAGE = r"images?|img|pictures?|photos?|thumb(nail)?s?|bild\w*"
_PAGE = r"((product|canonical|page|item) ?)?(url|link|permalink|href)"
_MEASURE = r"ratings?|score|stars|weight|length|width|height|depth|diameter|[kmc]?[gml]|lbs?|oz|in"

_AMOUNT = r"-?\d[\d.,'\p{Zs}]*"
_MONEY = rf"(?:{CURRENCY})\s?{_AMOUNT}|{_AMOUNT}\s?(?:{CURRENCY})"
_WITH_CENTS = r"\d[\d.,]*[.,]\d\d"
_MONTH = r"[^\s\d[:punct:]]{3,9}"  # \pL would take milliseconds to compile, for each column.
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|(?:\w{{3}}, )?\d\d?[ -]{_MONTH}[ -]\d{{4}}|{_MONTH} \d\d?, \d{{4}})(?:[T ,].*)?"
)
_KIND_OF_VALUES = {
    r"(?is)\S+\.(?:jpe?g|png|gif|webp|avif|svg)(?:[?,\s].*)?|data:image/.*": Kind.IMAGE,
    r"(?i)(?:(?:https?://|www\.|/)\S+[,\s]*)+": Kind.LINK,
    r"(?i)true|false|yes|no": Kind.FLAG,
    _DATE: Kind.DATE,
    r"\d{12,14}": Kind.BARCODE,
    r"(?i)[\da-f]{24,}|[\da-f]{8}(?:-[\da-f]+){4}|gid://\S+": Kind.ID,
    rf"{_AMOUNT}(?:[eE][+-]?\d+)?%?": Kind.NUMBER,
}


def infer_kind(name: str, cells: pa.Array) -> Kind | None:
    """None for a column without values. Money that is not a shopper's price is private."""
    if not len(values := _sample(cells)):
        return None
    words = name_words(name.removeprefix(OPTION))
    has_cents = matching(values, _WITH_CENTS).mean() >= _MIN_SHARE_WITH_CENTS
    is_revenue = has_cents and not _has(words, "popularity|score")
    for names, kind in _POPULARITY_OF_NAME.items():
        if _has(words, names) and _most(values, _AMOUNT) and not is_revenue:
            return kind
    if _has(words, _PRIVATE):
        return Kind.PRIVATE
    if _has(words, _PRICE):
        is_public = all(re.fullmatch(_SHOPPERS_PRICE, word, re.VERBOSE) for word in words.split())
        return Kind.MONEY if is_public else Kind.PRIVATE
    if name.startswith(OPTION):
        return Kind.CATEGORY
    by_name = next((kind for names, kind in _KIND_OF_NAME.items() if _has(words, names)), None)
    by_values = next((kind for each, kind in _KIND_OF_VALUES.items() if _most(values, each)), None)
    if by_values == Kind.IMAGE or by_name:
        return Kind.IMAGE if by_values == Kind.IMAGE else by_name
    if _most(values, _MONEY) or (
        has_cents and by_values == Kind.NUMBER and not _has(words, _MEASURE)
    ):
        return Kind.PRIVATE
    is_long = pc.mean(pc.utf8_length(values)).as_py() > _MAX_CATEGORY_CHARACTERS
    is_list = spelling_key(name) in ("tags", "category", "categories")
    return by_values or (Kind.TEXT if is_long and not is_list else Kind.CATEGORY)


def field_of(name: str, kind: str | None) -> str:
    """Which of OTHER_FIELDS a searched column belongs to."""
    if kind == Kind.TEXT:
        return "description"
    named = (field for names, field in _FIELD_OF_NAME.items() if _has(name_words(name), names))
    return next(named, "tags")


def address_columns(kinds: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """Those of a product's picture and of its page. Other links may not be meant for shoppers."""
    words = {name: name_words(name) for name in kinds if kinds[name] in (Kind.LINK, Kind.IMAGE)}
    images = [name for name in words if kinds[name] == Kind.IMAGE or _has(words[name], _IMAGE)]
    images.sort(key=lambda name: ("variant" not in words[name], "additional" in words[name]))
    return images, [name for name in words if re.fullmatch(_PAGE, words[name])]


def _sample(cells: pa.Array) -> pa.Array:
    """Values from all over the column."""
    filled = cells.filter(~is_blank(cells))
    some = filled[:: max(len(filled) // _SAMPLED_VALUES, 1)]
    values = pc.split_pattern(some, VALUE_SEPARATOR).flatten()
    meaningful = values.filter(~matching(values, NO_ID_PATTERN))
    return meaningful if len(meaningful) else values.filter(~is_blank(values))


def name_words(name: str) -> str:
    """`unitCost`, `UNIT_COST` and `Unit cost` all give `unit cost`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", spaced.casefold()))
    return " ".join(re.findall(r"[^\W\d_]+", plain))


def _has(words: str, pattern: str) -> bool:
    return bool(re.search(rf"\b(?:{pattern})\b", words, re.VERBOSE))


def _most(values: pa.Array, pattern: str) -> bool:
    return bool(matching(values, pattern).mean() > 0.5)
