"""An index to the files that put its vectors into another engine."""

import logging
from pathlib import Path

from amzn_match import artifacts
from amzn_match.config import VectorSettings
from amzn_match.engines import lucene, parquet, pgvector
from amzn_match.engines.product_vectors import ProductVectors
from amzn_match.retrieval.build.catalog import read_products
from amzn_match.retrieval.index import MODEL_FOLDER
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.settings import as_dict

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
    with in_current_format(index_dir) as version, artifacts.reading(version, "index") as manifest:
        source = ProductVectors(
            read_products(version, ["product_id", "title", "text"]),
            Encoder.load(version / MODEL_FOLDER),
            manifest.facts["model_fingerprint"],
            round(Calibration.load(version).cutoff.score_for(precision), 4),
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
