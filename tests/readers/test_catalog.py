import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.catalog import read_catalog

HEADER = ("Brand", "Product ID", "Title", "color")


def test_text_is_the_title_and_then_the_attributes(write_csv):
    path = write_csv("c.csv", HEADER, ("Acme", "007", "Dome\ntent", "red"), ("", "8", "Peg", ""))
    assert read_catalog([path], InputSettings())[0].to_pylist() == [
        {"product_id": "007", "title": "Dome tent", "text": "Dome tent Acme red"},
        {"product_id": "8", "title": "Peg", "text": "Peg"},
    ]
    assert read_catalog([path], InputSettings(), ["COLOR"])[0]["text"][0].as_py() == "Dome tent red"
    with pytest.raises(UserError, match="no size column"):
        read_catalog([path], InputSettings(), ["size"])


def test_every_row_is_accounted_for(write_csv):
    rows = [("1", "first"), ("1", "second"), ("", "no id"), ("2", ""), ("", "")]
    products, audit = read_catalog([write_csv("c.csv", HEADER[1:3], *rows)], InputSettings())
    assert products["title"].to_pylist() == ["first"]
    assert (audit.rows, audit.used, len(audit.dropped)) == (5, 1, 4)


def test_typed_columns_become_text(tmp_path):
    table = {"product_id": [12345678901234.0, None], "title": ["a", "b"], "tags": [["x", "y"], []]}
    pq.write_table(pa.table(table), tmp_path / "c.parquet")
    assert read_catalog([str(tmp_path / "c.parquet")], InputSettings())[0].to_pylist() == [
        {"product_id": "12345678901234", "title": "a", "text": "a x y"}
    ]


@pytest.mark.parametrize(
    ("rows", "message"), [([], "no product"), ([("1", "tent", "red")], "row 2 does not fit")]
)
def test_a_catalogue_that_would_lose_products_is_refused(write_csv, rows, message):
    with pytest.raises(UserError, match=message):
        read_catalog([write_csv("c.csv", HEADER[1:3], *rows)], InputSettings())
