"""What each column of a catalogue is taken for."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.config import DataSettings, InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.catalogs.kinds import infer_kind
from amzn_match.readers.catalogs.reader import read_catalog
from tests.readers.catalogs import catalog_of, labels, read, texts

KINDS = {
    "private": {
        **dict.fromkeys(["Cost per item", "unitCost", "landed_cost", "COGS", "avgcost"], "3"),
        **dict.fromkeys(["gross_margin", "Markup %", "profit", "Marge", "EK"], "0.4"),
        **dict.fromkeys(["supplier", "Supplier SKU", "vendor_code", "Lieferant"], "Tidewell"),
        **dict.fromkeys(["floor_price", "min_price", "MAP", "Einkaufspreis", "tradePrice"], "12"),
        "custom_label_3": "clearance",
        "x1": "12.50",
        "sales": "1200.50",
        "x2": "9 EUR",
    },
    "money": {"price": "9", "Sale price": "$9.00", "Variant Compare At Price": "9", "Preis": "9,5"},
    "category": {
        **dict.fromkeys(
            ["costume_type", "floor_type", "eco_star", "vendor", "power source"], "Oak"
        ),
        "size": "38",
        "model": "5500",
    },
    "number": {"rating": "4.50", "weight_kg": "1.25", "pages": "17"},
    "popularity": dict.fromkeys(["reviews", "Units sold", "orderCount", "popularity_score"], "17"),
    "rank": {"Sales rank": "3"},
    "text": {"long_description": "Soft", "about": "Soft and warm. " * 10},
    "barcode": {"EAN": "4006381333931", "x3": "4006381333931"},
    "sku": {"Item number": "A-1"},
    "id": {"category_id": "shoes-1", "x4": "123e4567-e89b-12d3-a456-426614174000"},
    "link": {"page": "http://shop.example/a", "url_key": "red-tent", "path": "/p/red-tent"},
    "image": {"image_url": "https://shop.example/a.jpg?v=1", "photo": "red-tent.PNG"},
    "stock": {"Stock status": "instock"},
    "flag": {"featured": "TRUE"},
    "date": {"created": "2024-01-05 10:00", "added": "2024/01/05", "seen": "5 Jan 2024"},
}


@pytest.mark.parametrize("kind", KINDS)
def test_kinds(kind):
    found = {name: infer_kind(name, pa.array([cell, ""])) for name, cell in KINDS[kind].items()}
    assert found == dict.fromkeys(KINDS[kind], kind)


def test_odd_values_do_not_hide_that_a_column_is_money():
    assert infer_kind("x", pa.array(["EUR", "12.5", "3.25", "n/a", "-", "17", "4.75"])) == "private"


ROW = {
    "id": "7",
    "title": "Ridge tent",
    "blurb": "Dry, see https://shop.example/tents",
    "price": "80.00",
    "gtin": "04006381333931",
    "buy_price": "41.20",
    "supplier": "Tidewell",
}


def test_only_words_are_searched_and_secrets_are_neither_text_nor_filters(write_csv):
    catalog = catalog_of(write_csv("c.csv", ROW, ROW.values()))
    (product,) = catalog.products.to_pylist()
    assert (product["text"], product["codes"]) == ("Ridge tent Dry, see", [ROW["gtin"]])
    assert {label.split("=")[0] for label in labels(product)} == {"blurb", "price", "gtin"}
    assert catalog.schema.describe() == (
        "Read as a plain table, with the id in id. Searched: title, blurb.\n"
        "  Filters: blurb, price (money), gtin (barcode). Price: price. "
        "Ignored: buy_price (private), supplier (private)."
    )


def test_flags_override_what_was_inferred(write_csv):
    path = write_csv("c.csv", ROW, ROW.values())
    (product,) = read(path, text_columns=["Supplier"], filter_columns=["buy price"])[0].values()
    assert (product["text"], labels(product)) == (
        "Ridge tent Tidewell",
        {"_buy_price=41.20", "price=80.0"},
    )
    assert texts(path, column_kinds=["blurb=private", "price=text"]) == {"7": "Ridge tent 80.00"}
    with pytest.raises(UserError, match="one of text, category"):
        read(path, column_kinds=["blurb=secret"])


@pytest.mark.parametrize("name", ["c.jsonl", "c.parquet"])
def test_a_secret_within_an_object_stays_in(tmp_path, name):
    record = {
        "id": "7",
        "title": "Tent",
        "pricing": {"price": 80.5, "cost": 41.25},
        "specs": [{"name": "Colour", "value": "Moss"}, {"name": "Supplier", "value": "Tidewell"}],
        "tags": ["camping", "two people"],
    }
    (tmp_path / "c.jsonl").write_text(json.dumps(record))
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / "c.parquet")
    (product,) = read(tmp_path / name)[0].values()
    assert product["text"] == "Tent Moss camping two people"
    expected = {
        "price=80.5",
        "_pricing_price=80.5",
        "specs_colour=Moss",
        "tags=camping\x1ftwo people",
    }
    assert labels(product) == expected


def test_a_few_changes_are_read_as_the_whole_catalogue_was(write_csv):
    header = ("id", "title", "fit", "gender", "item_group_id")
    whole = catalog_of(write_csv("all.csv", header, ("1", "Tee", "Slim", "male", "")))
    changes = write_csv("changes.csv", header[:-1], ("1", "Tee", "501", "male"))
    assert texts(changes) == {"1": "Tee male"}
    again = read_catalog([changes], InputSettings(), DataSettings(), whole.schema)
    assert again.products["text"].to_pylist() == ["Tee Tee Tee 501"]


def test_an_unknown_stock_word_is_named_and_never_taken_for_out_of_stock(write_csv):
    words = {
        True: ["In Stock", "low_stock", "http://schema.org/LimitedAvailability", "12", "Y"],
        False: ["OutOfStock", "Sold out", "0", "-2", "preorder"],
        None: ["Ask us", "Ask us", "NULL", ""],
    }
    cells = [(state, word) for state, own in words.items() for word in own]
    rows = [(number, "Peg", word, "") for number, (_, word) in enumerate(cells)]
    variants = [("a", "Peg", "sold out", "mixed"), ("b", "Peg", "Soon", "mixed")]
    path = write_csv("c.csv", ("id", "title", "availability", "item_group_id"), *rows, *variants)
    products, audit = read(path)
    found = [offer["in_stock"] for product in products.values() for offer in product["offers"]]
    assert found == [*(state for state, _ in cells), False, None]
    assert {note.split(" is not")[0]: count for note, count in (+audit.notes).items()} == {
        "availability 'Ask us'": 2,
        "availability 'Soon'": 1,
    }


def test_entities_nulls_and_totals(write_csv):
    rows = [
        ("1", "Nuts &amp;amp; bolts&#174; R&notes;", "Caf&eacute;", "3.00", "NULL"),
        ("2", "Total", "\\N", "4.00", "NULL"),
        ("Grand Total", "2", "", "7.00", ""),
    ]
    path = write_csv("c.csv", ("product_id", "title", "brand", "price", "style"), *rows)
    products, audit = read(path, catalog_columns=["parent_id=style"])
    assert [p["text"] for p in products.values()] == ["Nuts & bolts® R&notes; Café", "Total"]
    assert audit.dropped == {"a row of totals": 1}


@pytest.mark.parametrize(
    ("cell", "title"),
    [
        (r'"Saw 12\" blade"', 'Saw 12" blade'),
        (r'"Saw 12\""', 'Saw 12"'),
        (r'"6\", red"', '6", red'),
    ],
)
def test_backslash_escapes_are_read_with_the_flag_that_the_error_names(tmp_path, cell, title):
    (path := tmp_path / "c.csv").write_text(f'id,title\n"1",{cell}\n"2","A\\nB\\\\C"\n')
    with pytest.raises(UserError, match="--backslash_escapes"):
        read(path)
    assert texts(path, backslash_escapes=True) == {"1": title, "2": "A B\\C"}


def test_a_backslash_in_an_ordinary_file_is_text(write_csv):
    titles = ['6 \\" blade', "ends with \\", '{"a": "\\"b\\"", "c": 1}']
    assert list(texts(write_csv("c.csv", ("id", "title"), *enumerate(titles))).values()) == titles


def test_a_file_that_ends_within_a_quote_is_refused(tmp_path):
    (tmp_path / "c.csv").write_text('id,title\n1,Tent\n2,"Sleeping ba')
    with pytest.raises(UserError, match="row 3: a quote .* cut short"):
        read(tmp_path / "c.csv")


def test_an_empty_shard_is_passed_over(write_csv):
    paths = write_csv("a.csv"), write_csv("b.csv", ("id", "title"), ("1", "Tent"))
    assert texts(*paths) == {"1": "Tent"}


def test_each_searched_column_belongs_to_a_field(write_csv):
    header = ("product_id", "title", "Marke", "Product type", "colour", "keywords", "description")
    (product,) = read(write_csv("c.csv", header, ("1", "Tee", *"ABCDE")))[0].values()
    fields = [product[name] for name in ("brand", "category", "tags", "description")]
    assert fields == ["A", "B", "C D", "E"]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("sales", ["1,234", "56", "", "n/a"], [1234, 56, None, None]),
        ("sales", ["1.234", "56", "1 000", "7"], [1234, 56, 1000, 7]),
        ("popularity", ["0.234", "1.500", "0,5", "2"], [0.234, 1.5, 0.5, 2]),
        ("sales_rank", ["1", "20", "3", ""], [-1, -20, -3, None]),
    ],
)
def test_popularity_as_people_write_it(write_csv, name, cells, expected):
    rows = [(number, "Tee", cell) for number, cell in enumerate(cells)]
    catalog = catalog_of(write_csv("c.csv", ("product_id", "title", name), *rows))
    assert catalog.products["popularity"].to_pylist() == expected
    assert f"Popularity: {name}." in catalog.schema.describe()
