"""An index and judged queries to metrics.json and report.html."""

import logging
from pathlib import Path
from typing import Any

from amzn_match import artifacts
from amzn_match.artifacts.index_versions import live_version
from amzn_match.artifacts.manifest import parse_manifest
from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.evaluation.comparison import compare
from amzn_match.evaluation.report import format_table, render_page
from amzn_match.readers.judgments.graded import read_judged
from amzn_match.readers.judgments.trec import read_run
from amzn_match.retrieval.build.catalog import parents_of_variants, read_products
from amzn_match.retrieval.index import Index
from amzn_match.schema import QRELS_FILE, QUERIES_FILE

REPORT_FILE, METRICS_FILE = "report.html", "metrics.json"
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
    report, metrics = Path(output_dir) / REPORT_FILE, Path(output_dir) / METRICS_FILE
    for path in (report, metrics):
        if path.exists() and not _is_ours(path):
            raise UserError(
                f"{path} would be overwritten. Move it, or choose another --output_dir."
            )
    queries, qrels = read_judged(str(qrels_file), str(queries_file or ""), inputs)
    queries_file = queries_file or qrels_file
    if not queries:
        raise UserError(f"{qrels_file} judges no query of {queries_file}. Check the query ids.")
    run = read_run(str(live_run), inputs.encoding) if live_run else None
    if run is not None and not run.keys() & queries.keys():
        raise UserError(f"{live_run} has no query of {queries_file}. Check the query ids.")

    version = live_version(index_dir)
    index, facts = Index.load(version), artifacts.read_manifest(version, "index").facts
    index.follow(Path(index_dir))
    if rules:
        index.use_rules(rules)
    if parents := parents_of_variants(read_products(version, ["product_id", "variants"])):
        qrels = {name: _by_parent(grades, parents) for name, grades in qrels.items()}
        if run is not None:
            run = {name: [*dict.fromkeys(map(parents.get, ids, ids))] for name, ids in run.items()}
    comparison = compare(index, queries, qrels, run)
    if not len(comparison.cosines["purchased"]):
        raise UserError(
            f"{qrels_file} grades no product of {index_dir} as 1 or more. Check the product ids."
        )
    is_own = _is_own_holdout(Path(qrels_file), facts["data_fingerprint"])
    trained = 0 if is_own else comparison.trained_queries
    summary = {"generator": _GENERATOR, "trained_queries": trained, **comparison.summary()}
    has_log = facts["pairs"]["purchased"]
    page = render_page(
        comparison,
        summary,
        generator=_GENERATOR,
        source=Path(queries_file).name,
        products=len(index.products),
        learned_from=f"{facts['positive_event']} events" if has_log else "the catalogue alone",
        teacher=facts.get("teacher", ""),
        language=index.stores.language,
        precision=index.calibration.cutoff.default_precision if precision is None else precision,
        cutoff=index.calibration.cutoff.score_for(precision),
    )
    artifacts.write_json(metrics, summary)
    artifacts.write_text(report, page)

    if rules:
        _log.info("The rules fired on %s of these queries.", f"{comparison.ruled_queries:,}")
    if left_out := len(qrels) - len(queries):
        _log.info("Left out %d judged queries that have no text.", left_out)
    if comparison.unknown_products:
        _log.info("%d relevant products are not in the index.", comparison.unknown_products)
    if trained:
        _log.warning(
            "The index was trained on %s of these %s queries. Unless the judgments are later than "
            "its log, all scores but BM25's are too high.",
            *(f"{trained:,}", f"{len(queries):,}"),
        )
    _log.info("%s\n\nReport: %s", format_table(summary), report)
    return summary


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
    for path in (output_dir / REPORT_FILE, output_dir / METRICS_FILE):
        if path.exists() and _is_ours(path):
            path.unlink()


def _is_ours(path: Path) -> bool:
    with open(path, "rb") as file:
        return _GENERATOR.encode() in file.read(1000)
