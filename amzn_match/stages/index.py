"""An export and a catalogue to an index, and changes to an index's products.

Both build a new version beside the live one, check it, and only then publish it.
"""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts, storage
from amzn_match.artifacts import Manifest, index_versions
from amzn_match.artifacts.exports import latest_export, weights_digest
from amzn_match.artifacts.files import link_or_copy
from amzn_match.artifacts.folders import staging
from amzn_match.artifacts.manifest import FORMAT_VERSION
from amzn_match.config import DataSettings, InputSettings, PublishSettings, as_dict
from amzn_match.errors import UserError
from amzn_match.evaluation import gate
from amzn_match.readers.catalogs.price_list import read_price_list
from amzn_match.readers.catalogs.products import count_products
from amzn_match.readers.catalogs.reader import (
    read_catalog,
    read_ids,
    read_products,
    summarize_catalog,
)
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval.build import catalog as stored_catalog
from amzn_match.retrieval.build import changes as product_changes
from amzn_match.retrieval.build.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.build.builder import build_stores, copy_ranking_files
from amzn_match.retrieval.build.offers import with_stated_times
from amzn_match.retrieval.build.words.importance import IMPORTANCE_FILE
from amzn_match.retrieval.index import MODEL_FOLDER, Index, stored_language
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.schema import (
    COMMON_QUERIES_FILE,
    EXTRA_ASSETS_FOLDER,
    QRELS_FILE,
    QUERIES_FILE,
    RELEASE,
)
from amzn_match.stages.prices import change_prices

# Fewer changed products than this cannot make the results clearly worse.
_MIN_CHECKED_SHARE = 0.05
_log = logging.getLogger(__name__)


class _Earlier(NamedTuple):
    """The index in place, with its whole catalogue."""

    loaded: Index
    catalog: pa.Table


def build_index(
    export_dir: artifacts.PathLike,
    catalog: artifacts.PathLike,
    index_dir: artifacts.PathLike,
    inputs: InputSettings = InputSettings(),
    publish: PublishSettings = PublishSettings(),
    data_dir: artifacts.PathLike | None = None,
) -> None:
    """Indexes a catalogue with the latest export, or with the version that `export_dir` names.

    With the model's `data_dir`, the checks also use its held-out queries.
    """
    version, index_dir = latest_export(export_dir), Path(index_dir)
    export, files = artifacts.read_manifest(version, "export"), storage.expand([catalog])
    saved_at, digests = storage.saved_at(files), storage.digests(files)
    weights = weights_digest(export)
    fingerprint = artifacts.fingerprint(
        RELEASE, export.fingerprint, weights, digests, as_dict(inputs)
    )
    if artifacts.is_current(index_dir, "index", fingerprint):
        _log.info("%s is up to date.", index_dir)
        return
    with _new_version(index_dir, publish) as folder:
        with ThreadPoolExecutor(1) as executor:
            copied = executor.submit(_convert_export, version, folder)
            data, schema = _data_settings(export), CatalogSchema.stored_in(export.facts)
            shop = read_catalog(files, inputs, data, schema)
            _log.info("%s", summarize_catalog("Catalogue", shop.as_json()))
            copied.result()
        live = live_facts(index_dir)
        # An export of format 2 goes by the fingerprint of its inputs, so compare the weights too.
        model = export.facts.get("model_fingerprint", export.fingerprint)
        is_same_model = (live.get("model_fingerprint"), live.get("weights")) == (model, weights)
        objections = gate.check_catalog(count_products(shop.products), live)
        objections += [] if is_same_model else gate.check_log(export.facts, live)
        gate.enforce(objections, index_dir, publish.force)

        earlier = None
        with contextlib.suppress(UserError):  # A damaged index is simply replaced.
            earlier = _load(index_dir) if live else None
        facts = {
            "model_fingerprint": model,
            "weights": weights,
            "catalog_schema": shop.as_json()["schema"],
        }
        manifest = export.derive("index", fingerprint, **facts)
        products = with_stated_times(shop.products, earlier and earlier.catalog, saved_at)
        index, changed = _write(folder, products, manifest, earlier if is_same_model else None)
        if changed >= _MIN_CHECKED_SHARE:
            held_out = None if is_same_model else _held_out(data_dir, export)
            is_later = gate.is_held_out_later(export.facts, live)
            objections = gate.check_results(
                index, earlier.loaded if earlier else None, held_out, is_later
            )
            gate.enforce(objections, index_dir, publish.force)
        if earlier:
            updated = product_changes.read_updated(index_versions.live_version(index_dir))
            product_changes.warn_of_undone(updated, earlier.catalog, shop.products, files[0])
    _log.info("Indexed in %s.", index_dir)


def update_index(
    index_dir: artifacts.PathLike,
    changes: artifacts.PathLike | None = None,
    deletions: artifacts.PathLike | None = None,
    inputs: InputSettings = InputSettings(),
    publish: PublishSettings = PublishSettings(),
) -> None:
    """Each product in `changes` is added, or replaces the one with its id.

    A file without titles changes prices and stock, which needs no new version.
    """
    index_dir = Path(index_dir)
    changed_files, deleted_files = (storage.expand([p] if p else []) for p in (changes, deletions))
    data = _data_settings(artifacts.read_manifest(index_dir, "index"))
    if price_list := read_price_list(changed_files, inputs, data):
        change_prices(index_dir, price_list, changed_files[0])
        changed_files = []
    if not (changed_files or deleted_files):
        return
    saved_at = storage.saved_at(changed_files + deleted_files)
    with _new_version(index_dir, publish) as folder, in_current_format(index_dir) as version:
        live, earlier = artifacts.read_manifest(version, "index"), _load(version)
        schema = CatalogSchema.stored_in(live.facts)
        shop = read_products(changed_files, inputs, data, schema)
        if changed_files:
            _log.info("%s", summarize_catalog("Changes", shop.as_json()))
        if shop.has_faults:
            shop.refuse_if_unusable(changed_files[0])
        products, touched = product_changes.apply_changes(
            earlier.catalog,
            shop.products,
            read_ids(deleted_files, inputs, data),
            shop.hidden_ids,
        )
        if not len(touched):
            _log.info("There is nothing to change in %s.", index_dir)
            return
        gate.enforce(
            gate.check_catalog(count_products(products), live.facts), index_dir, publish.force
        )

        shutil.copytree(version / MODEL_FOLDER, folder / MODEL_FOLDER, copy_function=link_or_copy)
        product_changes.write_updated([product_changes.read_updated(version), touched], folder)
        digests = [storage.digests(files) for files in (changed_files, deleted_files)]
        fingerprint = artifacts.fingerprint(live.fingerprint, digests, as_dict(inputs))
        products = with_stated_times(products, earlier.catalog, saved_at)
        index, changed = _write(folder, products, live.derive("index", fingerprint), earlier)
        if changed >= _MIN_CHECKED_SHARE:
            objections = gate.check_results(index, earlier.loaded, None, is_later=False)
            gate.enforce(objections, index_dir, publish.force)
    _log.info("Updated %s.", index_dir)


def migrate_index(
    index_dir: artifacts.PathLike, output_dir: artifacts.PathLike | None = None
) -> None:
    """Publishes an index of format 2 in today's format, in its own folder or in `output_dir`."""
    version = index_versions.live_version(index_dir)
    old = artifacts.read_manifest(version, "index", verify=True)
    if old.format_version == FORMAT_VERSION:
        _log.info("%s is up to date.", index_dir)
        return
    with _new_version(Path(output_dir or index_dir), PublishSettings()) as folder:
        _convert_model(version / MODEL_FOLDER, old, folder)
        manifest = old.derive("index", old.fingerprint, weights=weights_digest(old))
        _write(folder, stored_catalog.read_products(version), manifest, None)
    _log.info("Migrated %s.", index_dir)


def live_facts(index_dir: Path) -> gate.Facts:
    """Of the index in place, if there is a whole one to compare with."""
    try:
        return artifacts.read_manifest(index_dir, "index").facts
    except UserError:
        return {}


@contextlib.contextmanager
def _new_version(index_dir: Path, publish: PublishSettings) -> Iterator[Path]:
    """Yields an empty folder, which goes live if the block succeeds and leaves an index in it."""
    with artifacts.locked(index_dir):
        index_versions.refuse_other_content(index_dir)
        with staging(index_dir) as folder:
            yield folder
            if (folder / artifacts.MANIFEST_FILE).exists():
                index_versions.publish(index_dir, folder, publish.keep_versions)


def _convert_export(version: Path, folder: Path) -> None:
    _convert_model(version, artifacts.read_manifest(version, "export", verify=True), folder)


def _convert_model(saved_model: Path, manifest: Manifest, folder: Path) -> None:
    # Only here does an index need TensorFlow, which `update` must not import.
    from amzn_match.training.encoders import convert_saved_model

    convert_saved_model(saved_model, manifest, folder / MODEL_FOLDER)
    copy_ranking_files(saved_model / EXTRA_ASSETS_FOLDER, folder / MODEL_FOLDER)


def _data_settings(manifest: Manifest) -> DataSettings:
    """A model of format 2 read each title once."""
    return DataSettings.pick({"title_weight": 1} | manifest.settings)


def _load(index_dir: Path) -> _Earlier:
    version = index_versions.live_version(index_dir)
    return _Earlier(Index.load(index_dir), stored_catalog.read_products(version))


def _held_out(data_dir: artifacts.PathLike | None, export: Manifest) -> gate.Judged | None:
    """The queries that this model's own data folder held out, if it is that folder."""
    if not (data_dir and export.facts["held_out_queries"]):
        return None
    if not artifacts.is_current(Path(data_dir), "data", export.facts["data_fingerprint"]):
        return None
    queries = read_queries(str(Path(data_dir) / QUERIES_FILE))
    qrels = read_qrels(str(Path(data_dir) / QRELS_FILE))
    return gate.Judged(list(queries.values()), [qrels[name] for name in queries])


def _write(
    folder: Path, products: pa.Table, manifest: Manifest, earlier: _Earlier | None
) -> tuple[Index, float]:
    """Completes a folder that already has its model. Also returns the share of changed products.

    `earlier` must be of the same model, since the tuning of its vector search may be kept.
    """
    model, language = folder / MODEL_FOLDER, stored_language(manifest)
    changed = product_changes.count_changes(earlier.catalog, products) if earlier else len(products)
    history = pq.ParquetFile(model / BEHAVIOR_FILE).read()
    counts, queries = (
        pq.ParquetFile(path).read() if path.exists() else None
        for path in (model / IMPORTANCE_FILE, model / COMMON_QUERIES_FILE)
    )
    tuned = earlier.loaded.stores.vectors if earlier else None
    stores = build_stores(
        products, Encoder.load(model), history, counts, language, tuned, changed, queries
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
