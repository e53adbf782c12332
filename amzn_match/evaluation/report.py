"""The comparison as a text table, and as one self-contained HTML page."""

import base64
import collections
import hashlib
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from amzn_match.evaluation.comparison import Comparison
from amzn_match.evaluation.per_query import PerQuery
from amzn_match.evaluation.slices import SLICES
from amzn_match.evaluation.systems import BM25, HYBRID, RULES
from amzn_match.evaluation.verdict import Verdict, outcome_of
from amzn_match.retrieval.ranking.calibration import CUTOFFS, Cutoff, precision_and_recall

_EXAMPLES, _LISTED = 4, 30
_BIN_EDGES = np.linspace(-0.4, 1, 36)
_FLAG_VALUES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)


def format_table(summary: Mapping[str, Any]) -> str:
    sections = {
        f"Matching: {summary['queries']:,} queries against the whole catalogue": "matching",
        f"Ranking: {summary['ranking_queries']:,} queries, their judged products only": "ranking",
    }
    lines = []
    for heading, section in sections.items():
        if systems := summary[section]:
            lines += ["", heading, " " * 10 + "".join(f"{name:>12}" for name in systems[BM25])]
            for system, values in systems.items():
                cells = (f"{values[n]['mean']:.4f}" if n in values else "-" for n in systems[BM25])
                lines.append(f"{system:<10}" + "".join(f"{cell:>12}" for cell in cells))
    return "\n".join(lines)


def render_page(
    comparison: Comparison,
    summary: Mapping[str, Any],
    verdict: Verdict,
    per_query: PerQuery,
    cutoff: Cutoff,
    precision: float | None,
    **context: Any,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("amzn_match.evaluation", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["count"] = "{:,}".format
    script = (resources.files(__package__) / "templates/look_up.js").read_text("utf-8")
    leading = [
        s for s in dict.fromkeys([HYBRID, verdict.rival, RULES, BM25]) if s in summary["matching"]
    ]
    cosines, cases, lines = comparison.cosines, comparison.cases, per_query.lines.tolist()
    curves = precision_and_recall(cosines["purchased"], cosines["random"])
    by_lines = np.argsort(-per_query.lines, kind="stable").tolist()
    return environment.get_template("report.html").render(
        summary=summary,
        verdict=verdict,
        outcome_of=outcome_of,
        leading=leading,
        slice_notes={name: note for name, (note, _) in SLICES.items()},
        histograms=_histograms(cosines),
        bin_edges=_BIN_EDGES.tolist(),
        cutoff=cutoff.score_for(precision),
        cutoff_rows=_cutoff_rows(cutoff, precision, *curves),
        tally={
            "wins": int((per_query.gains > 0).sum()),
            "losses": int((per_query.gains < 0).sum()),
        },
        examples={
            "losses": _examples(comparison, per_query, verdict, -1),
            "wins": _examples(comparison, per_query, verdict, 1),
        },
        without_results=[
            (cases[row].text, lines[row]) for row in by_lines if not cases[row].has_results
        ],
        unknown_words=_unknown_words(comparison, lines),
        listed=_LISTED,
        packed=per_query.packed(leading),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **context,
    )


def _histograms(cosines: Mapping[str, np.ndarray]) -> dict[str, list[float]]:
    """Each class's share of its pairs in each bin."""
    return {
        label: (np.histogram(scores.clip(-0.4, 1), _BIN_EDGES)[0] / len(scores)).tolist()
        for label, scores in cosines.items()
        if len(scores)
    }


def _cutoff_rows(
    cutoff: Cutoff, chosen: float | None, precisions: np.ndarray, recalls: np.ndarray
) -> list[dict[str, Any]]:
    """What each value of --precision sets, by the validation queries, and gives on these."""
    rows = []
    for value in dict.fromkeys([None, *sorted({*_FLAG_VALUES, *filter(None, [chosen])})]):
        step = int(np.abs(CUTOFFS - cutoff.score_for(value)).argmin())
        precision = precisions[step] if recalls[step] else None
        rows.append(
            {
                "flag": value,
                "is_chosen": value == chosen,
                "cosine": CUTOFFS[step],
                "precision": precision,
                "kept": recalls[step],
            }
        )
    return rows


def _examples(
    comparison: Comparison, per_query: PerQuery, verdict: Verdict, sign: int
) -> list[dict[str, Any]]:
    """The queries that move the mean the most, over all of their lines."""
    weights = sign * per_query.gains * per_query.lines
    rows = [row for row in np.argsort(-weights, kind="stable")[:_EXAMPLES] if weights[row] > 0]

    def side(row: int, system: str) -> dict[str, Any]:
        case = comparison.cases[row]
        results = [(comparison.titles.get(p, p), p in case.relevant) for p in case.shown[system]]
        return {"score": per_query.scores[system][row], "results": results}

    return [
        {
            "query": comparison.cases[row].text,
            "lines": int(per_query.lines[row]),
            "systems": {system: side(row, system) for system in (HYBRID, verdict.rival)},
        }
        for row in rows
    ]


def _unknown_words(comparison: Comparison, lines: list[int]) -> list[tuple[str, str, int]]:
    """Each word, what it was taken for, and its lines, the commonest first."""
    counts: collections.Counter[str] = collections.Counter()
    readings: dict[str, str] = {}
    for case, count in zip(comparison.cases, lines, strict=True):
        counts.update(dict.fromkeys(case.unknown_words, count))
        readings |= case.unknown_words
    return [(word, readings[word], count) for word, count in counts.most_common()]
