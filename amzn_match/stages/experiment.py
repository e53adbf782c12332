"""The events of an online test to its verdict."""

import logging
import re
from collections.abc import Sequence

import pyarrow.compute as pc

from amzn_match import artifacts, storage
from amzn_match.config import DataSettings, InputSettings, OnlineSettings
from amzn_match.errors import UserError
from amzn_match.online.verdict import Outcome, judge_interleaving, judge_split
from amzn_match.online.visitors import sum_by_visitor
from amzn_match.readers.audit import summarize
from amzn_match.readers.logs.arms import read_arm_log
from amzn_match.readers.logs.reader import LogReader

_CONTROL = re.compile("control|baseline|old|off|current|original|bm25|lexical")
_log = logging.getLogger(__name__)


def analyze_experiment(
    logs: Sequence[artifacts.PathLike],
    settings: OnlineSettings = OnlineSettings(),
    inputs: InputSettings = InputSettings(),
    data: DataSettings = DataSettings(),
) -> Outcome:
    paths = storage.expand(logs)
    log = read_arm_log(paths, LogReader(inputs, data), settings.test_name)
    test, kind = log.test, "a plain log with arms"
    if test:
        kind = f"the {'interleaving' if test.is_interleaved else 'A/B'} test {test.name!r}"
        if log.other_tests:
            kind += f". --test_name chooses one of the others: {', '.join(log.other_tests)}"
    _log.info("%s", summarize("Events", log.audit.as_json(), [f"Read as {kind}."]))

    is_interleaved = bool(test and test.is_interleaved)
    visitors = sum_by_visitor(log.events, is_interleaved, is_timed=bool(test))
    if not len(visitors.sums):
        others = " and the other files" if len(paths) > 1 else ""
        raise UserError(
            f"No visitor in {paths[0]}{others} is in just one "
            "arm. Serve with --arms and send visitor_id, or give a log with an arm column."
        )
    if visitors.in_both_arms:
        _log.warning("Left out %s visitors who were in both arms.", f"{visitors.in_both_arms:,}")
    sums = {name: visitors.sums[name].to_numpy() for name in visitors.sums.column_names}
    if test and is_interleaved:
        outcome = judge_interleaving(sums, test.arms, settings.metric)
    elif test:
        outcome = judge_split(sums, test.arms, test.share, settings.metric)
    else:
        arms = _two_arms(pc.unique(visitors.sums["arm"]).to_pylist(), settings.arms)
        outcome = judge_split(sums, arms, settings.arm_share, settings.metric)
    _log.info("\n%s", outcome.describe())
    return outcome


def _two_arms(found: list[str], named: Sequence[str]) -> list[str]:
    """The control first."""
    arms = [name.lower() for name in named] or sorted(
        found, key=lambda a: (not _CONTROL.fullmatch(a), a)
    )
    if len(arms) != 2 or not set(arms) <= set(found):
        raise UserError(f"The log's arms are {sorted(found)[:10]}. Name two as --arms=CONTROL,NEW.")
    return arms
