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

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts, storage
from amzn_match.artifacts import Manifest, index_versions
from amzn_match.artifacts.exports import latest_export, weights_digest
from amzn_match.artifacts.files import link_or_copy
from amzn_match.artifacts.folders import staging
from amzn_match.config import DataSettings, InputSettings, PublishSettings, as_dict
from amzn_match.errors import UserError
from amzn_match.evaluation import gate
from amzn_match.readers.catalogs.products import count_products
from amzn_match.readers.catalogs.reader import (
    read_catalog,
    read_ids,
    read_products,
    summarize_catalog,
)
from amzn_match.readers.catalogs.schema import CatalogSchema
from amzn_match.readers.judgments.trec import read_qrels, read_queries
from amzn_match.retrieval import changes as product_changes
from amzn_match.retrieval import products as stored_products
from amzn_match.retrieval.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.building import Earlier, assemble, encode_catalog, encode_changes
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.encoder import SavedEncoder
from amzn_match.retrieval.index import MODEL_FOLDER, Index
from amzn_match.schema import EXTRA_ASSETS_FOLDER, QRELS_FILE, QUERIES_FILE, RELEASE

# Fewer changed products than this cannot make the results clearly worse.
_MIN_CHECKED_SHARE = 0.05
_log = logging.getLogger(__name__)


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
    digests = storage.digests(files)
    fingerprint = artifacts.fingerprint(
        RELEASE, export.fingerprint, weights_digest(export), digests, as_dict(inputs)
    )
    if artifacts.is_current(index_dir, "index", fingerprint):
        _log.info("%s is up to date.", index_dir)
        return
    with _new_version(index_dir, publish) as folder:
        with ThreadPoolExecutor(1) as executor:
            copied = executor.submit(_copy_model, version, folder)
            data, schema = DataSettings.pick(export.settings), CatalogSchema.stored_in(export.facts)
            shop = read_catalog(files, inputs, data, schema)
            _log.info("%s", summarize_catalog("Catalogue", shop.as_json()))
            copied.result()
        live = live_facts(index_dir)
        # An export of format 2 goes by the fingerprint of its inputs, so compare the weights too.
        model = export.facts.get("model_fingerprint", export.fingerprint)
        is_same_model = live.get("model_fingerprint") == model and (
            weights_digest(artifacts.read_manifest(index_dir, "index")) == weights_digest(export)
        )
        objections = gate.check_catalog(count_products(shop.products), live)
        objections += [] if is_same_model else gate.check_log(export.facts, live)
        gate.enforce(objections, index_dir, publish.force)

        earlier = None
        with contextlib.suppress(UserError):  # A damaged index is simply replaced.
            earlier = _load(index_dir) if live else None
        facts = {"model_fingerprint": model, "catalog_schema": shop.as_json()["schema"]}
        manifest = export.derive("index", fingerprint, **facts)
        index, changed = _write(folder, shop.products, manifest, earlier if is_same_model else None)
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
    """Each product in `changes` is added, or replaces the one with its id."""
    index_dir = Path(index_dir)
    changed_files, deleted_files = (storage.expand([p] if p else []) for p in (changes, deletions))
    with _new_version(index_dir, publish) as folder:
        version = index_versions.live_version(index_dir)
        live, earlier = artifacts.read_manifest(version, "index"), _load(index_dir)
        data, schema = DataSettings.pick(live.settings), CatalogSchema.stored_in(live.facts)
        shop = read_products(changed_files, inputs, data, schema)
        if changed_files:
            _log.info("%s", summarize_catalog("Changes", shop.as_json()))
        if shop.has_faults:
            shop.refuse_if_unusable(changed_files[0])
        products, touched = product_changes.apply_changes(
            earlier.catalog.drop_columns("words"),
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
        index, changed = _write(folder, products, live.derive("index", fingerprint), earlier)
        if changed >= _MIN_CHECKED_SHARE:
            objections = gate.check_results(index, earlier.loaded, None, is_later=False)
            gate.enforce(objections, index_dir, publish.force)
    _log.info("Updated %s.", index_dir)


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


def _copy_model(version: Path, folder: Path) -> None:
    artifacts.read_manifest(version, "export", verify=True)
    left_out = shutil.ignore_patterns(artifacts.MANIFEST_FILE)
    shutil.copytree(version, folder / MODEL_FOLDER, ignore=left_out)


def _load(index_dir: Path) -> Earlier:
    index, version = Index.load(index_dir, mapped=True), index_versions.live_version(index_dir)
    return Earlier(index, stored_products.read_products(version, whole=True))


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
    folder: Path, products: pa.Table, manifest: Manifest, earlier: Earlier | None
) -> tuple[Index, float]:
    """Completes a folder that already has its model. Also returns the share of products encoded.

    `earlier` must be of the same model, since its vectors are reused.
    """
    extras = folder / MODEL_FOLDER / EXTRA_ASSETS_FOLDER
    if earlier:
        encoder = earlier.loaded.encoder
        encoded, count = encode_changes(products, earlier, folder)
    else:
        encoder, count = SavedEncoder(folder / MODEL_FOLDER), len(products)
        encoded = encode_catalog(products, encoder, manifest.settings["language"], folder)
    history = pq.ParquetFile(extras / BEHAVIOR_FILE).read()
    index = assemble(products, encoded, encoder, history, Calibration.load(extras))
    with ThreadPoolExecutor(1) as executor:
        saved = executor.submit(index.save, folder)
        stored_products.write_products(products.append_column("words", encoded.words), folder)
        saved.result()
    facts = manifest.facts | count_products(products) | {"recall": index.vectors.recall}
    dataclasses.replace(manifest, facts=facts).write(folder, folder.rglob("*"))
    _log.info(
        "Encoded %s of %s products. %s",
        f"{count:,}",
        f"{len(products):,}",
        index.vectors.describe(),
    )
    return index, count / len(products)
