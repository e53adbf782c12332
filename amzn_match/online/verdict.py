"""What a test shows, in figures and in words."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from amzn_match.errors import UserError
from amzn_match.online.statistics import Estimate, difference, rate, sample_ratio_p_value

Sums = Mapping[str, np.ndarray]
"""Columns with a row for each visitor."""

# Each is the ratio of two sums.
_METRICS = {
    "click_through": ("clicked", "searches"),
    "conversion": ("bought", "visitors"),
    "revenue": ("revenue", "visitors"),
    "empty_results": ("empty", "counted"),
}
# Below these, an interval is not to be trusted.
_MIN_VISITORS, _MIN_ACTIVE_VISITORS = 100, 20
_MISMATCH_P_VALUE, _SMALL_CHANGE, _HOPELESS = 0.001, 0.05, 100


@dataclasses.dataclass(frozen=True)
class Metric:
    arms: list[Estimate]
    change: Estimate
    """The second arm's value minus the first's. In interleaving, its share of wins minus a half."""
    is_enough: bool


@dataclasses.dataclass(frozen=True)
class Outcome:
    arms: Sequence[str]
    """The control first."""
    visitors: list[int]
    """Of each arm, or of the one interleaved list."""
    metrics: dict[str, Metric]
    deciding: str
    sample_ratio_p_value: float = 1.0

    @property
    def winner(self) -> str | None:
        metric = self.metrics[self.deciding]
        if self.is_mismatched or not (metric.is_enough and metric.change.differs_from(0)):
            return None
        return self.arms[(metric.change.value > 0) != (self.deciding == "empty_results")]

    @property
    def is_mismatched(self) -> bool:
        return self.sample_ratio_p_value < _MISMATCH_P_VALUE

    def describe(self) -> str:
        table = self._split_table() if len(self.visitors) > 1 else self._interleaving_table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in table]
        return "\n".join([*lines, "", self._verdict()])

    def _split_table(self) -> list[list[str]]:
        rows = [["", *self.arms, "Difference [95% interval]"]]
        rows.append(["visitors", *(f"{count:,}" for count in self.visitors), ""])
        for name, metric in self.metrics.items():
            spec = ".3f" if name == "revenue" else ".2%"
            low, high = metric.change.interval
            change = f"{metric.change.value:+{spec}} [{low:+{spec}}, {high:+{spec}}]"
            values = (f"{arm.value:{spec}}" for arm in metric.arms)
            rows.append([name, *values, change if metric.is_enough else "too few for an interval"])
        return rows

    def _interleaving_table(self) -> list[list[str]]:
        rows = [["", f"Searches that {self.arms[1]} won against {self.arms[0]} [95% interval]"]]
        for name, metric in self.metrics.items():
            shown = "{:.1%} [{:.1%}, {:.1%}]".format(metric.arms[1].value, *metric.arms[1].interval)
            rows.append([name, shown if metric.is_enough else "too few for an interval"])
        return [*rows, ["visitors", f"{self.visitors[0]:,}"]]

    def _verdict(self) -> str:
        metric, visitors = self.metrics[self.deciding], sum(self.visitors)
        if self.is_mismatched:
            return (
                f"No verdict: the split is not the planned one "
                f"(p = {self.sample_ratio_p_value:.1g}). "
                "One arm loses visitors or events. Find out why, or correct --arm_share."
            )
        if self.winner:
            return f"Verdict: {self.winner} is better by {self.deciding}."
        if not metric.is_enough:
            return (
                f"No verdict yet. It takes at least {_MIN_VISITORS} visitors an arm, and "
                f"{_MIN_ACTIVE_VISITORS} who count for {self.deciding}."
            )
        usual = metric.arms[0].value if len(self.visitors) > 1 else 0.5
        sizes = {"the difference seen so far": metric.change.value}
        sizes[f"a change of {_SMALL_CHANGE:.0%}"] = _SMALL_CHANGE * usual
        needs = (
            f"detecting {name} {_describe_need(metric.change.traffic_needed(size), visitors)}"
            for name, size in sizes.items()
        )
        advice = f"At 80% power, {', and '.join(needs)}."
        return f"No verdict by {self.deciding}. {advice}"


def judge_split(sums: Sums, arms: Sequence[str], share: float, deciding: str) -> Outcome:
    """`sums` has the column `arm`, and those that `_METRICS` names."""
    members, metrics = [sums["arm"] == arm for arm in arms], {}
    visitors = [int(own.sum()) for own in members]
    for name, (above, below) in _METRICS.items():
        is_known = sums[above].any() or name in ("click_through", "empty_results")
        if is_known and all(sums[below][own].any() for own in members):
            control, new = (rate(sums[above][own], sums[below][own]) for own in members)
            is_enough = min(visitors) >= _MIN_VISITORS and _are_enough(sums[above])
            metrics[name] = Metric([control, new], difference(new, control), is_enough)
    p_value = sample_ratio_p_value(visitors[0], visitors[1], share)
    return Outcome(arms, visitors, metrics, _deciding(deciding, metrics, "conversion"), p_value)


def judge_interleaving(sums: Sums, arms: Sequence[str], deciding: str) -> Outcome:
    """`sums` has the searches that the second arm won, and those that were no tie."""
    metrics, visitors = {}, len(sums["click_wins"])
    for name, event in (("click_through", "click"), ("conversion", "purchase")):
        wins, votes = sums[f"{event}_wins"], sums[f"{event}_votes"]
        if votes.any() or event == "click":
            new = rate(wins[votes > 0], votes[votes > 0])
            shares = [new._replace(value=1 - new.value), new]
            is_enough = visitors >= _MIN_VISITORS and _are_enough(votes)
            metrics[name] = Metric(shares, new._replace(value=new.value - 0.5), is_enough)
    return Outcome(arms, [visitors], metrics, _deciding(deciding, metrics, "click_through"))


def _describe_need(times: float, visitors: int) -> str:
    if times > _HOPELESS:
        return f"takes over {_HOPELESS} times this traffic"
    if times > 1:
        return f"takes about {math.ceil(visitors * (times - 1)):,} more visitors"
    return "would probably have shown by now"


def _are_enough(values: np.ndarray) -> bool:
    return bool(np.count_nonzero(values) >= _MIN_ACTIVE_VISITORS)


def _deciding(asked: str, metrics: Mapping[str, Metric], usual: str) -> str:
    names = (usual, "click_through") if asked == "auto" else (asked,)
    if found := next((name for name in names if name in metrics), None):
        return found
    raise UserError(f"The log gives no {names[-1]}. It gives: {', '.join(metrics) or 'nothing'}.")
