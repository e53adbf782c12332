"""An export and a catalogue to an index, and changes to an index's products.

Both build a new version beside the live one, check it, and only then publish it.
"""

import contextlib
import logging
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow.compute as pc

from amzn_match import artifacts, storage
from amzn_match.artifacts import Manifest, index_versions
from amzn_match.artifacts.exports import latest_export, weights_digest
from amzn_match.artifacts.files import link_or_copy
from amzn_match.config import DataSettings, InputSettings, PublishSettings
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
from amzn_match.retrieval.build import changes as product_changes
from amzn_match.retrieval.build.offers import with_stated_times
from amzn_match.retrieval.index import MODEL_FOLDER
from amzn_match.retrieval.migration import in_current_format
from amzn_match.schema import (
    QRELS_FILE,
    QUERIES_FILE,
    RELEASE,
)
from amzn_match.settings import as_dict
from amzn_match.stages.index_version import Earlier, convert_model, new_version, write_version
from amzn_match.stages.prices import change_prices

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
    saved_at, digests = storage.saved_at(files), storage.digests(files)
    weights = weights_digest(export)
    fingerprint = artifacts.fingerprint(
        RELEASE, export.fingerprint, weights, digests, as_dict(inputs)
    )
    if artifacts.is_current(index_dir, "index", fingerprint) and not _ends_an_update(
        index_dir, saved_at
    ):
        _log.info("%s is up to date.", index_dir)
        return
    with new_version(index_dir, publish) as folder:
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
            earlier = Earlier.load(index_dir) if live else None
        facts = {
            "model_fingerprint": model,
            "weights": weights,
            "catalog_schema": shop.as_json()["schema"],
        }
        manifest = export.derive("index", fingerprint, **facts)
        products = shop.products
        if earlier:
            updated = product_changes.read_updated(index_versions.live_version(index_dir))
            products = product_changes.keep_later_updates(
                products, earlier.catalog, updated, saved_at, files[0]
            )
            product_changes.write_updated(updated.filter(pc.field("time") > saved_at), folder)
        products = with_stated_times(products, earlier and earlier.catalog, saved_at)
        index, changed = write_version(
            folder, products, manifest, earlier if is_same_model else None
        )
        if changed >= _MIN_CHECKED_SHARE:
            held_out = None if is_same_model else _held_out(data_dir, export)
            is_later = gate.is_held_out_later(export.facts, live)
            objections = gate.check_results(
                index, earlier.loaded if earlier else None, held_out, is_later
            )
            gate.enforce(objections, index_dir, publish.force)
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
    with new_version(index_dir, publish) as folder, in_current_format(index_dir) as version:
        live, earlier = artifacts.read_manifest(version, "index"), Earlier.load(version)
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
        updated = product_changes.with_updated(product_changes.read_updated(version), touched)
        product_changes.write_updated(updated, folder)
        digests = [storage.digests(files) for files in (changed_files, deleted_files)]
        fingerprint = artifacts.fingerprint(live.fingerprint, digests, as_dict(inputs))
        products = with_stated_times(products, earlier.catalog, saved_at)
        index, changed = write_version(folder, products, live.derive("index", fingerprint), earlier)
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


def _ends_an_update(index_dir: Path, saved_at: float) -> bool:
    """Whether the catalogue was saved again since an update that the index has kept."""
    updated = product_changes.read_updated(index_versions.live_version(index_dir))
    return len(updated.filter(pc.field("time") <= saved_at)) > 0


def _convert_export(version: Path, folder: Path) -> None:
    convert_model(version, artifacts.read_manifest(version, "export", verify=True), folder)


def _data_settings(manifest: Manifest) -> DataSettings:
    """A model of format 2 read each title once."""
    return DataSettings.pick({"title_weight": 1} | manifest.settings)


def _held_out(data_dir: artifacts.PathLike | None, export: Manifest) -> gate.Judged | None:
    """The queries that this model's own data folder held out, if it is that folder."""
    if not (data_dir and export.facts["held_out_queries"]):
        return None
    if not artifacts.is_current(Path(data_dir), "data", export.facts["data_fingerprint"]):
        return None
    queries = read_queries(str(Path(data_dir) / QUERIES_FILE))
    qrels = read_qrels(str(Path(data_dir) / QRELS_FILE))
    return gate.Judged(list(queries.values()), [qrels[name] for name in queries])
