"""Makes a wide catalogue of a real one: long descriptions, and thousands of sparse columns."""

import csv
import random
import sys
from pathlib import Path

from experiments.processes import run_module

PRODUCTS, COLUMNS, DESCRIPTION_WORDS = 19_000, 3_000, 300
_FILLED_COLUMNS = 15


def widen(catalog: str, work_dir: Path) -> Path:
    """Writes it, unless it is there. Its titles are real, and all else is generated."""
    path = work_dir / "wide.csv"
    if not path.exists():
        work_dir.mkdir(parents=True, exist_ok=True)
        run_module(__name__, catalog, path.with_suffix(".partial"))
        path.with_suffix(".partial").rename(path)
    return path


def _write(catalog: str, path: str) -> None:
    rng = random.Random(0)
    with open(catalog, encoding="utf-8", newline="") as file:
        products = rng.sample(list(csv.DictReader(file)), PRODUCTS)
    words = [word for product in products for word in product["title"].split()]
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        names = [f"Spec {number}" for number in range(COLUMNS)]
        writer.writerow(["product_id", "title", "price", "description", *names])
        for product in products:
            cells = [""] * COLUMNS
            for _ in range(_FILLED_COLUMNS):
                # The first columns are the commonest, and every third holds numbers.
                column = int(COLUMNS * rng.random() ** 3)
                label = words[30 * column + rng.randrange(30)]
                cells[column] = label if column % 3 else str(rng.randrange(200))
            description = " ".join(rng.choices(words, k=rng.randrange(2 * DESCRIPTION_WORDS)))
            price = f"{rng.randrange(100, 50_000) / 100:.2f}"
            writer.writerow([product["product_id"], product["title"], price, description, *cells])


if __name__ == "__main__":
    _write(*sys.argv[1:])
