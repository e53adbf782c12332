"""Names and limits that the stages share."""

import enum
import functools
import re
import urllib.parse

RELEASE = "0.3.0"
"""Part of the stages' fingerprints, since a new release may read the same files differently."""

MAX_QUERY_CHARACTERS, MAX_TEXT_CHARACTERS = 1000, 4096

# Taken for an id, one of these would tie together rows that have nothing in common.
NO_ID_PATTERN = (
    r"(?i)|-1?|null|none|nil|nan|#?n/?a|\\N|undefined|unknown|anonymous|guest|\(not set\)|<na>"
    r"|0{8}(?:-?0+)*"
)


class Event(enum.IntEnum):
    """What a shopper did with a product, from the weakest signal to the strongest."""

    IMPRESSION = 0
    CLICK = 1
    ADD_TO_CART = 2
    PURCHASE = 3


class Label(enum.IntEnum):
    """The class of a training pair, as the TFRecords store it."""

    RANDOM = 0
    IMPRESSED = 1
    PURCHASED = 2


class Period(enum.IntEnum):
    """Where an event falls. Training covers the first two, the second only after calibration."""

    EARLY = 0
    VALIDATION = 1
    HOLDOUT = 2


class Tower(enum.IntEnum):
    QUERY = 0
    PRODUCT = 1


OTHER_FIELDS = ("brand", "category", "tags", "description")
"""What is searched beside the title. Each searched column belongs to one of these."""

# The fields of an offer that have one name in every shop.
PRICE, IN_STOCK, IMAGE, URL = "price", "in_stock", "image", "url"
OFFER_ID, OFFER_ALIAS = ":id", ":alias"
HIDDEN_PREFIX = "_"
"""Starts the name of a field that a search may filter by with `=`, but that no answer shows."""


def field_name(column: str) -> str:
    """`Variant Grams` and `variantGrams` give `variant_grams`."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column))
    return "_".join(words).casefold() or "unnamed"


@functools.lru_cache(
    1 << 15
)  # Each step asks again, for each of a catalogue's thousands of columns.
def spelling_key(name: str) -> str:
    """A column's name without case, punctuation, or the `g:` of Google's feeds."""
    return re.sub(r"^\s*g:|[\W_]", "", name.casefold())


def trec_id(name: str) -> str:
    """TREC fields are split at white space, so white space within an id is percent-encoded."""
    return re.sub(r"\s", lambda space: urllib.parse.quote(space[0]), name)


# Where a SavedModel keeps the files that are not part of its graph.
EXTRA_ASSETS_FOLDER = "assets.extra"

# Files of a data folder.
AUDIT_FILE = "audit.json"
CATALOG_FILE = "catalog.parquet"
HISTORY_FILES = "history-*.parquet"
QRELS_FILE = "qrels.txt"
QUERIES_FILE = "queries.tsv"
RECORD_FILES = "train-*.tfrecord"
RANDOM_RECORD_FILES = "train-*-random.tfrecord"
"""Those of RECORD_FILES with the random pairs, which the default recipe does not read."""
VOCABULARY_FILE = "vocabulary.tsv"
COMMON_QUERIES_FILE = "common_queries.parquet"  # It travels on to the index.
