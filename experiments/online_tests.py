"""Checks the online tests' statistics on generated shoppers, whose true behaviour is known."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from absl import app

from amzn_match.online.assignment import team_draft
from amzn_match.online.verdict import Outcome, judge_interleaving, judge_split
from experiments import markdown
from experiments.processes import ROOT

ARMS = ["control", "new"]
_TESTS, _VISITORS, _MANY_VISITORS = 1000, 4000, 400_000
_QUERIES, _PRODUCTS, _PAGE, _DRAFTS = 300, 30, 10, 16
_LOOKED_AT = 1 / np.arange(1, _PAGE + 1)
# The means of the draws in `shop_in_arms`, and what the planted effect multiplies them by.
_USUAL = {"click_through": 0.3, "conversion": 0.05, "revenue": 0.05 * 40, "empty_results": 0.08}
_LIFT = 1.15


def shop_in_arms(rng: np.random.Generator, visitors: int, lift: float) -> Outcome:
    """Visitors differ widely in how often they search, click and find nothing, and in spending."""
    is_new, searches = rng.random(visitors) < 0.5, _search_counts(rng, visitors)
    factor = np.where(is_new, lift, 1)
    bought = rng.random(visitors) < _USUAL["conversion"] * factor
    sums = {
        "arm": np.array(ARMS)[is_new.astype(int)],
        "visitors": np.ones(visitors),
        "searches": searches,
        "counted": searches,
        "clicked": rng.binomial(searches, 0.8 * rng.beta(0.6, 1, visitors) * factor),
        "empty": rng.binomial(searches, 0.8 * rng.beta(0.3, 2.7, visitors) * factor),
        "bought": bought,
        "revenue": bought * 40 * rng.lognormal(-0.5, 1, visitors),
    }
    return judge_split(sums, ARMS, 0.5, "auto")


def share_covered(
    rng: np.random.Generator, tests: int, visitors: int, lift: float
) -> dict[str, float]:
    """For each metric, how often its interval holds the true difference."""
    outcomes = [shop_in_arms(rng, visitors, lift) for _ in range(tests)]
    return {
        name: float(
            np.mean([not o.metrics[name].change.differs_from(usual * (lift - 1)) for o in outcomes])
        )
        for name, usual in _USUAL.items()
    }


class Engines(NamedTuple):
    """Two engines' first pages, as each result's chance of a click if it is seen."""

    alone: np.ndarray
    """[arms, queries, places]."""
    mixed: np.ndarray
    """[drafts, queries, places]."""
    teams: np.ndarray
    """Likewise: 1 for the new arm's pick, -1 for the control's, and else 0."""

    @classmethod
    def make(
        cls, rng: np.random.Generator, noises: tuple[float, float], are_blind: bool = False
    ) -> Engines:
        """Each engine ranks by the true appeal plus its noise. Blind shoppers click at random."""
        appeal = rng.beta(0.7, 3, (_QUERIES, _PRODUCTS))
        rankings = np.array([np.argsort(-appeal - rng.normal(0, n, appeal.shape)) for n in noises])
        appeal = np.full_like(appeal, 0.3) if are_blind else appeal
        drafts = [
            [
                team_draft(rankings[:, q].astype(str).tolist(), _PAGE, f"{rng.random()}")
                for q in range(_QUERIES)
            ]
            for _ in range(_DRAFTS)
        ]
        products = np.array([[[int(p.product_id) for p in picks] for picks in d] for d in drafts])
        teams = [[[{None: 0, 0: -1, 1: 1}[p.team] for p in picks] for picks in d] for d in drafts]
        rows = np.arange(_QUERIES)[:, None]
        return cls(appeal[rows, rankings[..., :_PAGE]], appeal[rows, products], np.array(teams))

    def split(self, rng: np.random.Generator, visitors: int) -> Outcome:
        arm, owner = rng.integers(2, size=visitors), _owners(rng, visitors)
        clicks = _click(rng, self.alone[arm[owner], rng.integers(_QUERIES, size=len(owner))], owner)
        sums: dict[str, np.ndarray] = dict.fromkeys(
            ["bought", "revenue", "empty", "counted"], np.zeros(visitors)
        )
        sums |= {"arm": np.array(ARMS)[arm], "visitors": np.ones(visitors)}
        sums |= {"searches": np.bincount(owner), "clicked": np.bincount(owner, clicks.any(axis=1))}
        return judge_split(sums, ARMS, 0.5, "auto")

    def interleave(self, rng: np.random.Generator, visitors: int) -> Outcome:
        owner = _owners(rng, visitors)
        page = rng.integers(_DRAFTS, size=len(owner)), rng.integers(_QUERIES, size=len(owner))
        lead = (_click(rng, self.mixed[page], owner) * self.teams[page]).sum(axis=1)
        sums: dict[str, np.ndarray] = dict.fromkeys(
            ["purchase_wins", "purchase_votes"], np.zeros(visitors)
        )
        sums |= {
            "click_wins": np.bincount(owner, lead > 0),
            "click_votes": np.bincount(owner, lead != 0),
        }
        return judge_interleaving(sums, ARMS, "auto")


def _search_counts(rng: np.random.Generator, visitors: int) -> np.ndarray:
    return np.ceil(rng.lognormal(0.5, 1, visitors)).astype(int)


def _owners(rng: np.random.Generator, visitors: int) -> np.ndarray:
    """Each search's visitor."""
    return np.repeat(np.arange(visitors), _search_counts(rng, visitors))


def _click(rng: np.random.Generator, appeal: np.ndarray, owner: np.ndarray) -> np.ndarray:
    eagerness = rng.beta(2, 2, owner[-1] + 1)[owner, None]
    return rng.random(appeal.shape) < appeal * _LOOKED_AT * eagerness


def _visitors_needed(
    test: Callable[[np.random.Generator, int], Outcome], rng: np.random.Generator
) -> int:
    change = test(rng, _MANY_VISITORS).metrics["click_through"].change
    return round(_MANY_VISITORS * change.traffic_needed(change.value))


def main(_: list[str]) -> None:
    rng = np.random.default_rng(0)
    same, planted = (share_covered(rng, _TESTS, _VISITORS, lift) for lift in (1, _LIFT))
    blind = Engines.make(rng, (0.3, 0.2), are_blind=True)
    called = np.mean([bool(blind.interleave(rng, _VISITORS).winner) for _ in range(_TESTS)])
    rows = []
    for noise in (0.15, 0.2, 0.25):
        engines = Engines.make(rng, (0.3, noise))
        split, mixed = (_visitors_needed(test, rng) for test in (engines.split, engines.interleave))
        found = [
            np.mean([test(rng, needed).winner == ARMS[1] for _ in range(200)])
            for test, needed in ((engines.split, split), (engines.interleave, mixed))
        ]
        rows.append(
            (
                noise,
                f"{split:,} ({found[0]:.0%})",
                f"{mixed:,} ({found[1]:.0%})",
                f"{split / mixed:.1f}x",
            )
        )
    markdown.publish(
        ROOT / "experiments/results/online_tests.md",
        "# Online tests on generated shoppers",
        "All of this is generated. It checks the statistics, and not search quality. "
        f"Each figure of the first table is from {_TESTS:,} tests of {_VISITORS:,} visitors, "
        "and so is itself uncertain by 1.4 points.",
        markdown.table(
            [
                "Metric",
                "A/A tests called significant",
                f"Intervals that cover a planted {_LIFT - 1:.0%}",
            ],
            [(name, f"{1 - same[name]:.1%}", f"{planted[name]:.1%}") for name in same],
        ),
        f"Where shoppers click at random, {called:.1%} of as many interleavings have a winner.",
        "## Traffic",
        "Two engines rank by the true appeal plus noise, which is 0.3 for the control. A shopper "
        "looks at place n one time in n. These are the visitors that `experiment`'s formula asks "
        "for, to find the better engine by clicks four times in five, and in brackets how often "
        "200 tests of that size found it.",
        markdown.table(
            ["The new engine's noise", "A/B test", "Interleaving", "Less traffic"], rows
        ),
    )


if __name__ == "__main__":
    app.run(main)
