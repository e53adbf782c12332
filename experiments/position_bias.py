"""Whether correcting clicks for their position pays, with generated shoppers on real judgments."""

import collections
import csv
import shutil
from pathlib import Path

import numpy as np
from absl import app

from amzn_match import Index
from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import compare
from experiments import markdown, options
from experiments.processes import run_module

_SEARCHES, _PAGE, _TESTED = 100_000, 10, 1000
_CLICK_RATES = 0.1, 0.6
"""Of a product that is looked at: if it is not relevant, and if it is."""
_CORRECTIONS = {
    "None": 0,
    "Half: by the root of the true chance": 0.5,
    "Full: by the true chance": 1,
}
_NDCG = metrics.MATCHING.index("nDCG@10")


def main(_: list[str]) -> None:
    work, rng = options.work_dir() / "position_bias", np.random.default_rng(0)
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    grades: dict[str, dict[str, float]] = collections.defaultdict(dict)
    with open(options.LOGS.value or "", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            grades[row["query"]][row["product_id"]] = float(row["event"] == "purchase")
    queries = [q for q in rng.permutation(sorted(grades)).tolist() if any(grades[q].values())]
    unseen, others = queries[:_TESTED], queries[_TESTED:]
    popularity = 1 / np.arange(1, len(others) + 1)
    searches = rng.multinomial(_SEARCHES, popularity / popularity.sum())
    rows = [
        row
        for q, n in zip(others, searches, strict=True)
        if n
        for row in _shop(q, grades[q], n, rng)
    ]
    seen = rng.choice(others, _TESTED, p=searches / _SEARCHES).tolist()

    results = {
        name: _scores(work / str(power), rows, power, [seen, unseen], grades)
        for name, power in _CORRECTIONS.items()
    }
    markdown.publish(
        options.results_dir() / "position_bias.md",
        "# Correcting clicks for position",
        f"The clicks are generated, on the queries and judgments of {options.data_name()}. "
        f"{_SEARCHES:,} searches show up to {_PAGE} judged products in a fixed order that is "
        "only partly right. A shopper looks at place n one time in n, and then clicks "
        f"{_CLICK_RATES[1]:.0%} of the relevant products and {_CLICK_RATES[0]:.0%} of the others. "
        "A correction divides each click by the chance of being looked at, which a real shop would "
        "have to estimate. The scores are hybrid search's nDCG@10 against the judgments.",
        markdown.table(
            [
                "Correction",
                "Queries of the log, by traffic",
                "Difference",
                "New queries",
                "Difference",
            ],
            [
                [
                    name,
                    *(
                        cell
                        for (own, groups), (plain, _) in zip(found, results["None"], strict=True)
                        for cell in (
                            f"{own.mean():.3f}",
                            markdown.signed(metrics.mean_interval(own - plain, groups)),
                        )
                    ),
                ]
                for name, found in results.items()
            ],
        ),
    )


def _shop(
    query: str, grades: dict[str, float], searches: int, rng: np.random.Generator
) -> list[tuple[str, str, int, int, int]]:
    """query, product, place, impressions and clicks."""
    page = sorted(grades, key=lambda product: -grades[product] - rng.normal())[:_PAGE]
    return [
        (
            query,
            product,
            place,
            searches,
            rng.binomial(searches, _CLICK_RATES[int(grades[product])] / place),
        )
        for place, product in enumerate(page, 1)
    ]


def _scores(
    folder: Path,
    rows: list[tuple[str, str, int, int, int]],
    power: float,
    query_sets: list[list[str]],
    grades: dict[str, dict[str, float]],
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each set, its queries' scores and groups."""
    with open(log := Path(f"{folder}.csv"), "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["query", "product_id", "event", "count"])
        for query, product, place, shown, clicks in rows:
            writer.writerow([query, product, "impression", shown])
            writer.writerows(
                [[query, product, "click", round(clicks * place**power)]] * bool(clicks)
            )
    flags = f"--logs={log}", f"--catalog={options.CATALOG.value}", "--holdout=0", "--teacher=none"
    run_module("amzn_match.fit", *flags, f"--output_dir={folder}")
    index, found = Index.load(folder / "index"), []
    for texts in query_sets:
        named = {str(number): text for number, text in enumerate(texts)}
        comparison = compare(index, named, {name: grades[text] for name, text in named.items()})
        found.append((comparison.matching["Hybrid"][:, _NDCG], comparison.groups))
    return found


if __name__ == "__main__":
    app.run(main)
