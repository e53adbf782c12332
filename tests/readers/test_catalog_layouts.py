"""The exports of shop systems, in the columns that their own documentation or source gives."""

import pytest

from amzn_match.errors import UserError
from tests.readers.catalogs import catalog_of, labels, read, texts


@pytest.mark.parametrize(
    ("header", "layout"),
    [
        (("id", "title", "fabric"), "plain"),
        (("product_id", "product_name", "fabric"), "plain"),
        (("product_id", "product_title", "fabric"), "plain"),
        (("id", "title", "fabric", "handle"), "plain"),
        (("id", "title", "fabric", "image_link"), "merchant"),
    ],
)
def test_a_column_of_the_shops_own_is_searched(write_csv, header, layout):
    catalog = catalog_of(write_csv("c.csv", header, ("1", "Tee", "Linen")))
    assert (catalog.schema.layout, catalog.products["text"][0].as_py()) == (layout, "Tee Linen")


def test_files_of_two_layouts_are_refused(write_csv):
    plain = write_csv("a.csv", ("id", "title"), ("1", "Tee"))
    with pytest.raises(UserError, match="a.csv is a plain table, but .*b.csv is Shopify"):
        read(plain, write_csv("b.csv", ("Handle", "Title"), ("cap", "Cap")))


@pytest.mark.parametrize(
    ("header", "system"),
    [
        (("Item", "ID", "Name", "Is Visible"), "BigCommerce"),
        (("Item Type", "Product ID", "Product Name", "Product Code/SKU"), "BigCommerce"),
        (("sku", "id", "name", "attribute_set_code"), "Magento"),
    ],
)
def test_exports_that_would_be_misread_are_refused_by_name(write_csv, header, system):
    path = write_csv("c.csv", header, ("", "1", "Tee", ""))
    with pytest.raises(UserError, match=f"{system}'s export.*--catalog_layout=plain"):
        read(path)
    assert texts(path, catalog_layout="plain") == {"1": "Tee"}


def test_shopify(write_csv):
    path = write_csv(
        "c.csv",
        ("Handle", "Title", "Product Category", "Type", "Variant SKU", "Published", "Status"),
        ("pot", "Dawn", "Kitchen > Teapots", "Ceramics", "'0071", "true", "active"),
        ("pot", "", "", "", "'0072"),
        ("mug", "Dusk", "Uncategorized", "", "M", "TRUE", "paused"),
        ("staff", "Staff", "", "", "S", "true", "Unlisted"),
        ("till", "Till", "", "", "T1", "false", "active"),
        ("till", "", "", "", "T2"),
    )
    products, audit = read(path)
    assert {key: (p["text"], p["variants"]) for key, p in products.items()} == {
        "pot": ("Dawn Ceramics Kitchen > Teapots", ["0071", "0072"]),
        "mug": ("Dusk", ["M"]),
    }
    assert "category=Ceramics\x1fKitchen > Teapots" in labels(products["pot"])
    assert +audit.notes == {"Status 'paused' is not understood, so the product is searched": 1}


def test_a_group_whose_id_is_another_items_stays_apart(write_csv):
    rows = [
        ("5", "", "Iron skillet"),
        ("8", "5", "Jute mat, small"),
        ("9", "5", "Jute mat, large"),
        ("20", "9", "Oak shelf"),
        ("30", "", "Linen shirt"),
        ("31", "30", "Linen shirt - M"),
    ]
    products, _ = read(write_csv("c.csv", ("id", "item_group_id", "title"), *rows))
    variants = {key: product["variants"] for key, product in products.items()}
    assert variants == {"5": [], "8": ["9"], "20": [], "30": ["31"]}


def test_a_feeds_repeated_columns_and_structured_titles(write_csv, tmp_path):
    header = ("id", "structured_title", "product_type", "product_type", "google_product_category")
    title = 'trained_algorithmic_media:"Mat: 24"" wide"'
    table = write_csv("c.csv", header, ("1", title, "Rugs", "Sale", "598"))
    (tmp_path / "c.xml").write_text(
        '<rss xmlns:g="http://base.google.com/ns/1.0"><item><g:id>1</g:id><g:structured_title>'
        "<g:digital_source_type>default</g:digital_source_type>"
        '<g:content> Mat: 24" wide </g:content></g:structured_title>'
        "<g:product_type>Rugs</g:product_type><g:product_type>Sale</g:product_type>"
        "<g:google_product_category>598</g:google_product_category></item></rss>"
    )
    for path in (table, tmp_path / "c.xml"):
        (product,) = read(path)[0].values()
        assert (product["title"], product["text"]) == ('Mat: 24" wide', 'Mat: 24" wide Rugs Sale')
        assert "category=Rugs\x1fSale" in labels(product)


WOOCOMMERCE = """\
ID,Type,SKU,Name,Published,Visibility in catalog,Description,In stock?,Categories,Parent,\
Attribute 1 name,Attribute 1 value(s),Attribute 1 visible,Meta: _plugin,Download 1 URL,Cost of goods
12,variation,hood-r,Hoodie - Red,1,visible,Red one,0,,hood,Color,Red,,,,
11,variable,hood,Hoodie,1,visible,Warm\\nand <b>soft</b>,1,"Tops > Hoodies, Sale\\, old",,\
Color,"Red, Blue",1,secret,,9
13,variation,,Hoodie - Blue,1,visible,,1,,id:11,Color,Blue,,,,
14,variation,hood-g,Hoodie - Green,0,visible,,1,,hood,Color,Green,,,,
20,"simple, downloadable",song,Song,1,search,,backorder,Music,,Batch,B7,0,,https://a.example/s.mp3,
30,variable,cap,Cap,'-1,visible,,1,,,,,,,,
31,variation,cap-s,Cap - S,1,visible,,1,,cap,Size,S,,,,
40,simple,belt,Belt,1,hidden,,1,,,,,,,,
50,variation,lost,Lost - S,1,visible,,1,,gone,,,,,,
"""


def test_woocommerce(tmp_path):
    (tmp_path / "c.csv").write_text(WOOCOMMERCE)
    products, audit = read(tmp_path / "c.csv")
    assert {key: (p["title"], set(p["variants"])) for key, p in products.items()} == {
        "11": ("Hoodie", {"12", "13", "hood", "hood-r"}),
        "20": ("Song", {"song"}),
    }
    words = "Hoodie Tops > Hoodies Sale, old Red Blue Warm and soft"
    assert set(products["11"]["text"].split()) == set(words.split())
    wanted = {"category=Tops > Hoodies\x1fSale, old", "color=Blue", "in_stock=True"}
    assert wanted <= labels(products["11"])
    assert products["20"]["text"] == "Song Music"
    names = {a.split("=")[0] for product in products.values() for a in labels(product)}
    assert names == {"type", "category", "color", "in_stock"}
    assert sorted(audit.dropped.values()) == [1, 4]
    by_sku, _ = read(tmp_path / "c.csv", catalog_columns=["product_id=SKU"])
    assert set(by_sku) == {"hood", "song"}
