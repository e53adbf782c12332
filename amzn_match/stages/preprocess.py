"""Logs and a catalogue to a data folder."""

import collections
import datetime
import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
import pyarrow.parquet as pq

from amzn_match import artifacts
from amzn_match.beam.cleaning import Survey, survey_logs
from amzn_match.beam.pairs import PairJob
from amzn_match.beam.runner import run_pipeline
from amzn_match.beam.split import Split
from amzn_match.config import DataSettings, InputSettings, TokenSettings, as_dict
from amzn_match.errors import UserError
from amzn_match.readers.audit import EMPTY_ROW, Audit, summarize
from amzn_match.readers.catalog import read_catalog
from amzn_match.readers.files import expand
from amzn_match.schema import AUDIT_FILE, CATALOG_FILE, Event, Label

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
) -> dict[str, Any]:
    """Runs the Beam job, unless `data_dir` already holds its result. Returns the audit."""
    data_dir, log_files, catalog_files = Path(data_dir), expand(logs), expand([catalog])
    digests = [list(map(artifacts.file_digest, files)) for files in (log_files, catalog_files)]
    fingerprint = artifacts.fingerprint(digests, as_dict(data, tokens, inputs), seed)
    if artifacts.is_current(data_dir, "data", fingerprint):
        _log.info("%s is up to date.", data_dir)
    else:
        with artifacts.replacing(data_dir, "data") as folder:
            products, catalog_audit = read_catalog(catalog_files, inputs, data.text_columns)
            pq.write_table(products, folder / CATALOG_FILE)
            audit, facts = _run_job(log_files, folder, data, tokens, inputs, seed, beam_options)
            artifacts.write_json(folder / AUDIT_FILE, {"catalog": catalog_audit.as_json(), **audit})
            facts["products"] = len(products)
            manifest = artifacts.Manifest("data", fingerprint, as_dict(data, tokens), facts)
            manifest.write(folder, folder.iterdir())
    audit = json.loads((data_dir / AUDIT_FILE).read_bytes())
    _log.info("%s", _summary(audit))
    return audit


def _run_job(
    logs: Sequence[str],
    folder: Path,
    data: DataSettings,
    tokens: TokenSettings,
    inputs: InputSettings,
    seed: int,
    beam_options: Sequence[str],
) -> tuple[dict[str, Any], dict[str, Any]]:
    scratch = folder / "scratch"
    scratch.mkdir()

    def catalog(pipeline: beam.Pipeline) -> beam.PCollection:
        path = pipeline | "Catalog" >> beam.Create([str(folder / CATALOG_FILE)])
        return path | "Read catalog" >> beam.Map(_read_parquet)

    def first_pass(pipeline: beam.Pipeline) -> dict[str, beam.PCollection]:
        return {"survey": survey_logs(pipeline, logs, catalog(pipeline), scratch, inputs)}

    (survey,) = run_pipeline(first_pass, scratch, beam_options)["survey"]
    _check_survey(survey, logs, data)
    split = Split.choose(survey.times, data.holdout, data.validation)
    job = PairJob(folder, split, data, tokens, seed)
    results = run_pipeline(
        lambda pipeline: job.build(pipeline, survey.event_files, catalog(pipeline)),
        scratch,
        beam_options,
    )
    shutil.rmtree(scratch)

    tally: collections.Counter[str] = sum(results["tallies"], collections.Counter())
    positive = Event(results["positive"][0]).name.lower()
    if logs and not tally["purchased"]:
        raise _nothing_to_learn(logs[0], data, tally["held_out_rows"])
    survey.audit.drop(f"the query led to no {positive}", tally["rows_without_positive"])
    survey.audit.drop("impressed pair beyond --impressed_ratio", tally["rows_over_ratio"])
    pairs = {label.name.lower(): tally[label.name.lower()] for label in reversed(Label)}
    holdout = {
        "rows": tally["held_out_rows"],
        "queries": sum(results["held_out_queries"]),
        "split": _describe(split) if data.holdout else "none",
    }
    audit = {
        "log": survey.audit.as_json(),
        "positive_event": positive,
        "pairs": pairs,
        "holdout": holdout,
    }
    facts = {"pairs": pairs, "positive_event": positive, "held_out_queries": holdout["queries"]}
    return audit, facts | results["vocabulary"][0].save(folder)


def _read_parquet(path: str) -> Any:
    return pq.ParquetFile(path).read()


def _check_survey(survey: Survey, logs: Sequence[str], data: DataSettings) -> None:
    if survey.errors:
        raise UserError(survey.errors[0])
    audit: Audit = survey.audit
    faults = audit.dropped - collections.Counter({EMPTY_ROW: audit.dropped[EMPTY_ROW]})
    rows = audit.used + faults.total()
    if logs and not rows:
        raise UserError(f"{logs[0]} has no rows. To train on the catalogue alone, omit --logs.")
    if faults and (not audit.used or faults.total() > data.max_lost_share * rows):
        causes = "".join(f"\n  {n:,}: {audit.describe(cause)}" for cause, n in faults.most_common())
        remedy = ", or raise --max_lost_share to train on the rest" if audit.used else ""
        raise UserError(
            f"{faults.total():,} of the log's {rows:,} rows cannot be used:{causes}\n"
            f"Correct the log or the catalogue{remedy}."
        )


def _nothing_to_learn(path: str, data: DataSettings, held_out_rows: int) -> UserError:
    wanted = "purchase, add_to_cart or click"
    remedy = "Impressions alone teach nothing: export what shoppers chose as well."
    if data.positive_event != "auto":
        wanted, remedy = data.positive_event, "Choose a weaker --positive_event."
    if held_out_rows:
        wanted += f" outside the {held_out_rows:,} held-out rows"
        remedy += " If those have some, pass --holdout=0."
    return UserError(f"{path} has nothing to learn from: no {wanted}. {remedy}")


def _describe(split: Split) -> str:
    if not split.by_time:
        return "whole queries, by hash"
    start = datetime.datetime.fromtimestamp(split.holdout_start / 1e6, datetime.UTC)
    return f"events since {start:%Y-%m-%d %H:%M:%S} UTC"


def _summary(audit: dict[str, Any]) -> str:
    lines = [summarize("Catalogue", audit["catalog"])]
    if not audit["log"]["rows"]:
        return "\n".join([*lines, "No log: the model will learn from the catalogue alone."])
    lines.append(summarize("Log", audit["log"]))
    if audit["holdout"]["split"] != "none":
        lines.append(
            "Held out: {rows:,} of the used rows ({split}), giving {queries:,} queries".format(
                **audit["holdout"]
            )
        )
    if audit["positive_event"] != "purchase":
        lines.append(f"Learning from {audit['positive_event']} events in place of purchases.")
    lines.append("Pairs: " + ", ".join(f"{n:,} {name}" for name, n in audit["pairs"].items()))
    return "\n".join(lines)
