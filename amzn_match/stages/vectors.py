"""An index to the files that put its vectors into another engine."""

import logging
from pathlib import Path

from amzn_match import artifacts
from amzn_match.artifacts.index_versions import live_version
from amzn_match.config import VectorSettings, as_dict
from amzn_match.engines import lucene, parquet, pgvector
from amzn_match.engines.product_vectors import ProductVectors
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.products import read_products
from amzn_match.retrieval.vector_index import read_vectors

_WRITERS = {
    "parquet": parquet.write,
    "pgvector": pgvector.write,
    "opensearch": lucene.write_opensearch,
    "elasticsearch": lucene.write_elasticsearch,
}
_log = logging.getLogger(__name__)


def write_vectors(
    index_dir: artifacts.PathLike,
    output_dir: artifacts.PathLike,
    settings: VectorSettings = VectorSettings(),
    precision: float | None = None,
) -> None:
    index_dir = live_version(index_dir)
    with artifacts.reading(index_dir, "index") as manifest:
        source = ProductVectors(
            read_products(index_dir).select(["product_id", "title"]),
            read_vectors(index_dir),
            manifest.facts["model_fingerprint"],
            round(Calibration.load(index_dir).cutoff.score_for(precision), 4),
        )
    fingerprint = artifacts.fingerprint(manifest.fingerprint, as_dict(settings), precision)
    with artifacts.replacing(Path(output_dir), "vectors") as folder:
        _WRITERS[settings.engine](source, settings, folder)
        manifest.derive("vectors", fingerprint, cutoff=source.cutoff).write(
            folder, folder.iterdir()
        )
    _log.info(
        "Wrote the vectors for %s to %s. Encode queries with the model query@%s.",
        *(settings.engine, output_dir, source.model),
    )
