"""Sizes the table, the batch and the run to the data, wherever no setting does."""

import dataclasses
import math

from amzn_match.config import ModelSettings, TrainSettings
from amzn_match.errors import UserError
from amzn_match.schema import Label
from amzn_match.training.input.data import TrainingData

_LARGE_CATALOG = 200_000
_HINGE_BATCH, _HINGE_EPOCHS = 8192, 10
_SOFTMAX_BATCHES = (64, 1024)
_MIN_STEPS = 200
_QUICK_PAIRS = 560_000


@dataclasses.dataclass(frozen=True)
class Plan:
    embedding_dim: int
    """Of the table in training."""
    batch_size: int
    pseudo_pairs: int
    """How many of a batch's pairs are made up from the catalogue."""
    steps: int


def full_width(data: TrainingData, model: ModelSettings) -> int:
    """The vectors' width with a teacher, whose columns are the last quarter."""
    return model.embedding_dim or (256 if data.manifest.facts["products"] > _LARGE_CATALOG else 512)


def make_plan(
    data: TrainingData, model: ModelSettings, settings: TrainSettings, is_quick: bool = False
) -> Plan:
    """A quick run trains on about half as many pairs, in a catalogue of some 50,000 products."""
    products, purchased = data.manifest.facts["products"], data.pair_counts[Label.PURCHASED]
    if settings.loss == "hinge":
        records = sum(data.pair_counts.values())
        log_pairs, pseudo_pairs = float(_HINGE_EPOCHS * records), 0.0
        batch_size = settings.batch_size or min(_HINGE_BATCH, max(records, 2))
    else:
        # Larger data needs fewer passes, since its texts share their words.
        log_pairs = max(2200 * math.sqrt(purchased), 2 * purchased)
        pseudo_pairs = max(4000 * math.sqrt(products), 3 * products) * settings.pseudo_queries
        if is_quick:
            needed = 2 * purchased + 3 * products * settings.pseudo_queries
            share = min(max(_QUICK_PAIRS, needed) / max(log_pairs + pseudo_pairs, 1), 1)
            log_pairs, pseudo_pairs = share * log_pairs, share * pseudo_pairs
        smallest, largest = _SOFTMAX_BATCHES
        # With a log, a batch must hold a query's rivals at once to learn which is the popular one.
        fitting = 1 << max(products.bit_length() - (0 if purchased else 2), 0)
        batch_size = settings.batch_size or min(max(fitting, smallest), largest)
    if not log_pairs + pseudo_pairs:
        raise UserError(
            f"{data.folder} was made without a log. Only --loss=softmax with --pseudo_queries "
            "above 0 can learn from a catalogue alone."
        )
    pseudo_in_batch = math.ceil(batch_size * pseudo_pairs / (log_pairs + pseudo_pairs))
    return Plan(
        embedding_dim=model.embedding_dim or full_width(data, model) * 3 // 4,
        batch_size=batch_size,
        pseudo_pairs=min(pseudo_in_batch, batch_size - bool(log_pairs)),
        steps=settings.steps or max(round((log_pairs + pseudo_pairs) / batch_size), _MIN_STEPS),
    )
