"""The generated shop's catalogue as a Merchant Center feed, with sizes, prices and pictures."""

import random
import urllib.parse
from collections.abc import Iterable, Iterator

from amzn_match.shop.stock import Product

FEED_COLUMNS = (
    *("id", "title", "department", "item_group_id", "brand", "color", "size"),
    *("price", "availability", "image_link"),
)
_SIZES = {"Footwear": ("38", "40", "42", "44"), "Clothing": ("S", "M", "L")}
_USUAL_PRICES = {"Furniture": 240, "Kitchen": 35, "Outdoors": 90}
_PAINTS = {
    "Burgundy": "#7b1e34",
    "Navy": "#22345f",
    "Olive": "#6b7334",
    "Charcoal": "#4a4f55",
    "Ivory": "#d9cfb4",
    "Black": "#17181a",
}
# An outline for each department, on a square of 24.
_SHAPES = {
    "Footwear": "M3 8h5l2 3 9 2q3 1 2 4H3z",
    "Clothing": "M8 4q4 3 8 0l6 4-2 4-3-1v9H7v-9l-3 1-2-4z",
    "Furniture": "M5 7h14v4h3v7h-2v-2H4v2H2v-7h3z",
    "Kitchen": "M4 6h12v2h5v7h-5v4H4zm12 4v3h3v-3z",
    "Electronics": "M4 19v-7a8 8 0 0 1 16 0v7h-4v-6h2a6 7 0 1 0-12 0h2v6z",
    "Outdoors": "M12 4l10 15h-7l-3-6-3 6H2z",
}


def feed_rows(products: Iterable[Product], rng: random.Random) -> Iterator[tuple[str, ...]]:
    for product in products:
        name, department = product.product_id, product.department
        price = round(_USUAL_PRICES.get(department, 60) * rng.lognormvariate(0, 0.4))
        for place, size in enumerate(_SIZES.get(department, ("",))):
            yield (
                f"{name}-{size}" if size else name,
                *(product.title, department, name if size else ""),
                *(product.brand, product.color, size, f"{price + 2 * place}.95 USD"),
                "in_stock" if rng.random() < 0.75 else "out_of_stock",
                _picture(product),
            )


def _picture(product: Product) -> str:
    path = f'<path fill="{_PAINTS[product.color]}" d="{_SHAPES[product.department]}"/>'
    drawing = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="-6 -6 36 36">{path}</svg>'
    return f"data:image/svg+xml,{urllib.parse.quote(drawing, safe='/=:')}"
