"""A table's flagfile: its rows, and the paper's claims about them."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from absl import flags

from amzn_match.evaluation.metrics import Interval, mean_interval
from experiments import markdown
from experiments.processes import ROOT
from experiments.scoring import RANKING

TABLES_FOLDER = ROOT / "experiments/tables"
_SHOWN = ("Recall@100", "MAP", *RANKING)
_TIE_MARGIN = 0.01

Results = Mapping[str, Mapping[str, np.ndarray]]


@dataclasses.dataclass(frozen=True)
class Claim:
    finding: str
    first: str
    relation: str
    """`>` beats, `>=` is no worse than, `=` ties with. The last two allow _TIE_MARGIN."""
    second: str
    metric: str

    def difference(self, results: Results) -> Interval:
        differences = results[self.first][self.metric] - results[self.second][self.metric]
        return mean_interval(differences[~np.isnan(differences)])

    def verdict(self, difference: Interval) -> str:
        low = 0 if self.relation == ">" else -_TIE_MARGIN
        high = _TIE_MARGIN if self.relation == "=" else np.inf
        if low < difference.low and difference.high < high:
            return "holds"
        return "**does not hold**" if difference.high < low or difference.low > high else "unclear"


@dataclasses.dataclass(frozen=True)
class Table:
    name: str
    title: str
    note: str
    rows: dict[str, list[str]]
    claims: list[Claim]
    plot: str | None

    @classmethod
    def load(cls, path: Path) -> Table:
        values = flags.FlagValues()
        for name in ("title", "note", "every_row", "plot"):
            flags.DEFINE_string(name, "", name, flag_values=values)
        flags.DEFINE_multi_string("row", [], "name | flags", flag_values=values)
        flags.DEFINE_multi_string(
            "claim", [], "text | row | relation | row | metric", flag_values=values
        )
        values(["", f"--flagfile={path}"])
        rows = {name: f"{values.every_row} {own}".split() for name, own in map(_fields, values.row)}
        claims = [Claim(*_fields(claim)) for claim in values.claim]
        return cls(path.stem, values.title, values.note, rows, claims, values.plot or None)

    def sections(self, results: Results) -> list[str]:
        any_row = next(iter(results.values()))
        size = f"{len(any_row['MAP']):,} queries against {int(any_row['products']):,} products."
        rows = [
            [name, *(_mean(row[metric]) for metric in _SHOWN), f"{row['seconds']:.0f}"]
            for name, row in results.items()
        ]
        sections = [
            f"## {self.title}",
            f"{size} {self.note}".strip(),
            markdown.table(["", *_SHOWN, "Training, CPU s"], rows),
        ]
        if self.claims:
            sections.append(
                markdown.table(
                    ["The paper found", "Compared", "Difference", "Here"],
                    [self._claim_row(claim, results) for claim in self.claims],
                )
            )
        return sections + [f"![{self.title}]({self.name}.png)"] * bool(self.plot)

    @staticmethod
    def _claim_row(claim: Claim, results: Results) -> list[str]:
        difference = claim.difference(results)
        compared = f"{claim.metric}: {claim.first} against {claim.second}"
        return [claim.finding, compared, markdown.signed(difference), claim.verdict(difference)]


def _fields(line: str) -> list[str]:
    return [field.strip() for field in line.split("|")]


def _mean(values: np.ndarray) -> str:
    values = values[~np.isnan(values)]
    if not len(values):
        return "-"
    interval = mean_interval(values)
    return f"{interval.mean:.3f} ± {interval.high - interval.mean:.3f}"
