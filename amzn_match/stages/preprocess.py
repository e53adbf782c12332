"""Logs and a catalogue to a data folder."""

import collections
import contextlib
import dataclasses
import json
import logging
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts, storage
from amzn_match.beam import log_audit
from amzn_match.beam.agreement import measure_agreement
from amzn_match.beam.attribution import attribute
from amzn_match.beam.holdout import choose_queries, write_holdout
from amzn_match.beam.reading import read_logs
from amzn_match.beam.runner import Runner, pipeline_options
from amzn_match.beam.scratch import Scratch
from amzn_match.beam.split import Split
from amzn_match.beam.survey import Survey
from amzn_match.config import DataSettings, InputSettings, TokenSettings, as_dict
from amzn_match.readers.audit import Audit
from amzn_match.readers.catalogs.products import count_products
from amzn_match.readers.catalogs.reader import read_catalog
from amzn_match.readers.logs.events import ProductIds
from amzn_match.readers.logs.reader import LogReader
from amzn_match.readers.logs.schema import LogSchema
from amzn_match.schema import AUDIT_FILE, CATALOG_FILE, COMMON_QUERIES_FILE, RELEASE, Event, Label

_FILES_NAMED = 3
_log = logging.getLogger(__name__)


def preprocess(
    logs: Sequence[artifacts.PathLike],
    catalog: artifacts.PathLike,
    data_dir: artifacts.PathLike,
    data: DataSettings = DataSettings(),
    tokens: TokenSettings = TokenSettings(),
    inputs: InputSettings = InputSettings(),
    seed: int = 0,
    beam_options: Sequence[str] = (),
    scratch_dir: artifacts.PathLike | None = None,
    judged_queries: artifacts.PathLike | None = None,
) -> dict[str, Any]:
    """Runs the Beam job, unless `data_dir` already holds its result. Returns the audit."""
    data_dir, flags = Path(data_dir), pipeline_options(beam_options)
    log_files, catalog_files = storage.expand(logs), storage.expand([catalog])
    query_files = storage.expand([judged_queries] if judged_queries else [])
    reader = LogReader(inputs, data, *map(storage.absolute, query_files[:1]))
    read = (log_files, catalog_files, [p for log in log_files for p in reader.companions(log)])
    digests = list(map(storage.digests, read))
    fingerprint = artifacts.fingerprint(RELEASE, digests, as_dict(data, tokens, inputs), seed)
    if artifacts.is_current(data_dir, "data", fingerprint):
        _log.info("%s is up to date.", data_dir)
    else:
        with artifacts.replacing(data_dir, "data") as folder:
            shop = read_catalog(catalog_files, inputs, data)
            products, catalog_audit = shop.products, shop.as_json()
            stored = products.drop_columns(["variants", "codes", "offers"])
            pq.write_table(stored, folder / CATALOG_FILE)
            with _scratch_in(str(scratch_dir or folder)) as scratch:
                runner = Runner(scratch, flags)
                audit, facts = _run_job(runner, log_files, reader, products, folder, tokens, seed)
            artifacts.write_json(folder / AUDIT_FILE, {"catalog": catalog_audit, **audit})
            facts["catalog_schema"] = catalog_audit["schema"]
            manifest = artifacts.Manifest("data", fingerprint, as_dict(data, tokens), facts)
            manifest.write(folder, folder.iterdir())
    audit = json.loads((data_dir / AUDIT_FILE).read_bytes())
    _log.info("%s", log_audit.summary(audit))
    return audit


@contextlib.contextmanager
def _scratch_in(parent: str) -> Iterator[Scratch]:
    if storage.is_url(parent):
        storage.check_scheme(parent)
    folder = f"{storage.absolute(parent).rstrip('/')}/scratch-{uuid.uuid4().hex}"
    try:
        yield Scratch(folder)
    finally:
        Scratch(folder).clear()


def _run_job(
    runner: Runner,
    logs: Sequence[str],
    reader: LogReader,
    products: pa.Table,
    folder: Path,
    tokens: TokenSettings,
    seed: int,
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Fills the folder, and returns the audit and the manifest's facts."""
    data, scratch = reader.data, runner.scratch
    survey, schemas = _credited_events(runner, logs, reader, ProductIds(products))
    log_audit.check_losses(survey.audit, logs, data)
    # These bring TensorFlow, which a message about a bad file should not have to wait for.
    from amzn_match.beam.pairs import HEAVIEST_PAIRS, common_queries, write_pairs
    from amzn_match.beam.token_counts import build_vocabulary

    split = Split.choose(survey.times, data.holdout, data.validation)
    parts = write_pairs(runner, survey.files, products, split, data, seed)
    tally: collections.Counter[str] = sum((part.tally for part in parts), collections.Counter())
    if logs and not tally["purchased"]:
        raise log_audit.nothing_to_learn(survey.audit, logs[0], data, tally["held_out_rows"])
    for name in (name for part in parts for name in part.files):
        storage.move_here(scratch.path(name), folder / name)
    held_out = choose_queries(scratch.gather(part.held_out for part in parts)) if parts else []
    vocabulary = build_vocabulary(runner, products, [part.queries for part in parts], tokens)
    common = common_queries(scratch.gather(part.queries for part in parts))
    pq.write_table(common, folder / COMMON_QUERIES_FILE)

    positive = (parts[0].positive if parts else Event.CLICK).name.lower()
    survey.audit.drop(f"the query led to no {positive}", tally["rows_without_positive"])
    survey.audit.drop("impressed pair beyond --impressed_ratio", tally["rows_over_ratio"])
    queries = write_holdout(held_out, products["product_id"], folder) if len(held_out) else 0
    shared = {
        "positive_event": positive,
        "pairs": {label.name.lower(): tally[label.name.lower()] for label in reversed(Label)},
    }
    holdout = {
        "rows": tally["held_out_rows"],
        "queries": queries,
        "split": log_audit.describe_split(split) if data.holdout else "none",
    }
    heaviest = [pair for part in parts for pair in part.heaviest]
    heaviest.sort(key=lambda pair: (-pair["positive"], pair["query"], pair["product"]))
    ids = products["product_id"]
    audit = {
        "log": log_audit.log_facts(
            Audit.merged([survey.audit, *(part.outliers for part in parts)]), schemas
        ),
        **shared,
        "holdout": holdout,
        "heaviest_pairs": [
            {"query": query, "product_id": ids[row].as_py(), "weight": weight}
            for query, row, weight in map(dict.values, heaviest[:HEAVIEST_PAIRS])
        ],
    }
    choices = list(scratch.gather(part.top_choices for part in parts))
    last_time = max(survey.audit.extreme_times, default=0)
    facts = {
        **shared,
        "held_out_queries": queries,
        "log": {
            "files": [os.path.basename(path) for path in logs[:_FILES_NAMED]],
            "file_count": len(logs),
            "is_judgments": all(
                s.layout not in ("plain", "ubi", "ga4") for s in schemas.values() if s
            ),
            "times": list(map(log_audit.format_time, survey.audit.extreme_times)),
            "holdout": holdout["split"],
        },
        **count_products(products),
        "agreement": measure_agreement(choices, products["text"]) if choices else None,
        "trained_until": min(split.holdout_start, last_time + 1) if split.by_time else None,
    }
    return audit, facts | vocabulary.save(folder)


def _credited_events(
    runner: Runner, logs: Sequence[str], reader: LogReader, products: ProductIds
) -> tuple[Survey, dict[str, LogSchema | None]]:
    """Reads and attributes the logs, and does so again if UBI's hit lists prove to be useless."""
    survey, schemas = read_logs(runner, logs, reader, products)
    survey = attribute(runner, survey, reader.data.attribution_days)
    if reader.data.ubi_hits is None and log_audit.has_document_numbers(survey.audit):
        hits = survey.audit.tally["hits"]
        reader = dataclasses.replace(reader, data=dataclasses.replace(reader.data, ubi_hits=False))
        runner.scratch.clear()
        survey, schemas = _credited_events(runner, logs, reader, products)
        survey.audit.drop(log_audit.DOCUMENT_NUMBERS, hits)
        survey.audit.rows += hits
    return survey, schemas
