"""Which of two arms a visitor gets, or how their rankings are mixed."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from amzn_match.hashing import hash_text


class Pick(NamedTuple):
    product_id: str
    team: int | None
    """0 or 1. None where both arms would have picked it, so that a click on it favours neither."""


def assign_arm(test: str, visitor: str, share: float) -> int:
    """1 for this share of the visitors, else 0. Another test splits them independently."""
    return int(hash_text(f"{test}\0{visitor}") < share * 2**64)


def team_draft(rankings: Sequence[Sequence[str]], count: int, seed: str) -> list[Pick]:
    """Radlinski, Kurup and Joachims's interleaving (CIKM 2008).

    The arms take turns to pick their best product that is still free, and a coin says who starts
    each round. With the same seed, a longer list starts with the shorter one.
    """
    picks: dict[str, int | None] = {}
    coin, sizes = random.Random(hash_text(seed)), [0, 0]
    rests = [list(reversed(ranking)) for ranking in rankings]
    while len(picks) < count:
        for rest in rests:
            while rest and rest[-1] in picks:
                rest.pop()
        if not any(rests):
            break
        if all(rests) and rests[0][-1] == rests[1][-1] and sizes[0] == sizes[1]:
            picks[rests[0][-1]] = None
            continue
        team = coin.getrandbits(1) if sizes[0] == sizes[1] else int(sizes[1] < sizes[0])
        team = team if rests[team] else 1 - team
        picks[rests[team][-1]] = team
        sizes[team] += 1
    return list(map(Pick._make, picks.items()))
