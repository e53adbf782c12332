"""Changes of price and stock that make no new version."""

import os
import time

import pytest

from amzn_match import Index, UserError
from amzn_match.stages.index import build_index, update_index
from amzn_match.stages.rollback import rollback

HEADER = ("id", "item_group_id", "title", "price", "availability")


@pytest.fixture
def publish(demo, write_csv, tmp_path):
    def build(sofa_price=10, stock="in stock", age=0, name="Oak"):
        rows = [("S", "sofa", "Sofa", sofa_price, stock), ("L", "sofa", "Sofa", 20, "in stock")]
        path = write_csv("feed.csv", HEADER, *rows, ("007", "", f"{name} Lamp", 5, "in stock"))
        os.utime(path, (time.time() - age,) * 2)
        build_index(demo[0] / "export", path, tmp_path / "index")
        return Index.load(tmp_path / "index")

    return build


def offer(index, query="S"):
    fields = index.search(query)[0].fields
    return fields["price"], fields["in_stock"]


def test_a_change_reaches_filters_sorting_and_other_readers(publish, tmp_path):
    index, other = publish(), Index.load(tmp_path / "index")
    index.change_product("L", price=1.5)
    index.change_product("sofa", in_stock=False)
    page = index.page(sort="price:asc", facets="in_stock")
    assert [(hit.variant_id, hit.fields["price"]) for hit in page.hits] == [("L", 1.5), (None, 5)]
    assert page.facets["in_stock"] == {"true": 1, "false": 1}
    assert other.page(filter="in_stock=true").total == 2
    other.refresh()
    assert other.page(filter="in_stock=true").total == 1
    index.change_product("S", in_stock=True)
    assert offer(Index.load(tmp_path / "index")) == (10, True)
    with pytest.raises(UserError, match="No product or variant has the id '7'"):
        index.change_product("7", price=1)


def test_a_change_holds_until_a_later_catalogue_changes_that_value(publish, tmp_path):
    publish().change_product("S", price=8, in_stock=False)
    assert offer(publish(name="Tall")) == (8, False)
    assert offer(publish(sofa_price=11, age=3600)) == (8, False)  # It was exported before.
    assert offer(publish(sofa_price=12, stock="sold out")) == (12, False)
    assert offer(publish(sofa_price=10)) == (10, True)
    for _ in range(2):
        rollback(tmp_path / "index")
    assert offer(Index.load(tmp_path / "index")) == (8, False)


@pytest.mark.parametrize(
    "rows",
    [
        [("sku", "id", "price", "stock"), ("not ours", "S", 7.5, "no")],
        [("id", "price", "availability"), ("S", "7.50 USD", "out of stock"), ("new", 1, "")],
        [
            ("Handle", "Variant SKU", "Variant Price", "Variant Inventory Qty"),
            ("sofa", "'S", "7,50", 0),
        ],
        [
            ("SKU", "Regular price", "Sale price", "In stock?"),
            ("S", 10, 7.5, 0),
            ("007", "", "", ""),
        ],
    ],
)
def test_update_with_only_some_columns(publish, write_csv, tmp_path, rows):
    before = publish()
    update_index(tmp_path / "index", write_csv("prices.csv", *rows))
    after = Index.load(tmp_path / "index")
    assert (offer(after), offer(after, "lamp")) == ((7.5, False), (5, True))
    assert after.fingerprint == before.fingerprint


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("id", "price", "brand"), ("S", 1, "Acme")], "only price and stock, and not brand"),
        ([("id", "price"), ("S", 1), ("L", "call us")], "'call us' is not understood"),
        ([("id", "price"), ("S", 1), ("S", 2)], "two values of price for 'S'"),
        ([("id", "price"), ("S", 1), ("", 2)], "without an id"),
        (
            [("Handle", "SKU", "price"), ("sofa", "S", 1), ("sofa", "", 2)],
            "variant of sofa without",
        ),
        ([("id", "price"), ("7", 1)], "none of the ids"),
    ],
)
def test_a_faulty_price_list_changes_nothing(publish, write_csv, tmp_path, rows, message):
    publish()
    with pytest.raises(UserError, match=message):
        update_index(tmp_path / "index", write_csv("prices.csv", *rows))
    assert offer(Index.load(tmp_path / "index")) == (10, True)
