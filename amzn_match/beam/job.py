"""The job as up to three pipelines: read, attribute, and count. Each one sizes the next."""

import dataclasses
import importlib
import itertools
import math
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import apache_beam as beam
from apache_beam.transforms.combiners import ToListCombineFn

from amzn_match.beam import attribution
from amzn_match.beam.batches import merge_all
from amzn_match.beam.event_files import LoadEvents, SaveEvents, Survey
from amzn_match.beam.reading import CleanEvents, ReadLogs, Report
from amzn_match.beam.runner import Runner
from amzn_match.beam.scratch import StagedCatalog
from amzn_match.config import DataSettings, TokenSettings
from amzn_match.errors import UserError
from amzn_match.preprocessing import log_audit
from amzn_match.preprocessing.pairs import PairSummary
from amzn_match.preprocessing.split import Split
from amzn_match.readers.audit import Audit
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import is_empty
from amzn_match.readers.logs.reader import LogReader
from amzn_match.readers.logs.schema import LogSchema
from amzn_match.schema import Event
from amzn_match.text.vocabulary import Vocabulary

PIECE_BYTES = 63 << 20
_EVENTS_PER_COUNT = 1 << 22
_MIN_PARTITIONS, _ROWS_PER_PARTITION = 8, 1 << 21
# An event's `row` is its log's number and then its row in that log, for the audit.
_ROW_BITS = 40


class Log(NamedTuple):
    survey: Survey
    audit: Audit
    schemas: dict[str, LogSchema | None]
    """How each file or source was read. An empty one has no schema."""


class Counted(NamedTuple):
    positive: Event
    summary: PairSummary | None
    outliers: Audit
    vocabulary: Vocabulary


@dataclasses.dataclass(frozen=True)
class Job:
    runner: Runner
    catalog: StagedCatalog

    def credited_events(
        self, paths: Sequence[str], sources: Mapping[str, beam.PTransform], reader: LogReader
    ) -> Log:
        """Reads and attributes the logs, and does so again if UBI's hit lists prove useless."""
        files = [file for file in map(Piece, paths) if not is_empty(file)]
        log = self._read({file: reader.split(file, PIECE_BYTES) for file in files}, sources, reader)
        log = self._attribute(log, [file.path for file in files], reader.data, bool(sources))
        if reader.data.ubi_hits is None and log_audit.has_document_numbers(log.audit):
            hits, data = log.audit.tally["hits"], dataclasses.replace(reader.data, ubi_hits=False)
            log = self.credited_events(paths, sources, dataclasses.replace(reader, data=data))
            log.audit.drop(log_audit.DOCUMENT_NUMBERS, hits)
            log.audit.rows += hits
        return log._replace(schemas={name: log.schemas.get(name) for name in (*paths, *sources)})

    def _read(
        self,
        pieces: dict[Piece, list[Piece]],
        sources: Mapping[str, beam.PTransform],
        reader: LogReader,
    ) -> Log:
        # The pieces of a file must agree. A file in one piece is left to its worker.
        cut = [file for file, own in pieces.items() if len(own) > 1]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            agreed = dict(zip(cut, pool.map(reader.schema, cut), strict=True))
        tasks = [(piece, agreed.get(file)) for file, own in pieces.items() for piece in own]
        if not tasks and not sources:
            return Log(Survey.merged([]), Audit(), {})

        def build(pipeline: beam.Pipeline) -> dict[str, beam.PCollection]:
            results, scratch = {}, self.runner.scratch
            if tasks:
                events, reports = pipeline | ReadLogs(tasks, self.catalog, reader)
                results["survey"] = events | SaveEvents(scratch)
                results["reports"] = (
                    reports | beam.CombineGlobally(ToListCombineFn()).without_defaults()
                )
            for number, (name, source) in enumerate(sources.items(), len(tasks)):
                clean = CleanEvents(self.catalog, reader, name)
                events, reports = pipeline | name >> source | f"Clean {name}" >> clean
                results[f"survey {name}"] = events | f"Save {name}" >> SaveEvents(scratch, number)
                results[f"report {name}"] = reports | f"Report {name}" >> merge_all(Report.merged)
            return results

        results = self.runner.run("Reading the log", build)
        in_order = iter(sorted(results.get("reports", []), key=lambda report: report.piece))
        reports = {file: list(itertools.islice(in_order, len(own))) for file, own in pieces.items()}
        # A cut may fall within a quoted cell, and only a whole file can give an error its row.
        if failed := [file for file in agreed if any(report.error for report in reports[file])]:
            return self._read(pieces | {file: [file] for file in failed}, sources, reader)
        by_name = {file.path: own for file, own in reports.items()}
        by_name |= {n: [results[f"report {n}"]] for n in sources if f"report {n}" in results}
        return _joined([v for v in results.values() if isinstance(v, Survey)], by_name)

    def _attribute(
        self, log: Log, paths: Sequence[str], data: DataSettings, has_sources: bool
    ) -> Log:
        """Replaces the files that need attribution. No visitor id is in the new ones."""
        if not (waiting := [file for file in log.survey.files if file.needs_attribution]):
            return log
        size, scratch = attribution.EVENTS_PER_PARTITION, self.runner.scratch
        partitions = math.ceil(sum(file.size for file in waiting) / size)

        def locate(row: int) -> tuple[str, int, str]:
            return paths[row >> _ROW_BITS], row % (1 << _ROW_BITS), ""

        def build(pipeline: beam.Pipeline) -> dict[str, beam.PCollection]:
            attribute = attribution.AttributeEvents(
                partitions,
                data,
                self.runner.group,
                None if has_sources else locate,  # A source's rows have no numbers.
                checks_hits=log_audit.has_numeric_hits(log.audit),
            )
            events, audits = pipeline | LoadEvents(scratch, waiting, size) | attribute
            return {
                "survey": events | SaveEvents(scratch, piece=-1),
                "audit": audits | merge_all(Audit.merged),
            }

        with ThreadPoolExecutor() as pool:
            # The next pipeline needs it, and importing it alone would leave all other cores idle.
            pool.submit(importlib.import_module, "tensorflow")
            results = self.runner.run("Crediting events to their searches", build)
        finished = [file for file in log.survey.files if not file.needs_attribution]
        surveys = [dataclasses.replace(log.survey, files=finished)]
        survey = Survey.merged(surveys + ([results["survey"]] if "survey" in results else []))
        return Log(survey, Audit.merged([log.audit, results["audit"]]), log.schemas)

    def count(
        self,
        survey: Survey,
        split: Split,
        data: DataSettings,
        tokens: TokenSettings,
        seed: int,
        positive: Event | None = None,
    ) -> Counted:
        """Writes the training pairs to the scratch folder, and picks the vocabulary."""
        # These bring TensorFlow, which a message about a bad file should not have to wait for.
        from amzn_match.beam.pairs import CountEvents, WritePairs
        from amzn_match.beam.tokens import CountTokens
        from amzn_match.preprocessing.token_counts import make_vocabulary

        is_automatic = data.positive_event == "auto"
        # An impression is never a positive, even in a log that has nothing else.
        positive = positive or max([Event.CLICK, *survey.kinds])
        positive = positive if is_automatic else Event[data.positive_event.upper()]
        partitions = data.partitions or _partitions(survey, positive, data)
        scratch, group, catalog = self.runner.scratch, self.runner.group, self.catalog

        def build(pipeline: beam.Pipeline) -> dict[str, beam.PCollection]:
            events = pipeline | LoadEvents(scratch, survey.files, _EVENTS_PER_COUNT)
            counts, outliers = events | CountEvents(partitions, split, group)
            write = WritePairs(scratch.folder, catalog, partitions, positive, data, seed)
            queries, summary = counts | write
            frequent, lengths = queries | CountTokens(catalog, partitions, tokens, group)
            audit = outliers | "MergeAudits" >> merge_all(Audit.merged)
            return {"summary": summary, "audit": audit, "tokens": frequent, "lengths": lengths}

        results = self.runner.run("Counting pairs and tokens", build)
        summary = results.get("summary")
        if is_automatic and summary and (trained := max(summary.strongest, Event.CLICK)) < positive:
            # All of the strongest events turned out to be held out.
            return self.count(survey, split, data, tokens, seed, trained)
        vocabulary = make_vocabulary(results.get("tokens"), results["lengths"], tokens)
        return Counted(positive, summary, results.get("audit", Audit()), vocabulary)


def _joined(surveys: Sequence[Survey], reports: Mapping[str, Sequence[Report]]) -> Log:
    """Numbers the rows of each log on from one piece to the next."""
    audits, first_rows = [], []
    for number, own in enumerate(reports.values()):
        rows_before = 0
        for report in own:
            if report.error:
                raise UserError(report.error)
            audits.append(report.audit.after(rows_before))
            first_rows.append((number << _ROW_BITS) + rows_before)
            rows_before += report.rows
    survey, starts = Survey.merged(surveys), dict(enumerate(first_rows))
    files = [file._replace(first_row=starts.get(file.piece, 0)) for file in survey.files]
    schemas = {name: own[0].schema for name, own in reports.items()}
    return Log(dataclasses.replace(survey, files=files), Audit.merged(audits), schemas)


def _partitions(survey: Survey, positive: Event, data: DataSettings) -> int:
    """Enough that each fits in memory, even if every event is a pair of its own."""
    positives = sum(rows for kind, rows in survey.kinds.items() if kind >= positive)
    rows = survey.kinds.total() + data.random_ratio * positives
    return max(math.ceil(rows / _ROWS_PER_PARTITION), _MIN_PARTITIONS)
