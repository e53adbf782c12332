"""The first pipeline: reads and checks the logs, piece by piece, and writes their events."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from amzn_match.beam.runner import Runner
from amzn_match.beam.scratch import Scratch
from amzn_match.beam.survey import Survey
from amzn_match.errors import UserError
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import is_empty
from amzn_match.readers.logs.events import ProductIds, clean_events
from amzn_match.readers.logs.reader import LogReader
from amzn_match.readers.logs.schema import LogSchema

PIECE_BYTES = 63 << 20
_SURVEYS_HELD = 16
_PRODUCT_IDS = "product_ids"


class _Result(NamedTuple):
    survey: Survey
    rows: int
    schema: LogSchema | None
    error: str | None
    """Sent as data, since a runner would bury a raised message in its own traceback."""


def read_logs(
    runner: Runner, paths: Sequence[str], reader: LogReader, products: ProductIds
) -> tuple[Survey, dict[str, LogSchema | None]]:
    """The logs' events, and how each file was read. An empty file has no schema."""
    files = [file for file in map(Piece, paths) if not is_empty(file)]
    pieces = {file: reader.split(file, PIECE_BYTES) for file in files}
    # The pieces of a file must agree. A file in one piece is left to its worker.
    schemas = {file: reader.schema(file) for file in files if len(pieces[file]) > 1}
    runner.scratch.save(_PRODUCT_IDS, products)

    def read(name: str, wanted: list[Piece]) -> dict[Piece, _Result]:
        tasks = [(piece, schemas.get(piece.whole())) for piece in wanted]
        results = runner.run(name, tasks, _Reading(runner.scratch, name, reader).read_piece)
        return dict(zip(wanted, results, strict=True))

    results = read("read", list(itertools.chain(*pieces.values())))
    # A cut may fall within a quoted cell, and only a whole file can give an error its row.
    failed = [
        file for file, own in pieces.items() if len(own) > 1 and any(results[p].error for p in own)
    ]
    results |= read("reread", failed)
    pieces |= {file: [file] for file in failed}

    surveys = []
    for own in pieces.values():
        rows_before = 0
        for survey, rows, _, error in map(results.__getitem__, own):
            if error:
                raise UserError(error)
            surveys.append(survey.after(rows_before))
            rows_before += rows
    read_as = {file.path: results[own[0]].schema for file, own in pieces.items()}
    return Survey.merged(surveys), {path: read_as.get(path) for path in paths}


@dataclasses.dataclass(frozen=True)
class _Reading:
    scratch: Scratch
    name: str
    reader: LogReader

    def read_piece(
        self, number: int, task: tuple[Piece, LogSchema | None]
    ) -> Iterator[tuple[int, _Result]]:
        (piece, schema), products = task, self.scratch.load(_PRODUCT_IDS)
        surveys, rows, failure = [], 0, None
        try:
            schema = schema or self.reader.schema(piece)
            actions = self.reader.actions(schema.layout)
            for part, batch in enumerate(self.reader.read(piece, schema)):
                events, audit = clean_events(batch, products, actions, schema)
                name = f"{self.name}-{number:06}-{part:06}"
                surveys.append(Survey.write(self.scratch, name, events, audit, piece.path))
                rows = max(rows, batch.last_row)
                if len(surveys) == _SURVEYS_HELD:
                    surveys = [Survey.merged(surveys)]
        except UserError as error:
            failure = str(error)
        yield number, _Result(Survey.merged(surveys), rows, schema, failure)
