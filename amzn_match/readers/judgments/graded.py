"""Relevance judgments: TREC qrels, Quepid, Amazon ESCI and Wayfair WANDS."""

import dataclasses
import glob
import logging
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match import storage
from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import distinct, is_blank, matching, single_spaced, trimmed
from amzn_match.readers.formats.files import Piece
from amzn_match.readers.formats.tables import (
    find_layout,
    read_batches,
    read_headers,
    refuse_malformed,
)
from amzn_match.readers.judgments import trec
from amzn_match.readers.judgments.ratings import RatingScale
from amzn_match.readers.logs.events import UNUSED_JUDGMENT
from amzn_match.schema import spelling_key, trec_id

LAYOUTS = {
    "esci": Columns(
        ("query", "product_id", "label"),
        ("query_id", "split", "product_locale"),
        {"label": ["esci_label"]},
    ),
    "wands": Columns(("query_id", "product_id", "label"), ("query",)),
    "quepid": Columns(
        ("query", "product_id", "label"),
        (),
        {
            "query": ["query", "query_text"],
            "product_id": ["docid", "product_id"],
            "label": ["rating"],
        },
    ),
}
# A grade of 1 or more is relevant, and a lower one still earns its gain in nDCG.
_ESCI = {"exact": 1, "substitute": 0.1, "complement": 0.01, "irrelevant": 0}
_GRADES: dict[str, Mapping[str, float]] = {
    "esci": _ESCI | {name[0]: grade for name, grade in _ESCI.items()},
    "wands": {"exact": 1, "partial": 0.5, "irrelevant": 0},
}
_RULES = {
    "esci": "ESCI's judgments, where Exact is relevant",
    "wands": "WANDS's judgments, where Exact is relevant",
    "trec": "TREC qrels, where 1 or more is relevant",
}
_QUEPID_BOOK = Columns(("query", "docid"), spellings={"query": ["query", "query_text"]})
_log = logging.getLogger(__name__)


def find_judgments(file: Piece, headers: Sequence[Sequence[str]]) -> str | None:
    """The layout of a table of judgments, or None if the file is not one."""
    if found := find_layout(headers, LAYOUTS):
        return found[0]
    if (book := find_layout(headers, {"book": _QUEPID_BOOK})) and "event" not in book[1]:
        raise UserError(
            f"{file.path} has no rating column, like Quepid's book export, which has one for each "
            "judge. Export the case's ratings, or add a rating column with the judges' mean. If "
            "it is a log, name its columns with --log_columns=product_id=docid."
        )
    return None


def read_judged(
    path: str, queries_path: str | None, settings: InputSettings
) -> tuple[dict[str, str], dict[str, dict[str, float]]]:
    """For evaluation: each query's text and its grades by product, under TREC ids."""
    file = Piece(path)
    layout = find_judgments(file, read_headers(file, settings)) or "trec"
    batches, rule = read_grades(file, layout, queries_path, settings, is_test=True)
    _log.info("Read %s as %s.", path, rule)
    texts: dict[str, str] = {}
    grades: dict[str, dict[str, float]] = {}
    for batch in batches:
        for name, text, product, grade in zip(*batch.table.to_pydict().values(), strict=True):
            if grade is not None:
                grades.setdefault(trec_id(name), {})[trec_id(product)] = grade
                if text is not None:
                    texts[trec_id(name)] = text
    return texts, grades


def as_log(batch: Batch) -> Batch:
    """For training: a relevant product counts as purchased, and any other as only shown."""
    event = pc.if_else(pc.less(batch.table["grade"], 1), "impression", "purchase")
    table = batch.table.select(["query", "product_id"])
    table = table.append_column("event", event.fill_null(UNUSED_JUDGMENT))
    return dataclasses.replace(batch, table=table)


def read_grades(
    file: Piece, layout: str, queries_path: str | None, settings: InputSettings, is_test: bool
) -> tuple[Iterator[Batch], str]:
    """Batches in which a grade of 1 or more is relevant, and the rule behind that, in words."""
    batches = _read(file, layout, queries_path, settings, is_test)
    if layout != "quepid":
        return batches, _RULES[layout]
    rated = list(batches)
    ratings = [batch.table["grade"].drop_null().to_numpy() for batch in rated]
    scale = RatingScale.infer(np.concatenate([[], *ratings]), settings.relevant_rating)

    def graded(batch: Batch) -> Batch:
        table = batch.table.drop_columns("grade")
        grades = scale.grades(batch.table["grade"])
        return dataclasses.replace(batch, table=table.append_column("grade", grades))

    return map(graded, rated), f"Quepid's ratings {scale.describe()}"


def _read(
    file: Piece, layout: str, queries_path: str | None, settings: InputSettings, is_test: bool
) -> Iterator[Batch]:
    """query_id, query, product_id and grade, which is null for a row that is not to be used."""
    if layout == "trec":
        batches = iter([trec.read_qrels_batch(file, settings.encoding)])
    else:
        batches = read_batches(file, LAYOUTS[layout], settings)
    texts: dict[str, str] = {}
    for batch in map(refuse_malformed, batches):
        cells = {name: trimmed(batch.table[name]) for name in batch.table.column_names}
        if "query" not in cells:
            texts = texts or _query_texts(file, queries_path, settings)
            names, name_of_row = distinct(cells["query_id"])
            found = [texts.get(trec_id(name)) for name in names.to_pylist()]
            cells["query"] = pa.array(found, pa.string()).take(name_of_row)
        unused = is_blank(cells["label"]) | is_blank(cells["product_id"])
        unused |= is_blank(cells["query"].fill_null("unknown"))
        if "split" in cells:
            unused |= matching(cells["split"], "(?i)test") != is_test
        if settings.locale and "product_locale" in cells:
            unused |= pc.not_equal(cells["product_locale"], settings.locale).to_numpy(False)
        columns = {
            "query_id": cells.get("query_id") or single_spaced(cells["query"]),
            "query": cells["query"],
            "product_id": cells["product_id"],
            "grade": pa.array(_grades(batch, cells["label"], layout), pa.float64(), unused),
        }
        yield dataclasses.replace(batch, table=pa.table(columns))


def _grades(batch: Batch, labels: pa.Array, layout: str) -> np.ndarray:
    labels, label_of_row = distinct(labels)
    if named := _GRADES.get(layout):
        grades = np.array([named.get(spelling_key(text), np.nan) for text in labels.to_pylist()])
        expected = "one of " + ", ".join(name for name in named if len(name) > 1)
    else:
        numbers = pc.if_else(
            matching(labels, r"[+-]?\d+([.,]\d*)?([eE][+-]?\d\d?)?"), labels, "nan"
        )
        grades = pc.replace_substring(numbers, ",", ".").cast(pa.float64()).to_numpy()
        expected = "a number"
    if (unknown := (np.isnan(grades) & ~is_blank(labels))[label_of_row]).any():
        at = int(np.argmax(unknown))
        label = labels[label_of_row[at]].as_py()[:80]
        raise UserError(f"{batch.path}, row {batch.rows[at]}: {label!r} is not {expected}.")
    return grades[label_of_row]


def queries_beside(path: str) -> str | None:
    """WANDS keeps its queries in a file of their own."""
    sibling = re.sub(r"label\.csv$", "query.csv", path)
    return sibling if sibling != path and storage.match(glob.escape(sibling)) else None


def _query_texts(file: Piece, queries_path: str | None, settings: InputSettings) -> dict[str, str]:
    if not (queries_path := queries_path or queries_beside(file.location)):
        raise UserError(
            f"{file.path} has query ids, but not their text. Give a file of id<TAB>text lines: "
            "as --queries for evaluation, or as --judged_queries for training."
        )
    return trec.read_queries(queries_path, settings.encoding)
