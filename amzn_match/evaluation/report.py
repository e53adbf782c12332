"""The comparison as a text table, and as one self-contained HTML page."""

from collections.abc import Mapping
from typing import Any

import jinja2
import numpy as np

from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import Comparison
from amzn_match.evaluation.slices import SLICES
from amzn_match.evaluation.systems import BM25, HYBRID
from amzn_match.retrieval.ranking.calibration import CUTOFFS, precision_and_recall

_EXAMPLES = 6
_BIN_EDGES = np.linspace(-0.4, 1, 36)


def format_table(summary: Mapping[str, Any]) -> str:
    sections = {
        f"Matching: {summary['queries']:,} queries against the whole catalogue": "matching",
        f"Ranking: {summary['ranking_queries']:,} queries, their judged products only": "ranking",
    }
    lines = []
    for heading, section in sections.items():
        if systems := summary[section]:
            lines += ["", heading, " " * 10 + "".join(f"{name:>12}" for name in systems[BM25])]
            lines += [
                f"{system:<10}" + "".join(f"{value['mean']:>12.4f}" for value in values.values())
                for system, values in systems.items()
            ]
    return "\n".join(lines)


def render_page(comparison: Comparison, summary: Mapping[str, Any], **context: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("amzn_match.evaluation", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    cosines = comparison.cosines
    precision, recall = precision_and_recall(cosines["purchased"], cosines["random"])
    return environment.get_template("report.html").render(
        summary=summary,
        slice_notes={name: note for name, (note, _) in SLICES.items()},
        histograms=_histograms(cosines),
        bin_edges=_BIN_EDGES.tolist(),
        curves={
            "precision": list(zip(CUTOFFS, precision, strict=True)),
            "recall": list(zip(CUTOFFS, recall, strict=True)),
        },
        at_cutoff={
            "precision": np.interp(context["cutoff"], CUTOFFS, precision),
            "recall": np.interp(context["cutoff"], CUTOFFS, recall),
        },
        unknown_products=comparison.unknown_products,
        **_examples(comparison),
        **context,
    )


def _histograms(cosines: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Each class's share of its pairs in each bin."""
    return {
        label: (np.histogram(scores.clip(-0.4, 1), _BIN_EDGES)[0] / len(scores)).tolist()
        for label, scores in cosines.items()
        if len(scores)
    }


def _examples(comparison: Comparison) -> dict[str, Any]:
    column = metrics.MATCHING.index("nDCG@10")
    scores = {system: comparison.matching[system][:, column] for system in (BM25, HYBRID)}
    gains = scores[HYBRID] - scores[BM25]

    def largest(sign: int) -> list[dict[str, Any]]:
        rows: dict[str, int] = {}
        for row in np.argsort(-sign * gains, kind="stable"):
            if sign * gains[row] > 0 and len(rows) < _EXAMPLES:
                rows.setdefault(comparison.queries[row].lower(), row)
        return [example(row) for row in rows.values()]

    def example(row: int) -> dict[str, Any]:
        grades = comparison.grades[row]
        return {
            "query": comparison.queries[row],
            "systems": {
                system: {
                    "score": scores[system][row],
                    "results": [
                        (comparison.titles[product], grades.get(product, 0) >= 1)
                        for product in comparison.shown[system][row]
                    ],
                }
                for system in scores
            },
        }

    return {
        "examples": {"wins": largest(1), "losses": largest(-1)},
        "tally": {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum())},
    }
