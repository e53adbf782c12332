"""Rates and their intervals, where the visitor is the unit, since one's searches are alike."""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

# For a test at 5% to find a true difference four times in five, that must be so many errors.
_ERRORS_FOR_POWER = 1.96 + 0.84


class Estimate(NamedTuple):
    value: float
    error: float
    degrees_of_freedom: float

    @property
    def interval(self) -> tuple[float, float]:
        """95%."""
        margin = float(scipy.special.stdtrit(self.degrees_of_freedom, 0.975)) * self.error
        return self.value - margin, self.value + margin

    def differs_from(self, value: float) -> bool:
        low, high = self.interval
        return low > value or high < value

    def traffic_needed(self, difference: float) -> float:
        """How many times this one's traffic it takes to show so large a difference."""
        return (_ERRORS_FOR_POWER * self.error / difference) ** 2 if difference else math.inf


def rate(numerators: np.ndarray, denominators: np.ndarray) -> Estimate:
    """The ratio of two sums over visitors, with the delete-one jackknife's error."""
    count, total = len(numerators), denominators.sum()
    rests = total - denominators
    if count < 2 or not rests.all():
        return Estimate(float(numerators.sum() / total) if total else math.nan, math.inf, 1)
    without_each = (numerators.sum() - numerators) / rests
    error = math.sqrt((count - 1) * without_each.var())
    return Estimate(float(numerators.sum() / total), error, count - 1)


def difference(new: Estimate, control: Estimate) -> Estimate:
    """Welch's."""
    error = math.hypot(new.error, control.error)
    spread = sum(each.error**4 / each.degrees_of_freedom for each in (new, control))
    return Estimate(
        new.value - control.value, error, error**4 / spread if 0 < spread < math.inf else 1
    )


def sample_ratio_p_value(in_control: int, in_new: int, share: float) -> float:
    """How likely so uneven a split is, if each visitor had this chance of the new arm."""
    count = in_control + in_new
    tails = (
        scipy.special.bdtr(in_new, count, share),
        scipy.special.bdtr(in_control, count, 1 - share),
    )
    return min(2 * float(min(tails)), 1)
