"""The first pass: reads and checks the logs, and learns what the split needs to know.

Clean events go to scratch files, so that the second pass does not parse the logs again.
"""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.feather

from amzn_match.beam.split import TimeHistogram
from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.audit import Audit
from amzn_match.readers.logs import read_log
from amzn_match.readers.times import NO_TIME


@dataclasses.dataclass(frozen=True)
class Survey:
    audit: Audit
    times: TimeHistogram
    event_files: list[str]
    errors: list[str]
    """Sent as data, since a runner would bury a raised message in its own traceback."""

    @classmethod
    def merged(cls, surveys: Iterable["Survey"]) -> "Survey":
        surveys = list(surveys)
        return cls(
            Audit.merged(survey.audit for survey in surveys),
            TimeHistogram.merged(survey.times for survey in surveys),
            sorted(path for survey in surveys for path in survey.event_files),
            sorted(error for survey in surveys for error in survey.errors),
        )


def survey_logs(
    pipeline: beam.Pipeline,
    logs: Sequence[str],
    catalog: beam.PCollection,
    scratch: Path,
    settings: InputSettings,
) -> beam.PCollection:
    return (
        pipeline
        | "Logs" >> beam.Create(list(enumerate(logs)))
        | beam.Map(_clean_file, beam.pvalue.AsSingleton(catalog), scratch, settings)
        | beam.CombineGlobally(Survey.merged)
    )


def _clean_file(
    log: tuple[int, str], catalog: pa.Table, scratch: Path, settings: InputSettings
) -> Survey:
    number, path = log
    survey = Survey.merged([])
    try:
        batches = read_log(path, catalog["product_id"].combine_chunks(), settings)
        for batch_number, (events, audit) in enumerate(batches):
            files = [str(scratch / f"events-{number}-{batch_number}.arrow")] if len(events) else []
            for file in files:
                pyarrow.feather.write_feather(events, file, "lz4", chunksize=len(events))
            survey = Survey.merged([survey, Survey(audit, _histogram(events), files, [])])
    except UserError as error:
        survey.errors.append(str(error))
    return survey


def _histogram(events: pa.Table) -> TimeHistogram:
    times, counts = events["time"].to_numpy(), events["count"].to_numpy()
    timed = np.flatnonzero(times != NO_TIME)
    return TimeHistogram.of(times[timed], counts[timed])
