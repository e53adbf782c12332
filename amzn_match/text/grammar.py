"""The few function words and units that search understands, in their normalised spelling."""

import re

# Titles of any language are read with all of these, so none may be a common word of another.
PURPOSE_WORDS = frozenset({"for", "fits", "compatible", "fur", "para", "pour", "voor", "dla"})
"""In `case for iPad`, what follows is another product."""
COMPANION_WORDS = frozenset({"with", "w", "mit", "avec", "con", "com", "met", "med"})
JOINING_WORDS = PURPOSE_WORDS | COMPANION_WORDS | {"and", "the", "und"}
BUNDLE_WORDS = frozenset({"kit", "set", "combo", "bundle", "pack", "system", "assembly"})
"""A `drill kit` is still a drill, where a `drill bit` is not."""
WITHOUT_WORDS = frozenset({"without", "ohne", "sans", "sin", "sem", "senza", "zonder", "bez"})
NEGATING_PREFIXES = WITHOUT_WORDS | {"no", "non", "zero"}
NEGATING_SUFFIXES = ("less", "free", "frei", "los", "vrij")
"""Joined to a word or after it, as in `sleeveless` and `sugar free`."""

COMPOUNDING_LANGUAGES = frozenset(
    {"danish", "dutch", "estonian", "finnish", "german", "hungarian", "norwegian", "swedish"}
)
HEAD_FIRST_LANGUAGES = frozenset(
    {"arabic", "catalan", "french", "indonesian", "italian", "portuguese", "romanian", "spanish"}
)
"""Their `capa de laptop` starts with what it is, where `laptop sleeve` ends with it."""
TRANSCRIPTIONS = {"ä": "ae", "ö": "oe", "ü": "ue", "ø": "oe", "å": "aa"}

# For each base unit, the spellings of the units that measure the same, and their sizes.
_SIZES: dict[str, dict[str, float]] = {
    "ml": {"ml": 1, "cl": 10, "dl": 100, "l lt ltr liter liters litre litres litro litros": 1000},
    "g": {"mg": 0.001, "g gr gram grams gramm": 1, "kg kilo kilos": 1000},
    "mm": {"mm": 1, "cm": 10, "m meter meters metre metres metro metros": 1000},
    "in": {"in inch inches": 1, "ft foot feet": 12},
    "oz": {"oz ounce ounces": 1, "lb lbs pound pounds": 16},
}
UNITS = {
    spelling: (base, size)
    for base, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}
_DECIMAL = re.compile(r"[0-9]{1,9}(\.[0-9]+)?")


def canonical_quantity(number: str, unit: str) -> str | None:
    """`0.33 l` and `330 ml` both give `330 ml`. None if the words are no quantity."""
    if unit not in UNITS or not _DECIMAL.fullmatch(number):
        return None
    base, size = UNITS[unit]
    return f"{float(number) * size:.10g} {base}"
