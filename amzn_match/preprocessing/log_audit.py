"""What the audit says of a log, and when too much of it is lost to go on."""

import collections
import dataclasses
import datetime
from collections.abc import Mapping, Sequence
from typing import Any

from amzn_match.config import DataSettings
from amzn_match.errors import UserError
from amzn_match.preprocessing.attribution import NO_SEARCH, REPEAT
from amzn_match.preprocessing.split import Split
from amzn_match.readers.audit import EMPTY_ROW, TOTAL_ROW, Audit, summarize
from amzn_match.readers.catalogs.reader import summarize_catalog
from amzn_match.readers.logs.events import HIDDEN_QUERY, NO_LINK, OTHER_EVENT, UNKNOWN_PRODUCT
from amzn_match.readers.logs.schema import LogSchema
from amzn_match.schema import Event
from amzn_match.settings import name_pairs

DOCUMENT_NUMBERS = (
    "a hit that is Lucene's document number and no product id, so it is not taken for an "
    "impression. Set UBI's object_id_field"
)
_NO_EVENT = (EMPTY_ROW, TOTAL_ROW, OTHER_EVENT, DOCUMENT_NUMBERS)
# A sound log has such rows too: much of a shop's trade does not start with a search.
_NO_FAULT = (*_NO_EVENT, REPEAT, NO_SEARCH, NO_LINK, HIDDEN_QUERY)
_MIN_EVENTS_TO_JUDGE = 20
_PAIRS_SHOWN, _SCHEMAS_SHOWN = 3, 5


def has_numeric_hits(audit: Audit) -> bool:
    return 0 < audit.tally["hits"] == audit.tally["numeric hits"]


def has_document_numbers(audit: Audit) -> bool:
    """Whether UBI's hits are numbers that are mostly not products, or not the ones chosen."""
    tally = audit.tally
    is_unknown = 2 * tally["known hits"] < tally["hits"]
    return has_numeric_hits(audit) and (is_unknown or 2 * tally["shown choices"] < tally["choices"])


def check_losses(audit: Audit, logs: Sequence[str], data: DataSettings) -> None:
    faults = collections.Counter({k: n for k, n in audit.dropped.items() if k not in _NO_FAULT})
    # Faults are counted in all traffic, so they are set against all traffic.
    rows = audit.rows - sum(audit.dropped[reason] for reason in _NO_EVENT)
    if logs and audit.rows == audit.dropped[EMPTY_ROW]:
        raise UserError(
            f"{logs[0]} is empty, or has no rows. To train on the catalogue alone, omit --logs."
        )
    lost = ""
    if faults and (not audit.used or faults.total() > data.max_lost_share * rows):
        lost = f"{faults.total():,} of the log's {rows:,} rows"
    # Purchases are few among impressions, and may carry other ids than those do.
    strongest = max((kind for kind in Event if audit.tally[f"read {kind.name}"]), default=None)
    if not lost and strongest:
        read, faulty = (audit.tally[f"{what} {strongest.name}"] for what in ("read", "faulty"))
        if read >= _MIN_EVENTS_TO_JUDGE and faulty > data.max_lost_share * read:
            lost = f"{faulty:,} of the log's {read:,} {strongest.name.lower()} events"
    if lost:
        remedy = ", or raise --max_lost_share to train on the rest" if audit.used else ""
        raise UserError(
            f"{lost} cannot be used:{_causes(audit, faults)}\n{_remedy(audit)}{remedy}."
        )
    named = [
        Event[k.upper()] for k, _ in name_pairs(data.event_names) if k.upper() in Event.__members__
    ]
    if logs and named and not audit.tally[f"read {max(named).name}"]:
        raise UserError(f"{logs[0]} has no {max(named).name.lower()} event. Check --event_names.")


def _remedy(audit: Audit) -> str:
    if any(cell.startswith("shopify_") for *_, cell in audit.samples.get(UNKNOWN_PRODUCT, ())):
        return (
            "Shopify's product CSV lacks ids such as shopify_US_1_2. Its Merchant Center feed has "
            "them, so give that as --catalog"
        )
    return "Correct the log or the catalogue, or name your events with --event_names"


def nothing_to_learn(audit: Audit, path: str, data: DataSettings, held_out_rows: int) -> UserError:
    wanted = "purchase, add_to_cart or click"
    remedy = "Impressions alone teach nothing: export what shoppers chose as well."
    if data.positive_event != "auto":
        wanted, remedy = data.positive_event, "Choose a weaker --positive_event."
    elif any(audit.dropped[reason] for reason in (NO_SEARCH, NO_LINK, HIDDEN_QUERY, OTHER_EVENT)):
        wanted += " that follows a search"
        remedy = (
            "It needs the searches too, with times and visitor ids, or with query ids. "
            f"See --log_columns and --event_names. Dropped:{_causes(audit, audit.dropped)}"
        )
    if held_out_rows:
        wanted += f" outside the {held_out_rows:,} held-out rows"
        remedy = f"If those have some, pass --holdout=0. {remedy}"
    return UserError(f"{path} has nothing to learn from: no {wanted}. {remedy}")


def _causes(audit: Audit, counts: collections.Counter[str]) -> str:
    return "".join(f"\n  {n:,}: {audit.describe(cause)}" for cause, n in counts.most_common())


def log_facts(audit: Audit, schemas: Mapping[str, LogSchema | None]) -> dict[str, Any]:
    """The audit of the rows, with the rates and dates that show whether the log is sound."""
    tally = audit.tally
    usable = tally["read PURCHASE"] - tally["faulty PURCHASE"]
    return audit.as_json() | {
        "files": {
            path: schema and dataclasses.asdict(schema) | {"description": schema.describe()}
            for path, schema in schemas.items()
        },
        "catalog_join_rate": tally["known ids"] / tally["ids"] if tally["ids"] else None,
        "purchases_attributed": 1 - tally["orphan PURCHASE"] / usable if usable else None,
        "orphans": {kind.name.lower(): tally[f"orphan {kind.name}"] for kind in Event},
        "dates": list(map(format_time, audit.extreme_times)),
    }


def describe_split(split: Split) -> str:
    by_time = f"events since {format_time(split.holdout_start)}" if split.by_time else ""
    return by_time or "whole queries, by hash"


def format_time(microseconds: float) -> str:
    return (
        f"{datetime.datetime.fromtimestamp(microseconds / 1e6, datetime.UTC):%Y-%m-%d %H:%M:%S} UTC"
    )


def _describe_files(files: Mapping[str, Any]) -> list[str]:
    """One line for all the files that were read alike."""
    alike = collections.defaultdict(list)
    for path, schema in files.items():
        alike[schema["description"] if schema else "Empty."].append(path)
    lines = [
        f"{paths[0]}{f' and {len(paths) - 1:,} more' if paths[1:] else ''}: {text}"
        for text, paths in alike.items()
    ]
    return lines[:_SCHEMAS_SHOWN] + ["audit.json has the other files."] * (
        len(lines) > _SCHEMAS_SHOWN
    )


def summary(audit: dict[str, Any]) -> str:
    """The printed form of audit.json."""
    lines, log = [summarize_catalog("Catalogue", audit["catalog"])], audit["log"]
    if not log["rows"]:
        return "\n".join([*lines, "No log: the model will learn from the catalogue alone."])
    lines.append(summarize("Log", log, _describe_files(log["files"])))
    rates = {
        "of its product ids are in the catalogue": log["catalog_join_rate"],
        "of its purchases have a search": log["purchases_attributed"],
    }
    facts = [f"{rate:.1%} {text}" for text, rate in rates.items() if rate is not None]
    facts += ["from {} to {}".format(*log["dates"])] if log["dates"] else []
    lines.append(f"  {', '.join(facts)}")
    if audit["holdout"]["split"] != "none":
        lines.append(
            "Held out: {rows:,} of the used rows ({split}), giving {queries:,} queries".format(
                **audit["holdout"]
            )
        )
    if audit["positive_event"] != "purchase":
        lines.append(f"Learning from {audit['positive_event']} events in place of purchases.")
    lines.append("Pairs: " + ", ".join(f"{n:,} {name}" for name, n in audit["pairs"].items()))
    heaviest = (
        "{query!r} -> {product_id!r} ({weight:,})".format(**pair)
        for pair in audit["heaviest_pairs"][:_PAIRS_SHOWN]
    )
    return "\n".join([*lines, f"Heaviest: {', '.join(heaviest)}"])
