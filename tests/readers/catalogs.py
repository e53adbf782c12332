"""Reads a catalogue for the tests."""

from amzn_match.config import DataSettings, InputSettings
from amzn_match.readers.catalogs.reader import read_catalog


def catalog_of(*paths, **settings):
    settings = {"title_weight": 1} | settings
    groups = (group.pick(settings) for group in (InputSettings, DataSettings))
    return read_catalog(list(map(str, paths)), *groups)


def labels(product):
    """What its offers state, such as `size=M`."""
    pairs = (pair for offer in product["offers"] for pair in offer.items() if pair[0][0] != ":")
    return {f"{name}={value}" for name, value in pairs if value not in ("", None)}


def read(*paths, **settings):
    """The products by id, and the audit."""
    catalog = catalog_of(*paths, **settings)
    return {row.pop("product_id"): row for row in catalog.products.to_pylist()}, catalog.audit


def texts(*paths, **settings):
    return {key: product["text"] for key, product in read(*paths, **settings)[0].items()}
