import html

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.errors import UserError
from amzn_match.readers.catalogs.reader import read_catalog
from tests.readers.catalogs import labels, read

HEADER = ("Brand", "Product ID", "Title", "color")


def test_text_is_the_title_three_times_and_then_the_attributes(write_csv):
    path = write_csv("c.csv", HEADER, ("Acme", "007", "Dome\ntent", "red"), ("", "8", "Peg", ""))
    assert read_catalog([path]).products.select([0, 1, 2]).to_pylist() == [
        {"product_id": "007", "title": "Dome tent", "text": "Dome tent " * 3 + "Acme red"},
        {"product_id": "8", "title": "Peg", "text": "Peg Peg Peg"},
    ]
    assert read(path, text_columns=["COLOR"])[0]["007"]["text"] == "Dome tent red"
    with pytest.raises(UserError, match="no size column"):
        read(path, text_columns=["size"])


def test_every_row_is_accounted_for(write_csv):
    rows = [("1", "first"), ("1", "second"), ("", "no id"), ("2", ""), ("", "")]
    products, audit = read(write_csv("c.csv", HEADER[1:3], *rows))
    assert [product["title"] for product in products.values()] == ["first"]
    assert (audit.rows, audit.used, len(audit.dropped)) == (5, 1, 4)


def test_typed_columns_become_text(tmp_path):
    table = {"product_id": [12345678901234.0, None], "title": ["a", "b"], "tags": [["x", "y"], []]}
    pq.write_table(pa.table(table), tmp_path / "c.parquet")
    products = read_catalog([str(tmp_path / "c.parquet")]).products
    assert products.select([0, 1, 2]).to_pylist() == [
        {"product_id": "12345678901234", "title": "a", "text": "a a a x y"}
    ]


@pytest.mark.parametrize(
    ("rows", "message"), [([], "no product"), ([("1", "tent", "red")], "row 2 does not fit")]
)
def test_a_catalogue_that_would_lose_products_is_refused(write_csv, rows, message):
    with pytest.raises(UserError, match=message):
        read(write_csv("c.csv", HEADER[1:3], *rows))


FEED = [
    (
        "T-R",
        "Dome tent, red",
        "<p>Dry &amp; <b>w</b>arm</p><p>Light<script>x()</script>",
        "T",
        "Red",
    ),
    ("T-B", "Dome tent, blue", "Another", "T", "Blue"),
    ("00123", "Peg < 5g", "", "", ""),
]
FEED_COLUMNS = ("id", "title", "description", "item_group_id", "color", "availability", "link")
FEED = [
    (*row, stock, "https://shop.example/")
    for row, stock in zip(FEED, ["out_of_stock", "in stock", "out of stock"], strict=True)
]


def xml_feed(item, prefix, extra=""):
    def tags(row):
        cells = zip(FEED_COLUMNS, map(html.escape, row), strict=True)
        return "".join(f"<{prefix}{name}>{cell}</{prefix}{name}>" for name, cell in cells if cell)

    items = "\n".join(f"<{item}>{extra}{tags(row)}</{item}>" for row in FEED)
    google = 'xmlns:g="http://base.google.com/ns/1.0"'
    if item == "entry":
        return (
            f'<feed xmlns="http://www.w3.org/2005/Atom" {google}><title>Shop</title>{items}</feed>'
        )
    return f"<rss {google}><channel><title>Shop</title>{items}</channel></rss>"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("feed.tsv", "\n".join("\t".join(row) for row in [FEED_COLUMNS, *FEED])),
        (
            "feed.txt",
            "\n".join("\t".join(row) for row in [[f"g:{c}" for c in FEED_COLUMNS], *FEED]),
        ),
        ("feed.xml", xml_feed("item", "g:")),
        ("feed.xml", xml_feed("item", "")),
        ("feed.xml", xml_feed("entry", "g:", extra="<id>tag:shop.example,1</id>")),
    ],
    ids=["tsv", "tsv with g:", "rss", "rss without g:", "atom"],
)
def test_a_merchant_feed_gives_one_product_for_a_group(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    products, audit = read(tmp_path / name)
    assert {key: (p["title"], p["text"], p["variants"]) for key, p in products.items()} == {
        "T": ("Dome tent, red", "Dome tent, red Red Blue Dry & warm Light", ["T-R", "T-B"]),
        "00123": ("Peg < 5g", "Peg < 5g", []),
    }
    assert {"color=Red", "color=Blue", "in_stock=True"} <= labels(products["T"])
    assert "in_stock=False" in labels(products["00123"])
    assert (audit.rows, audit.used) == (3, 3)


@pytest.mark.parametrize(
    "header",
    [
        ("Handle", "Title", "Body (HTML)", "Variant SKU", "Variant Inventory Qty"),
        ("URL handle", "Title", "Description", "SKU", "Inventory quantity"),
    ],
)
def test_shopify_text_is_on_a_products_first_row(write_csv, header):
    path = write_csv(
        "products_export.csv",
        (*header, "Vendor", "Tags", "Option1 Name", "Option1 Value", "Status", "Image Src"),
        (
            "tee",
            "Tee",
            "<ul>\n<li>Soft</li><li>Thin",
            "T-S",
            0,
            "Acme",
            "a, b",
            "Size",
            "S",
            "active",
        ),
        ("tee", "", "", "T-M", 4, "", "", "", "M"),
        ("tee", "", "", "", "", "", "", "", "", "", "back.png"),
        ("cap", "Cap", "", "", 0, "", "", "Title", "Default Title", "active"),
        ("old", "Old", "", "O-1", 1, "", "", "Size", "S", "archived"),
        ("old", "", "", "O-2", 1, "", "", "", "M"),
    )
    products, audit = read(path)
    assert {key: (p["text"], p["variants"]) for key, p in products.items()} == {
        "tee": ("Tee Acme S M a, b Soft Thin", ["T-S", "T-M"]),
        "cap": ("Cap", []),
    }
    wanted = {"brand=Acme", "tags=a, b", "size=M", "in_stock=True"}
    assert wanted <= labels(products["tee"])
    assert "in_stock=False" in labels(products["cap"])
    assert audit.dropped == {"a draft, or archived, unlisted or unpublished": 2}


def test_a_judged_catalogue_never_takes_the_query_into_a_products_text(write_csv):
    header = ("query", "product_id", "esci_label", "product_title", "product_locale")
    rows = [("carpa", "A", "E", "Tienda", "es"), ("shelter", "A", "E", "Tent", "us")]
    assert read(write_csv("c.csv", header, *rows))[0]["A"]["text"] == "Tienda"
    assert read(write_csv("c.csv", header, *rows), locale="us")[0]["A"]["text"] == "Tent"


def test_costs_are_no_fields(write_csv):
    header = ("id", "title", "cost_of_goods_sold", "Cost per item", "link", "size")
    products, _ = read(
        write_csv("c.csv", header, ("1", "Tee", "3 USD", "3", "https://a.example", "M"))
    )
    assert labels(products["1"]) == {"size=M", "url=https://a.example"}


def test_a_shops_own_column_names(write_csv):
    path = write_csv("c.csv", ("SKU", "Name", "style"), ("1", "Tee", "T"), ("2", "Tee", "T"))
    products, _ = read(path, catalog_columns=["product_id=sku", "title=name", "parent_id=style"])
    assert {key: (p["text"], p["variants"]) for key, p in products.items()} == {
        "T": ("Tee", ["1", "2"])
    }
    with pytest.raises(UserError, match="--catalog_columns=product_id="):
        read(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('<!DOCTYPE r [<!ENTITY a "b">]><r><item><id>1</id><title>&a;</title></item></r>', "entit"),
        ("<rss><item><id>1</id>", "not well-formed"),
        ("<rss><item>" + "<a>" * 100_000, "not well-formed"),
    ],
    ids=["entities", "cut short", "nested"],
)
def test_bad_xml_is_refused(tmp_path, content, message):
    (tmp_path / "feed.xml").write_text(content)
    with pytest.raises(UserError, match=f"feed.xml.*{message}"):
        read(tmp_path / "feed.xml")


def test_a_line_that_is_no_json_is_named(tmp_path):
    (tmp_path / "c.jsonl").write_text('{"id": "1", "title": "Sofa"}\n{"id": "2", "title": "Bed\n')
    with pytest.raises(UserError, match="row 2 is no JSON object"):
        read_catalog([str(tmp_path / "c.jsonl")])
