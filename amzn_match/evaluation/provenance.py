"""What a report is about: its data, dates, model and version."""

import datetime
from collections.abc import Sequence

from amzn_match.artifacts import Manifest
from amzn_match.schema import RELEASE

_PAST_TENSE = {"click": "clicked", "add_to_cart": "added to the cart", "purchase": "purchased"}


def chosen_word(manifest: Manifest, is_own_holdout: bool) -> str:
    """What made a product right for a query."""
    is_of_events = is_own_holdout and not manifest.facts.get("log", {}).get("is_judgments")
    return _PAST_TENSE[manifest.facts["positive_event"]] if is_of_events else "relevant"


def is_generated(manifest: Manifest, judged_file: str) -> bool:
    """Our generators say so in their files' names."""
    names = [judged_file, *manifest.facts.get("log", {}).get("files", ())]
    return any(name.startswith("generated") for name in names)


def describe_sources(manifest: Manifest, judged_file: str, is_own_holdout: bool) -> dict[str, str]:
    """A folder of format 2 does not name its log."""
    facts, log = manifest.facts, manifest.facts.get("log", {})
    learned = "The catalogue alone"
    if facts["pairs"]["purchased"]:
        kind = "relevant" if log.get("is_judgments") else _PAST_TENSE[facts["positive_event"]]
        learned = f"{facts['pairs']['purchased']:,} pairs of a query and a product that was {kind}"
        learned += f", in {_files(log['files'], log['file_count'])}" if log else ""
        learned += (
            f", from {log['times'][0][:10]} to {log['times'][1][:10]}" if log.get("times") else ""
        )
    held_out = f"Held out of the log: {log['holdout']}" if log else "Held out of the log"
    return {
        "Queries": held_out if is_own_holdout else judged_file,
        "Trained on": f"{learned}. {facts.get('teacher', '')}",
        "Catalogue": f"{facts['products']:,} products",
        "Model": f"{facts['model_fingerprint']}, in the index {manifest.fingerprint}",
        "Written": f"{datetime.date.today()}, by amzn_match {RELEASE}",
    }


def _files(names: Sequence[str], count: int) -> str:
    more = f" and {count - len(names):,} more files" if count > len(names) else ""
    return ", ".join(names) + more
