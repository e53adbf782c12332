import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from amzn_match.amounts import parse_price
from amzn_match.filters import Condition, parse_filters
from tests.readers.catalogs import read


def offers(path, *names, **settings):
    products, _ = read(path, **settings)
    return {key: [tuple(map(o.get, names)) for o in own["offers"]] for key, own in products.items()}


@given(
    st.integers(0, 10**10),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["${}", "{} €", "{} USD", "{}"]),
)
def test_a_price_in_any_countrys_spelling(cents, marks, pattern):
    digits = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_price(pattern.format(digits))[0] == cents / 100


@pytest.mark.parametrize("text", ["", "free", "10-20", "1.2.3", "12 kg", "1,2,3", "-", "1e999"])
def test_what_is_no_price(text):
    assert math.isnan(parse_price(text)[0])


@given(st.sampled_from(["=", "!="]), st.text("a ,=<5\\", min_size=1).map(str.strip).filter(bool))
def test_any_value_can_be_written_as_a_filter(sign, value):
    condition = Condition("size", sign, value)
    assert parse_filters((str(condition),)) == (condition,)


def test_the_price_is_what_a_shopper_pays_today(write_csv):
    header = ("id", "title", "price", "sale_price", "sale_price_effective_date", "product_type")
    rows = [("a", "A", "1.299 EUR", "", ""), ("b", "B", "20,50 EUR", "15 EUR", "")]
    rows += [("c", "C", "9 EUR", "5 EUR", "2020-01-01/2020-01-02"), ("d", "D", "Ask", "", "")]
    path = write_csv("c.csv", header, *(row + ("",) for row in rows))
    expected = {"a": [(1299, None)], "b": [(15, 20.5)], "c": [(9, None)], "d": [(None, None)]}
    assert offers(path, "price", "regular_price") == expected
    assert (+read(path)[1].notes) == {"price 'Ask' is not understood, so it is no price": 1}


def test_shopifys_variants_share_the_first_rows_fields_and_pictures_are_no_variants(write_csv):
    path = write_csv(
        "c.csv",
        (
            "Handle",
            "Title",
            "Vendor",
            "Option1 Name",
            "Option1 Value",
            "Variant SKU",
            "Variant Price",
        )
        + ("Variant Compare At Price", "Image Src", "Variant Image"),
        ("tee", "Tee", "Acme", "Size", "S", "1", "5.00", "9.00", "https://a.example/1.jpg", ""),
        (
            "tee",
            "",
            "",
            "",
            "M",
            "",
            "6.00",
            "",
            "https://a.example/2.jpg",
            "https://a.example/m.jpg",
        ),
        ("tee", "", "", "", "", "", "", "", "https://a.example/3.jpg", ""),
    )
    assert offers(path, "brand", "size", "price", "variant_compare_at_price", "image", "url") == {
        "tee": [
            ("Acme", "S", 5, 9, "https://a.example/1.jpg", "/products/tee"),
            ("Acme", "M", 6, None, "https://a.example/m.jpg", "/products/tee"),
        ]
    }


def test_a_parent_row_is_no_variant_and_a_script_no_link(write_csv):
    path = write_csv(
        "c.csv",
        ("id", "style", "title", "size", "price", "in_stock", "url"),
        ("p", "", "Tee", "", "5", "yes", "https://a.example/p"),
        ("s", "p", "Tee", "S", "", "no", ""),
        ("m", "p", "Tee", "M", "6", "", "javascript:alert(1)"),
    )
    found = offers(path, ":id", "price", "in_stock", "url", catalog_columns=["parent_id=style"])
    assert found == {"p": [("s", 5, False, "https://a.example/p"), ("m", 6, True, "")]}
