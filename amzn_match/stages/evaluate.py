"""An index and judged queries to a report, its metrics, and each query's figures."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from amzn_match import artifacts
from amzn_match.artifacts.index_versions import live_version
from amzn_match.artifacts.manifest import parse_manifest
from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.evaluation import provenance
from amzn_match.evaluation.comparison import Comparison, compare
from amzn_match.evaluation.live_run import LiveRun, check_live_run
from amzn_match.evaluation.per_query import CSV_START, PerQuery
from amzn_match.evaluation.report import format_table, render_page
from amzn_match.evaluation.systems import LIVE
from amzn_match.evaluation.verdict import judge
from amzn_match.readers.judgments.graded import read_judged
from amzn_match.readers.judgments.trec import read_run
from amzn_match.retrieval.build.catalog import parents_of_variants, read_products
from amzn_match.retrieval.index import Index
from amzn_match.schema import QRELS_FILE, QUERIES_FILE, trec_id

_FILES = ("report.html", "metrics.json", "report_queries.csv")
_GENERATOR = "amzn_match evaluate"
_log = logging.getLogger(__name__)


def held_out_files(data_dir: artifacts.PathLike) -> tuple[Path, Path]:
    if not artifacts.read_manifest(data_dir, "data").facts["held_out_queries"]:
        raise UserError(
            f"{data_dir} has no held-out queries. Preprocess with a larger --holdout, "
            "or give --queries and --qrels."
        )
    return Path(data_dir) / QUERIES_FILE, Path(data_dir) / QRELS_FILE


def evaluate(
    index_dir: artifacts.PathLike,
    queries_file: artifacts.PathLike | None,
    qrels_file: artifacts.PathLike,
    output_dir: artifacts.PathLike,
    live_run: artifacts.PathLike | None = None,
    precision: float | None = None,
    inputs: InputSettings = InputSettings(),
    rules: artifacts.PathLike | None = None,
) -> dict[str, Any]:
    """Scores the queries that have judgments. Returns what metrics.json holds."""
    report, metrics, table = (Path(output_dir) / name for name in _FILES)
    for path in (report, metrics, table):
        if path.exists() and not _is_ours(path):
            raise UserError(
                f"{path} would be overwritten. Move it, or choose another --output_dir."
            )
    queries, qrels = read_judged(str(qrels_file), str(queries_file or ""), inputs)
    queries_file = queries_file or qrels_file
    if not queries:
        raise UserError(f"{qrels_file} judges no query of {queries_file}. Check the query ids.")

    version = live_version(index_dir)
    index, manifest = Index.load(version), artifacts.read_manifest(version, "index")
    index.follow(Path(index_dir))
    if rules:
        index.use_rules(rules)
    parents = parents_of_variants(read_products(version, ["product_id", "variants"]))
    qrels = {name: _by_parent(grades, parents) for name, grades in qrels.items()}
    run = _read_live_run(str(live_run), inputs, queries, index, parents) if live_run else None
    comparison = compare(index, queries, qrels, run)
    if not len(comparison.cosines["purchased"]):
        raise UserError(
            f"{qrels_file} grades no product of {index_dir} as 1 or more. Check the product ids."
        )

    is_own = _is_own_holdout(Path(qrels_file), manifest.facts["data_fingerprint"])
    trained = 0 if is_own else comparison.trained_queries
    summary = {"generator": _GENERATOR, "trained_queries": trained, **comparison.summary()}
    verdict, source = judge(summary), Path(queries_file).name
    warnings = [*_warnings(comparison, trained, len(qrels)), *(run.notes if run else ())]
    if provenance.is_generated(manifest, source):
        warnings.insert(0, "This data is generated. Its scores say nothing about a real shop.")
    summary |= {"verdict": verdict._asdict(), "warnings": warnings}
    per_query = PerQuery(comparison, verdict.rival, verdict.metric)
    page = render_page(
        *(comparison, summary, verdict, per_query, index.calibration.cutoff, precision),
        generator=_GENERATOR,
        warnings=warnings,
        sources=provenance.describe_sources(manifest, source, is_own),
        chosen=provenance.chosen_word(manifest, is_own),
        language=index.stores.language,
    )
    artifacts.write_json(metrics, summary)
    artifacts.write_text(table, per_query.as_csv())
    artifacts.write_text(report, page)

    for warning in warnings:
        _log.warning("%s", warning)
    if rules:
        _log.info("The rules fired on %s of these queries.", f"{comparison.ruled_queries:,}")
    _log.info(
        "%s\n\n%s %s\nReport: %s", format_table(summary), verdict.headline, verdict.detail, report
    )
    return summary


def _read_live_run(
    path: str, inputs: InputSettings, queries: dict[str, str], index: Index, parents: dict[str, str]
) -> LiveRun:
    run, notes = read_run(path, inputs.encoding)
    run = {
        name: [*dict.fromkeys(map(parents.get, ids, ids, strict=True))] for name, ids in run.items()
    }
    products = set(map(trec_id, index.products.ids.to_list()))
    return check_live_run(path, run, queries.keys(), products, notes)


def _warnings(comparison: Comparison, trained: int, judged: int) -> Iterator[str]:
    lines = len(comparison.groups)
    if trained:
        yield (
            f"The index was trained on {trained:,} of these {lines:,} queries. Unless the "
            "judgments are later than its log, our scores are too high."
        )
    if judged > lines:
        yield f"Left out {judged - lines:,} judged queries that have no text."
    if comparison.unknown_products:
        yield f"{comparison.unknown_products:,} relevant products are not in the index."
    if LIVE in comparison.matching and (
        missing := np.isnan(comparison.matching[LIVE]).all(1).sum()
    ):
        yield (
            f"The live run lacks {missing:,} of the {lines:,} queries, which its scores and the "
            "differences from it leave out. If it found nothing for them, it is worse than shown."
        )


def _is_own_holdout(qrels_file: Path, data_fingerprint: str) -> bool:
    """Such a query may well be known from earlier events, as it would be in the shop."""
    manifest = parse_manifest(qrels_file.parent)
    is_own_folder = manifest is not None and manifest.fingerprint == data_fingerprint
    return is_own_folder and qrels_file.name == QRELS_FILE


def _by_parent(grades: dict[str, float], parents: dict[str, str]) -> dict[str, float]:
    """A product gets its best variant's grade."""
    ascending = sorted(grades, key=grades.__getitem__)
    return {parents.get(product, product): grades[product] for product in ascending}


def remove_report(output_dir: Path) -> None:
    """An earlier model's report must not pass for this one's."""
    for path in (output_dir / name for name in _FILES):
        if path.exists() and _is_ours(path):
            path.unlink()


def _is_ours(path: Path) -> bool:
    with open(path, "rb") as file:
        start = file.read(1000)
    return _GENERATOR.encode() in start or start.startswith(CSV_START.encode())
