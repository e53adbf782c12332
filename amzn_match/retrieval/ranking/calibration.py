"""What is fitted on the validation part of the log, and travels with the model."""

import dataclasses
import json
from pathlib import Path

import numpy as np

from amzn_match.artifacts import write_json
from amzn_match.retrieval.ranking.ranker import Ranker

CALIBRATION_FILE = "calibration.json"
CUTOFFS = np.linspace(0, 1, 101)
_RANDOM_PER_PURCHASED = 7
_WANTED_PRECISION = 0.95
_NONSENSE_QUANTILE = 0.995


def precision_and_recall(
    purchased: np.ndarray, random: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """At each of CUTOFFS, given scores of the two classes, mixed as the paper's 1 to 7."""
    recall, noise = (
        (len(scores) - np.searchsorted(np.sort(scores), CUTOFFS)) / max(len(scores), 1)
        for scores in (purchased, random)
    )
    passing = recall + _RANDOM_PER_PURCHASED * noise
    return np.divide(recall, passing, np.ones_like(recall), where=passing > 0), recall


@dataclasses.dataclass(frozen=True)
class Cutoff:
    precisions: list[float] = dataclasses.field(default_factory=lambda: [1.0] * len(CUTOFFS))
    """The precision at each of CUTOFFS."""
    default_precision: float = _WANTED_PRECISION
    nonsense: float = 0.0
    """A score that random letters hardly ever reach, with any product."""

    @classmethod
    def fit(cls, purchased: np.ndarray, random: np.ndarray, nonsense: np.ndarray) -> Cutoff:
        """`nonsense` holds the best score of each of many queries of random letters.

        In a small catalogue many random products are relevant too, and the wanted precision would
        cut good results. So the default cut-off stops at the score that nonsense typically reaches.
        """
        precisions = precision_and_recall(purchased, random)[0].round(4)
        affordable = precisions[np.median(nonsense) >= CUTOFFS].max(initial=0)
        return cls(
            precisions.tolist(),
            min(float(affordable), _WANTED_PRECISION),
            float(np.quantile(nonsense, _NONSENSE_QUANTILE)),
        )

    def score_for(self, precision: float | None, has_known_word: bool = True) -> float:
        """The lowest cosine that gives this precision, or the default one.

        A query with no known word must also score higher than nonsense does.
        """
        wanted = self.default_precision if precision is None else precision
        reached = (step for step, value in enumerate(self.precisions) if value >= wanted)
        score = float(CUTOFFS[next(reached, -1)])
        return score if has_known_word else max(score, self.nonsense)


@dataclasses.dataclass(frozen=True)
class Calibration:
    ranker: Ranker = dataclasses.field(default_factory=Ranker)
    cutoff: Cutoff = dataclasses.field(default_factory=Cutoff)
    validation_queries: int = 0

    def describe(self) -> str:
        basis = f"{self.validation_queries:,} validation queries"
        if not self.validation_queries:
            basis = "made-up queries, as there are too few for validation"
        return (
            f"Cut-off: cosine {self.cutoff.score_for(None):.2f}, for a precision of "
            f"{self.cutoff.default_precision:.0%} on {basis}."
        )

    def save(self, folder: Path) -> None:
        write_json(folder / CALIBRATION_FILE, dataclasses.asdict(self))

    @classmethod
    def load(cls, folder: Path) -> Calibration:
        fields = json.loads((folder / CALIBRATION_FILE).read_bytes())
        # The ranker's fields go by their order, as format 2 has other names for them.
        return cls(
            Ranker(*fields["ranker"].values()),
            Cutoff(**fields["cutoff"]),
            fields["validation_queries"],
        )
