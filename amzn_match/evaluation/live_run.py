"""Checks a run of the shop's own engine, so that a fault in the file is not held against it."""

import dataclasses
from collections.abc import Mapping, Sequence, Set

from amzn_match.errors import UserError
from amzn_match.evaluation import metrics

_MIN_KNOWN_SHARE = 0.8


@dataclasses.dataclass(frozen=True)
class LiveRun:
    rankings: Mapping[str, Sequence[str]]
    depth: int
    """The most results that it has for a query."""
    notes: list[str]
    """What the reader must know of it."""


def check_live_run(
    path: str,
    rankings: Mapping[str, Sequence[str]],
    queries: Set[str],
    products: Set[str],
    notes: Sequence[str],
) -> LiveRun:
    """`notes` are the reader's."""
    notes, judged = list(notes), {name: own for name, own in rankings.items() if name in queries}
    if not judged:
        raise UserError(
            f"{path} has no judged query: it has {next(iter(rankings), 'none')!r}, and the "
            f"judgments have {min(queries)!r}. Check the query ids."
        )
    listed = [product for own in judged.values() for product in own]
    if unknown := [product for product in listed if product not in products]:
        found = f"{len(unknown) / len(listed):.1%} of the results in {path} are not in the index"
        if len(unknown) > (1 - _MIN_KNOWN_SHARE) * len(listed):
            raise UserError(
                f"{found}: it has {unknown[0]!r}, and the index has ids such as {min(products)!r}. "
                "Write the run with the catalogue's ids."
            )
        notes.append(f"{found}, such as {unknown[0]!r}. They keep their places.")
    depth = max(map(len, judged.values()))
    if depth < min(metrics.MATCHING_DEPTHS) and depth < len(products) / 2:
        raise UserError(
            f"{path} has at most {depth} results a query. Give the top {metrics.DEPTH}."
        )
    depth = metrics.DEPTH if depth >= len(products) / 2 else depth
    if depth < metrics.DEPTH:
        notes.append(
            f"The live run has at most {depth} results a query, so deeper metrics are left out."
        )
    return LiveRun(judged, depth, notes)
