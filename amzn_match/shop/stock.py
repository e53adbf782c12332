"""What the generated shop sells, and the other words that its shoppers have for it."""

import dataclasses
import random

# For each department: its brands, its features, and each kind of product with its synonyms.
_DEPARTMENTS = {
    "Footwear": (
        ["Stridewell", "Norrvik", "Pacefield", "Tolland"],
        ["Waterproof", "Lightweight", "Leather", "Cushioned"],
        {
            "Running Shoes": ["sneakers", "trainers"],
            "Hiking Boots": ["trekking shoes", "walking boots"],
            "Sandals": ["flip flops", "beach shoes"],
            "Slippers": ["house shoes"],
        },
    ),
    "Clothing": (
        ["Norrvik", "Alder & Finch", "Mossgrove", "Kestrin"],
        ["Wool", "Fleece", "Cotton", "Slim Fit"],
        {
            "Sweater": ["jumper", "pullover"],
            "Rain Jacket": ["anorak", "raincoat"],
            "Trousers": ["pants", "slacks"],
            "Beanie": ["winter hat", "warm hat"],
            "Scarf": ["muffler"],
        },
    ),
    "Furniture": (
        ["Hearthly", "Oakhollow", "Lumora", "Vantry"],
        ["Oak", "Compact", "Modern", "Walnut"],
        {
            "Sofa": ["couch", "settee"],
            "Bedside Table": ["nightstand"],
            "Bookcase": ["shelves", "book rack"],
            "Wardrobe": ["closet", "armoire"],
            "Floor Lamp": ["reading light", "standing light"],
        },
    ),
    "Kitchen": (
        ["Brewmark", "Copperlane", "Hearthly", "Sizzlo"],
        ["Stainless Steel", "1.5 L", "Ceramic", "Dishwasher Safe"],
        {
            "Frying Pan": ["skillet"],
            "Electric Kettle": ["water boiler"],
            "Vacuum Flask": ["insulated bottle"],
            "Waste Bin": ["trash can", "garbage can"],
            "Blender": ["smoothie maker"],
        },
    ),
    "Electronics": (
        ["Voltique", "Sonari", "Lumora", "Pixmere"],
        ["Wireless", "USB-C", "Rechargeable", "Pocket"],
        {
            "Headphones": ["headset", "earphones"],
            "Power Bank": ["portable charger", "battery pack"],
            "Flashlight": ["torch"],
            "Speaker": ["boombox"],
        },
    ),
    "Outdoors": (
        ["Kestrin", "Fellgate", "Tolland", "Mossgrove"],
        ["Ultralight", "Waterproof", "3-Season", "Packable"],
        {
            "Backpack": ["rucksack", "daypack"],
            "Dome Tent": ["camping shelter"],
            "Sleeping Bag": ["bedroll"],
            "Camping Stove": ["gas burner"],
        },
    ),
}
# Each colour that a title may have, and the plain word for it.
COLORS = {
    "Burgundy": "red",
    "Navy": "blue",
    "Olive": "green",
    "Charcoal": "grey",
    "Ivory": "white",
    "Black": "black",
}
SYNONYMS = {kind: words for *_, kinds in _DEPARTMENTS.values() for kind, words in kinds.items()}


@dataclasses.dataclass(frozen=True)
class Product:
    product_id: str
    brand: str
    feature: str
    kind: str
    color: str
    part_number: str
    department: str
    appeal: float

    @property
    def title(self) -> str:
        return f"{self.brand} {self.feature} {self.kind}, {self.color} ({self.part_number})"


def make_products(rng: random.Random, per_kind: int) -> list[Product]:
    products: list[Product] = []
    for department, (brands, features, kinds) in _DEPARTMENTS.items():
        for kind in kinds:
            variants = [(b, f, color) for b in brands for f in features for color in COLORS]
            for brand, feature, color in rng.sample(variants, per_kind):
                number = len(products)
                part_number = f"{brand[0]}{kind[0]}-{1000 + number * 37 % 9000}"
                appeal = rng.lognormvariate(0, 0.6)
                products.append(
                    Product(
                        f"{number:05}", brand, feature, kind, color, part_number, department, appeal
                    )
                )
    return products
