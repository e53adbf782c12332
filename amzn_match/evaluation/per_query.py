"""Each distinct query's figures: as a CSV file, and packed for the report's look-up."""

import base64
import csv
import gzip
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
import orjson

from amzn_match.evaluation import metrics
from amzn_match.evaluation.comparison import Case, Comparison
from amzn_match.evaluation.systems import HYBRID

CSV_START = "query,lines,slices,has_results,"
_MAX_PACKED_BYTES = 4_500_000
_RELEVANT_SHOWN, _MAX_TITLE_CHARACTERS = 5, 110


class PerQuery:
    """A query's score is the mean over its lines."""

    def __init__(self, comparison: Comparison, rival: str, metric: str) -> None:
        self._comparison, groups = comparison, comparison.groups
        self.lines, first = np.bincount(groups), np.unique(groups, return_index=True)[1]
        self._means = {system: _group_means(v, groups) for system, v in comparison.matching.items()}
        column = metrics.MATCHING.index(metric)
        self.scores = {system: means[:, column] for system, means in self._means.items()}
        self.gains = np.nan_to_num(self.scores[HYBRID] - self.scores[rival]).round(9)
        self._slices = {name: members[first] for name, members in comparison.slices.items()}

    def as_csv(self) -> str:
        text = io.StringIO()
        text.write(CSV_START)
        writer = csv.writer(text, lineterminator="\n")
        names = [f"{system} {name}" for system in self._means for name in metrics.MATCHING]
        writer.writerow([*names, *(f"{system} best rank" for system in self._means)])
        values = np.hstack(list(self._means.values())).round(4).tolist()
        for row, case in enumerate(self._comparison.cases):
            ranks = (min(case.ranks.get(system, {}).values(), default="") for system in self._means)
            slices = "; ".join(name for name, members in self._slices.items() if members[row])
            scores = ("" if np.isnan(value) else value for value in values[row])
            # A spreadsheet would run a query such as =1+1.
            query = f"'{case.text}" if case.text.lstrip()[:1] in tuple("=+-@") else case.text
            writer.writerow([query, self.lines[row], slices, case.has_results, *scores, *ranks])
        return text.getvalue()

    def packed(self, systems: Sequence[str]) -> str:
        """Gzipped JSON in Base64. To fit, the queries that differ least lose their lists."""
        by_weight = np.argsort(-np.abs(self.gains) * self.lines, kind="stable").tolist()
        while len(packed := self._pack(systems, set(by_weight))) > _MAX_PACKED_BYTES and by_weight:
            by_weight = by_weight[: int(0.85 * len(by_weight) * _MAX_PACKED_BYTES / len(packed))]
        return packed

    def _pack(self, systems: Sequence[str], with_lists: set[int]) -> str:
        places: dict[str, int] = {}

        def place(product: str) -> int:
            return places.setdefault(product, len(places))

        def lists(case: Case) -> list[Any]:
            shown = [case.shown.get(system) for system in systems]
            relevant = [product for product, _ in case.relevant.most_common(_RELEVANT_SHOWN)]
            return [
                [own and [[place(p), int(p in case.relevant)] for p in own] for own in shown],
                [[place(p), *(case.ranks.get(s, {}).get(p, 0) for s in systems)] for p in relevant],
            ]

        scores = np.column_stack([self.scores[system] for system in systems]).round(3).tolist()
        masks = sum(members << bit for bit, members in enumerate(self._slices.values()))
        rows = zip(
            self._comparison.cases,
            self.lines.tolist(),
            np.asarray(masks).tolist(),
            scores,
            strict=True,
        )
        queries = [
            [
                case.text,
                lines,
                mask,
                case.has_results,
                own,
                lists(case) if row in with_lists else None,
            ]
            for row, (case, lines, mask, own) in enumerate(rows)
        ]
        titles = [
            self._comparison.titles.get(p, f"{p} (not in the index)")[:_MAX_TITLE_CHARACTERS]
            for p in places
        ]
        content = {
            "systems": systems,
            "slices": list(self._slices),
            "queries": queries,
            "titles": titles,
        }
        return base64.b64encode(gzip.compress(orjson.dumps(content), 6, mtime=0)).decode()


def _group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """[groups, columns], leaving out NaN."""
    is_known = ~np.isnan(values)
    sums, counts = np.zeros((2, groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, np.where(is_known, values, 0))
    np.add.at(counts, groups, is_known)
    return np.divide(sums, counts, np.full_like(sums, np.nan), where=counts > 0)
