"""Which kind of catalogue a file is."""

from collections.abc import Sequence

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Columns
from amzn_match.readers.catalogs.layout import Layout
from amzn_match.readers.catalogs.systems.merchant import MERCHANT
from amzn_match.readers.catalogs.systems.shopify import SHOPIFY
from amzn_match.readers.catalogs.systems.woocommerce import WOOCOMMERCE
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import find_layout, read_headers

_REQUIRED = ("product_id", "title")
PLAIN = "plain"
LAYOUTS = {
    "shopify": SHOPIFY,
    "woocommerce": WOOCOMMERCE,
    "esci": Layout(
        "ESCI's products",
        Columns(
            _REQUIRED,
            spellings={
                "title": ["product_title"],
                "brand": ["product_brand"],
                "color": ["product_color", "product_color_name"],
                "features": ["product_bullet_point"],
                "description": ["product_description"],
                "locale": ["product_locale"],
            },
            marks=[["product_locale"], ["product_bullet_point"], ["esci_label"]],
        ),
        ("brand", "color", "features", "description"),
    ),
    "wands": Layout(
        "WANDS's products",
        Columns(
            _REQUIRED,
            spellings={
                "title": ["product_name"],
                "category": ["product_class"],
                "description": ["product_description"],
            },
            marks=[["product_class", "category hierarchy"], ["product_class", "product_features"]],
        ),
        ("category", "description"),
    ),
    "merchant": MERCHANT,
    PLAIN: Layout(
        "a plain table",
        Columns(
            _REQUIRED,
            spellings={
                "product_id": ["product_id", "id"],
                "title": ["title", "product_title", "product_name", "name"],
            },
            flag="catalog_columns",
        ),
        not_searched="",
    ),
}
# Their rows are not all products: some are rules, translations, or parts of another row.
_UNSUPPORTED = {
    "BigCommerce": Columns(
        (),
        marks=[
            ["Product Code/SKU"],
            ["Item Type", "Product ID", "Brand Name"],
            ["Product ID", "Product Visible"],
            ["Item", "ID", "Is Visible"],
        ],
    ),
    "Magento": Columns(
        (),
        marks=[
            ["sku", "store_view_code"],
            ["sku", "attribute_set_code"],
            ["sku", "product_online"],
            ["sku", "configurable_variations"],
            ["sku", "_store", "_attribute_set"],
        ],
    ),
}


def choose_layout(
    files: Sequence[Piece],
    settings: InputSettings,
    renamed: Sequence[tuple[str, str]],
    earlier: tuple[str, Sequence[str]] | None = None,
) -> tuple[str, Sequence[str]]:
    """The layout of a catalogue's files, and the header that shows it.

    `earlier` is what an index was built from. A file with only such columns is read the same way,
    although it may lack the distinctive ones.
    """
    columns = {name: layout.columns.renamed(renamed) for name, layout in LAYOUTS.items()}
    found: dict[str, tuple[Piece, Sequence[str]]] = {}
    for file in files:
        name, header = _layout_of(file, settings, columns, earlier)
        found.setdefault(name, (file, header))
    if len(found) > 1:
        first, second, *_ = (f"{f.path} is {LAYOUTS[n].title}" for n, (f, _) in found.items())
        raise UserError(f"{first}, but {second}. Give files of one layout, or --catalog_layout.")
    ((name, (_, header)),) = found.items()
    return name, header


def _layout_of(
    file: Piece,
    settings: InputSettings,
    columns: dict[str, Columns],
    earlier: tuple[str, Sequence[str]] | None,
) -> tuple[str, Sequence[str]]:
    headers = read_headers(file, settings)

    def complete_header(name: str) -> Sequence[str]:
        return next((header for header in headers if not columns[name].missing(header)), ())

    if settings.catalog_layout != "auto":
        return settings.catalog_layout, complete_header(settings.catalog_layout)
    if earlier and (header := complete_header(earlier[0])) and set(header) <= set(earlier[1]):
        return earlier[0], header
    if unsupported := find_layout(headers, _UNSUPPORTED):
        raise UserError(
            f"{file.path} is {unsupported[0]}'s export, in which hidden products and parts of "
            "products would pass for products. Give the shop's Merchant Center feed. If each row "
            "is one visible product, pass --catalog_layout=plain."
        )
    if found := find_layout(headers, columns):
        return found
    # A handle and no other id is mark enough.
    return ("shopify", header) if (header := complete_header("shopify")) else (PLAIN, ())
