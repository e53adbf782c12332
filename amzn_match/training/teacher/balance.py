"""Decides how much of a vector the teacher's columns make up."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.schema import Tower
from amzn_match.training.input.data import TrainingData
from amzn_match.training.teacher.lesson import Lesson
from amzn_match.training.validation import Judged, Sample

# Never none of it, since the ranker reads those columns apart.
_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4)
# Trained rows start as standard normal, and a word has about so many.
_ROWS_OF_A_WORD = 8
_SAMPLED_PRODUCTS = 1024


def balance(
    lesson: Lesson,
    encoder_with: Callable[[Lesson], Encoder],
    data: TrainingData,
    judged: Judged | None,
) -> tuple[Lesson, float]:
    """Scales the lesson to the share of a vector's squared length that ranks judged pairs best.

    So the log outweighs the teacher as it grows. Without such pairs, the teacher gets the most.
    """
    lesson = lesson.scaled((_ROWS_OF_A_WORD * lesson.trained_width) ** 0.5)
    encoder, split = encoder_with(lesson), lesson.trained_width

    def embed(texts: pa.Array, tower: Tower) -> np.ndarray:
        return encoder.encode(texts.to_pylist(), tower)

    texts = data.catalog["text"]
    products = embed(texts[:: len(texts) // _SAMPLED_PRODUCTS + 1], Tower.PRODUCT)
    trained, taught = (max(float(np.sum(part**2)), 1e-9) for part in np.hsplit(products, [split]))
    factors = {share: (share / (1 - share) * trained / taught) ** 0.5 for share in _SHARES}
    share = _SHARES[-1]
    if judged:
        sample = Sample.of(data, judged, embed)

        def score(share: float) -> float:
            scales = np.where(np.arange(lesson.width) < split, 1, factors[share])
            return sample.scaled(scales.astype(np.float32)).mean_log_rank()

        share = min(_SHARES, key=score)
    return lesson.scaled(factors[share]), share
