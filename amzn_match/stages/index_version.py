"""Writes a new version of an index, beside the live one."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts
from amzn_match.artifacts import Manifest, index_versions
from amzn_match.artifacts.folders import staging
from amzn_match.config import PublishSettings
from amzn_match.readers.catalogs.products import count_products
from amzn_match.retrieval.build import catalog as stored_catalog
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.build.builder import Reusable, build_stores, copy_ranking_files
from amzn_match.retrieval.build.changes import count_changes, same_text_rows
from amzn_match.retrieval.build.words.importance import IMPORTANCE_FILE
from amzn_match.retrieval.index import MODEL_FOLDER, Index, stored_language
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.schema import COMMON_QUERIES_FILE, EXTRA_ASSETS_FOLDER

_log = logging.getLogger(__name__)


class Earlier(NamedTuple):
    """The index in place, with its whole catalogue."""

    loaded: Index
    catalog: pa.Table

    @classmethod
    def load(cls, index_dir: Path) -> Earlier:
        version = index_versions.live_version(index_dir)
        return cls(Index.load(index_dir), stored_catalog.read_products(version))


@contextlib.contextmanager
def new_version(index_dir: Path, publish: PublishSettings) -> Iterator[Path]:
    """Yields an empty folder, which goes live if the block succeeds and leaves an index in it."""
    with artifacts.locked(index_dir):
        index_versions.refuse_other_content(index_dir)
        with staging(index_dir) as folder:
            yield folder
            if (folder / artifacts.MANIFEST_FILE).exists():
                index_versions.publish(index_dir, folder, publish.keep_versions)


def convert_model(saved_model: Path, manifest: Manifest, folder: Path) -> None:
    # Only here does an index need TensorFlow, which `update` must not import.
    from amzn_match.training.encoders import convert_saved_model

    convert_saved_model(saved_model, manifest, folder / MODEL_FOLDER)
    copy_ranking_files(saved_model / EXTRA_ASSETS_FOLDER, folder / MODEL_FOLDER)


def write_version(
    folder: Path, products: pa.Table, manifest: Manifest, earlier: Earlier | None
) -> tuple[Index, float]:
    """Completes a folder that already has its model. Also returns the share of changed products.

    `earlier` must be of the same model, since its vectors are kept.
    """
    model, language = folder / MODEL_FOLDER, stored_language(manifest)
    changed = count_changes(earlier.catalog, products) if earlier else len(products)
    history = pq.ParquetFile(model / BEHAVIOR_FILE).read()
    counts, queries = (
        pq.ParquetFile(path).read() if path.exists() else None
        for path in (model / IMPORTANCE_FILE, model / COMMON_QUERIES_FILE)
    )
    reusable = None
    if earlier:
        rows = same_text_rows(earlier.catalog, products)
        reusable = Reusable(earlier.loaded.stores.vectors, rows, changed)
    stores = build_stores(
        products, Encoder.load(model), history, counts, language, reusable, queries
    )
    index = Index(stores, Calibration.load(model))
    with ThreadPoolExecutor(1) as executor:
        saved = executor.submit(index.save, folder)
        stored_catalog.write_products(products, folder)
        saved.result()
    facts = manifest.facts | count_products(products) | {"recall": stores.vectors.recall}
    dataclasses.replace(manifest, facts=facts).write(folder, folder.rglob("*"))
    summary = f"{len(products):,} products" + (f", after {changed:,} changes" if earlier else "")
    _log.info("Encoded %s. %s", summary, stores.vectors.describe())
    return index, changed / len(products)
