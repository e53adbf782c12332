"""The one rule of which of Quepid's ratings are relevant, for training and for evaluation."""

import dataclasses
import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# The scales that scorers use. A file need not have a rating at either end of its own.
_SCALES = ((0, 1), (0, 3), (1, 4), (0, 4), (1, 5), (0, 5), (1, 10), (0, 10), (0, 100))


@dataclasses.dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float
    relevant: float
    """The lowest relevant rating."""

    @classmethod
    def infer(cls, ratings: np.ndarray, relevant: float | None = None) -> RatingScale:
        """The first scale that holds the ratings. Its upper half is relevant: 2 and 3 of 0 to 3."""
        low, high = (float(ratings.min()), float(ratings.max())) if len(ratings) else (0, 1)
        fitting = (scale for scale in _SCALES if scale[0] <= low and high <= scale[1])
        lowest, highest = next(fitting, (low, high))
        if relevant is None:
            middle = (lowest + highest) / 2
            relevant = middle if (lowest, highest) == _SCALES[0] else math.floor(middle) + 1
        return cls(lowest if lowest < relevant else relevant - 1, highest, relevant)

    def grades(self, ratings: pa.ChunkedArray) -> pa.ChunkedArray:
        """The lowest rating gives 0, and the lowest relevant one 1: 1 to 4 give 0, 0.5, 1, 1.5."""
        return pc.divide(pc.subtract(ratings, self.lowest), float(self.relevant - self.lowest))

    def describe(self) -> str:
        return (
            f"from {self.lowest:g} to {self.highest:g}, where {self.relevant:g} or more is relevant"
        )
