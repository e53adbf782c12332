"""`experiment` on a shop's own log."""

import re

import pytest

from amzn_match import UserError
from amzn_match.config import DataSettings, OnlineSettings
from amzn_match.stages.experiment import analyze_experiment

HEADER = ("Visitor ID", "Arm", "Event", "Query", "Revenue", "Results")


def visits(arm, count, clicking, buying):
    """Each visitor searches twice, and once in vain."""
    for n in range(count):
        name = f"{arm}{n}"
        yield from ((name, arm, "search", "sofa", "", 12), (name, arm, "Search", "xyz", "", 0))
        yield from [(name, arm, "click", "sofa", "", "")] * 2 * (n < clicking)
        yield from [(name, "", "purchase", "", "$1,000.50", "")] * (n < buying)


def test_the_rates_and_the_verdict(write_csv, run):
    both = [("both", arm, "search", "sofa", "", 1) for arm in ("Control", "b")]
    path = write_csv(
        "log.csv", HEADER, *visits("b", 400, 200, 80), *visits("Control", 400, 100, 40), *both
    )
    outcome = analyze_experiment([path])
    found = {name: [arm.value for arm in each.arms] for name, each in outcome.metrics.items()}
    assert (outcome.arms, outcome.visitors) == (["control", "b"], [400, 400])
    assert found == {
        "click_through": [0.125, 0.25],
        "conversion": [0.1, 0.2],
        "revenue": pytest.approx([100.05, 200.1]),
        "empty_results": [0.5, 0.5],
    }
    output = run("experiment", logs=path).stdout
    assert "Left out 1 visitors who were in both arms" in output
    assert "Verdict: b is better by conversion." in output


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        (
            ((400, 100, 40), (400, 100, 44)),
            "the difference seen so far takes about 28,[0-9]+ more visitors",
        ),
        (((400, 100, 40), (300, 200, 90)), "the split is not the planned one"),
        (((5, 0, 0), (5, 5, 5)), "It takes at least 100 visitors an arm"),
    ],
)
def test_when_there_is_no_verdict(write_csv, sizes, message):
    path = write_csv("log.csv", HEADER, *visits("a", *sizes[0]), *visits("b", *sizes[1]))
    outcome = analyze_experiment([path])
    assert outcome.winner is None
    assert re.search(message, outcome.describe())


def test_a_shops_own_names_and_an_uneven_split(write_csv):
    rows = [
        (v, arm, {"click": "tap"}.get(event, event))
        for a, n in (("x", 900), ("y", 100), ("z", 5))
        for v, arm, event, *_ in visits(a, n, n // 4, 0)
    ]
    path = write_csv("log.csv", ("cookie", "bucket", "event"), *rows)
    data = DataSettings(log_columns=["visitor_id=cookie", "arm=bucket"], event_names=["click=tap"])
    with pytest.raises(UserError, match="Name two as --arms"):
        analyze_experiment([path], data=data)
    outcome = analyze_experiment([path], OnlineSettings(("x", "y"), arm_share=0.1), data=data)
    assert (list(outcome.metrics), outcome.is_mismatched) == (["click_through"], False)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("visitor_id", "event"), ("v", "search")], "has no arm column"),
        (
            [HEADER, ("v", "a", "purchase", "", "lots", "")],
            "row 2: the revenue 'lots' is no number",
        ),
        ([HEADER], "no events|No visitor"),
    ],
)
def test_a_faulty_log_is_refused(write_csv, rows, message):
    with pytest.raises(UserError, match=message):
        analyze_experiment([write_csv("log.csv", *rows)])
