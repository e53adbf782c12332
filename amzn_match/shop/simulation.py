"""Shoppers who search the generated shop through a keyword engine, and the raw log they leave."""

import csv
import datetime
import functools
import io
import random
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from amzn_match.artifacts import write_text
from amzn_match.shop.feed import FEED_COLUMNS, feed_rows
from amzn_match.shop.stock import COLORS, SYNONYMS, Product, make_products

SAMPLE_QUERIES = ("red sneakers", "oak nightstand", "wireles hedphones", "pr1037", "xqzvk wjpfb")

_PAGE = 8
_FIRST_DAY = datetime.datetime(2025, 1, 1)
_LOG_COLUMNS = ("timestamp", "query", "product_id", "event")


def write_shop(
    folder: Path, seed: int = 0, searches: int = 12_000, products_per_kind: int = 30
) -> tuple[Path, Path]:
    """Writes generated_log.csv and generated_catalog.csv, and returns their paths."""
    rng = random.Random(seed)
    products = make_products(rng, products_per_kind)
    log, catalog = folder / "generated_log.csv", folder / "generated_catalog.csv"
    _write_csv(catalog, FEED_COLUMNS, feed_rows(products, random.Random(seed)))
    _write_csv(log, _LOG_COLUMNS, _events(products, searches, rng))
    return log, catalog


def _write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    write_text(path, text.getvalue())


def _events(products: list[Product], searches: int, rng: random.Random) -> Iterator[list[str]]:
    words = {product: set(_words(product.title)) for product in products}

    @functools.cache
    def keyword_engine(query: str) -> list[Product]:
        asked = set(_words(query))
        found = [product for product in products if words[product] & asked]
        return sorted(found, key=lambda p: (-len(words[p] & asked), -p.appeal))[:_PAGE]

    wishes = rng.choices(products, [product.appeal for product in products], k=searches)
    for number, wish in enumerate(wishes):
        time = _FIRST_DAY + datetime.timedelta(days=365) * (number / searches)
        query, cares_about = _phrase(wish, rng)
        for product, event in _visit(wish, cares_about, keyword_engine(query), rng):
            # Real logs have rows that lost their query, or name a product since removed.
            logged_query = "" if rng.random() < 0.002 else query
            product_id = f"9{product.product_id}" if rng.random() < 0.004 else product.product_id
            yield [f"{time:%Y-%m-%d %H:%M:%S}", logged_query, product_id, event]


def _phrase(wish: Product, rng: random.Random) -> tuple[str, list[str]]:
    """A query for a product, and the product's fields that it mentions."""
    if rng.random() < 0.02:
        return wish.part_number, ["part_number"]
    parts = {"kind": rng.choice(SYNONYMS[wish.kind]) if rng.random() < 0.45 else wish.kind}
    if rng.random() < 0.3:
        parts["feature"] = wish.feature
    if rng.random() < 0.45:
        parts["color"] = COLORS[wish.color] if rng.random() < 0.7 else wish.color
    if rng.random() < 0.25:
        parts["brand"] = wish.brand
    phrases = list(reversed(parts.values()))
    if rng.random() < 0.2:
        rng.shuffle(phrases)
    query = " ".join(phrases)
    if rng.random() < 0.12:
        at = rng.randrange(1, len(query) - 1)
        slips = ("", query[at] * 2, rng.choice("aeiou"))
        query = query[:at] + rng.choice(slips) + query[at + 1 :]
    return (query if rng.random() < 0.1 else query.lower()), list(parts)


def _visit(
    wish: Product, cares_about: list[str], page: list[Product], rng: random.Random
) -> Iterator[tuple[Product, str]]:
    yield from ((product, "impression") for product in page)
    for position, product in enumerate(page):
        if rng.random() > 1 / (1 + position / 3):  # Lower results are looked at less.
            continue
        fits = all(getattr(product, field) == getattr(wish, field) for field in cares_about)
        if rng.random() < (0.6 if fits else 0.04):
            yield product, "click"
            if rng.random() < (0.45 if fits else 0.05):
                yield from ((product, "add_to_cart"), (product, "purchase"))
                return
    if rng.random() < 0.35:  # Some give up on the results, and browse to what they wanted.
        yield from ((wish, "click"), (wish, "add_to_cart"), (wish, "purchase"))


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
