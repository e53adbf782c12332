"""Logs and a catalogue to a data folder."""

import collections
import json
import logging
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts, remote_folders, storage
from amzn_match.beam.job import Counted, Job, Log
from amzn_match.beam.runner import Runner
from amzn_match.beam.scratch import StagedCatalog
from amzn_match.config import DataSettings, InputSettings, TokenSettings
from amzn_match.preprocessing import log_audit
from amzn_match.preprocessing.agreement import measure_agreement
from amzn_match.preprocessing.holdout import write_holdout
from amzn_match.preprocessing.split import Split
from amzn_match.readers.audit import Audit
from amzn_match.readers.catalogs.products import count_products
from amzn_match.readers.catalogs.reader import read_catalog
from amzn_match.readers.logs.reader import EVENT_LAYOUTS, LogReader
from amzn_match.schema import AUDIT_FILE, CATALOG_FILE, COMMON_QUERIES_FILE, RELEASE, Label
from amzn_match.settings import as_dict

_FILES_NAMED = 3
_log = logging.getLogger(__name__)


def preprocess(
    logs: Sequence[artifacts.PathLike | beam.PTransform],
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
    """Runs the Beam job, unless `data_dir` already holds its result. Returns the audit.

    A log is a path, a URL, a glob, or a Beam source of rows, such as `ReadFromBigQuery`.
    """
    runner = Runner(beam_options, str(scratch_dir) if scratch_dir else None)
    data_dir = str(data_dir).rstrip("/") or "/"
    given = [log for log in logs if isinstance(log, beam.PTransform)]
    sources = {f"source {number}": source for number, source in enumerate(given, 1)}
    log_files = storage.expand(log for log in logs if not isinstance(log, beam.PTransform))
    catalog_files = storage.expand([catalog])
    query_files = storage.expand([judged_queries] if judged_queries else [])
    reader = LogReader(inputs, data, *map(storage.absolute, query_files[:1]))
    read = (log_files, catalog_files, [p for log in log_files for p in reader.companions(log)])
    digests = list(map(storage.digests, read))
    if sources:
        digests.append([uuid.uuid4().hex])  # Nothing tells whether a source's rows have changed.
    fingerprint = artifacts.fingerprint(RELEASE, digests, as_dict(data, tokens, inputs), seed)
    if remote_folders.is_current(data_dir, "data", fingerprint):
        _log.info("%s is up to date.", data_dir)
    else:
        with remote_folders.replacing(data_dir, "data") as folder:
            shop = read_catalog(catalog_files, inputs, data)
            products, catalog_audit = shop.products.drop_columns("offers"), shop.as_json()
            # A wide catalogue's offers take a gigabyte, which TensorFlow could not reuse.
            del shop
            pa.default_memory_pool().release_unused()
            pq.write_table(products.drop_columns(["variants", "codes"]), folder / CATALOG_FILE)
            with runner.started(default_scratch_dir=str(folder)):
                job = Job(runner, StagedCatalog.stage(products, runner.scratch))
                log = job.credited_events(log_files, sources, reader)
                log_audit.check_losses(log.audit, list(log.schemas), data)
                split = Split.choose(log.survey.times, data.holdout, data.validation)
                counted = job.count(log.survey, split, data, tokens, seed)
                for name in counted.summary.files if counted.summary else ():
                    storage.move_here(runner.scratch.path(name), folder / name)
            audit, facts = _write_results(folder, log, split, counted, products, data)
            artifacts.write_json(folder / AUDIT_FILE, {"catalog": catalog_audit, **audit})
            facts["catalog_schema"] = catalog_audit["schema"]
            manifest = artifacts.Manifest("data", fingerprint, as_dict(data, tokens), facts)
            manifest.write(folder, folder.iterdir())
    with storage.open_file(f"{data_dir}/{AUDIT_FILE}") as file:
        audit = json.load(file)
    _log.info("%s", log_audit.summary(audit))
    return audit


def _write_results(
    folder: Path, log: Log, split: Split, counted: Counted, products: pa.Table, data: DataSettings
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Writes the small files, and returns the audit and the manifest's facts."""
    names, summary, ids = list(log.schemas), counted.summary, products["product_id"]
    tally = summary.tally if summary else collections.Counter()
    if names and not tally["purchased"]:
        raise log_audit.nothing_to_learn(log.audit, names[0], data, tally["held_out_rows"])
    common = summary.common_queries["text"] if summary else pa.array([], pa.string())
    pq.write_table(pa.table({"text": common}), folder / COMMON_QUERIES_FILE)
    queries = write_holdout(summary.held_out, ids, folder) if summary and summary.held_out else 0

    positive, rows = counted.positive.name.lower(), Audit.merged([log.audit, counted.outliers])
    rows.drop(f"the query led to no {positive}", tally["rows_without_positive"])
    rows.drop("impressed pair beyond --impressed_ratio", tally["rows_over_ratio"])
    shared = {
        "positive_event": positive,
        "pairs": {label.name.lower(): tally[label.name.lower()] for label in reversed(Label)},
    }
    held_out = log_audit.describe_split(split) if data.holdout else "none"
    heaviest = summary.heaviest.to_pylist() if summary else []
    audit = {
        "log": log_audit.log_facts(rows, log.schemas),
        **shared,
        "holdout": {"rows": tally["held_out_rows"], "queries": queries, "split": held_out},
        "heaviest_pairs": [
            {"query": query, "product_id": ids[row].as_py(), "weight": weight}
            for query, row, weight in map(dict.values, heaviest)
        ],
    }
    last_time = max(rows.extreme_times, default=0)
    facts = {
        **shared,
        "held_out_queries": queries,
        "log": {
            "files": list(map(os.path.basename, names[:_FILES_NAMED])),
            "file_count": len(names),
            "is_judgments": all(s.layout not in EVENT_LAYOUTS for s in log.schemas.values() if s),
            "times": list(map(log_audit.format_time, rows.extreme_times)),
            "holdout": held_out,
        },
        **count_products(products),
        "agreement": measure_agreement(summary.top_choices, products["text"]) if summary else None,
        "trained_until": min(split.holdout_start, last_time + 1) if split.by_time else None,
    }
    return audit, facts | counted.vocabulary.save(folder)
