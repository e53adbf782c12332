"""An export and a catalogue to an index folder, and changes to an index's products."""

import dataclasses
import logging
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from amzn_match import artifacts, storage
from amzn_match.config import DataSettings, InputSettings, as_dict
from amzn_match.errors import UserError
from amzn_match.readers.audit import summarize
from amzn_match.readers.catalog import read_catalog, read_ids
from amzn_match.retrieval.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.building import Earlier, assemble, encode_catalog, encode_changes
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.changes import apply_changes
from amzn_match.retrieval.encoder import SavedEncoder
from amzn_match.retrieval.index import MODEL_FOLDER, Index
from amzn_match.retrieval.products import read_products, write_products
from amzn_match.schema import EXTRA_ASSETS_FOLDER

_log = logging.getLogger(__name__)


def build_index(
    export_dir: artifacts.PathLike,
    catalog: artifacts.PathLike,
    index_dir: artifacts.PathLike,
    inputs: InputSettings = InputSettings(),
) -> None:
    """Indexes a catalogue with the latest export, or with the version that `export_dir` names."""
    version, index_dir = artifacts.latest_export(export_dir), Path(index_dir)
    manifest, files = artifacts.read_manifest(version, "export"), storage.expand([catalog])
    fingerprint = artifacts.fingerprint(
        manifest.fingerprint, storage.digests(files), as_dict(inputs)
    )
    if artifacts.is_current(index_dir, "index", fingerprint):
        _log.info("%s is up to date.", index_dir)
        return
    with artifacts.replacing(index_dir, "index") as folder:
        with ThreadPoolExecutor(1) as beside:
            copied = beside.submit(_copy_model, version, folder)
            products = _read(files, inputs, manifest)
            copied.result()
        try:
            earlier = _earlier(index_dir, manifest.fingerprint)
        except UserError:
            earlier = None
        result = manifest.derive("index", fingerprint, model_fingerprint=manifest.fingerprint)
        _write(folder, products, result, earlier)
    _log.info("Indexed in %s.", index_dir)


def update_index(
    index_dir: artifacts.PathLike,
    changes: artifacts.PathLike | None = None,
    deletions: artifacts.PathLike | None = None,
    inputs: InputSettings = InputSettings(),
) -> None:
    """Each product in `changes` is added, or replaces the one with its id."""
    index_dir = Path(index_dir)
    changed, deleted = (storage.expand([path] if path else []) for path in (changes, deletions))
    with artifacts.replacing(index_dir, "index") as folder:
        manifest = artifacts.read_manifest(index_dir, "index")
        earlier = _earlier(index_dir, manifest.facts["model_fingerprint"])
        products = earlier.catalog.drop_columns("words")
        products = apply_changes(
            products,
            _read(changed, inputs, manifest) if changed else products[:0],
            read_ids(deleted, inputs),
        )
        shutil.copytree(index_dir / MODEL_FOLDER, folder / MODEL_FOLDER, copy_function=_link)
        digests = [storage.digests(files) for files in (changed, deleted)]
        fingerprint = artifacts.fingerprint(manifest.fingerprint, digests, as_dict(inputs))
        _write(folder, products, manifest.derive("index", fingerprint), earlier)
    _log.info("Updated %s.", index_dir)


def _copy_model(version: Path, folder: Path) -> None:
    artifacts.read_manifest(version, "export", verify=True)
    left_out = shutil.ignore_patterns(artifacts.MANIFEST_FILE)
    shutil.copytree(version, folder / MODEL_FOLDER, ignore=left_out)


def _read(files: list[str], inputs: InputSettings, manifest: artifacts.Manifest) -> pa.Table:
    data = DataSettings.pick(manifest.settings)
    products, audit = read_catalog(files, inputs, data.text_columns, data.catalog_columns)
    _log.info("%s", summarize("Catalogue", audit.as_json()))
    return products


def _earlier(index_dir: Path, model_fingerprint: str) -> Earlier:
    """Another model's vectors are never reused."""
    manifest = artifacts.read_manifest(index_dir, "index")
    if manifest.facts["model_fingerprint"] != model_fingerprint or manifest.format_version < 2:
        raise UserError(
            f"{index_dir} does not hold its products' texts. Delete it, and run "
            "`amzn-match index` once with the whole catalogue."
        )
    return Earlier(Index.load(index_dir, mapped=True), read_products(index_dir, whole=True))


def _write(
    folder: Path, products: pa.Table, manifest: artifacts.Manifest, earlier: Earlier | None
) -> None:
    """Completes a folder that already has its model."""
    extras = folder / MODEL_FOLDER / EXTRA_ASSETS_FOLDER
    if earlier:
        encoder, (encoded, count) = (
            earlier.loaded.encoder,
            encode_changes(products, earlier, folder),
        )
    else:
        encoder, count = SavedEncoder(folder / MODEL_FOLDER), len(products)
        encoded = encode_catalog(products, encoder, manifest.settings["language"], folder)
    history = pq.ParquetFile(extras / BEHAVIOR_FILE).read()
    index = assemble(products, encoded, encoder, history, Calibration.load(extras))
    with ThreadPoolExecutor(1) as beside:
        saved = beside.submit(index.save, folder)
        write_products(products.append_column("words", encoded.words), folder)
        saved.result()
    facts = manifest.facts | {"products": len(products), "recall": index.vectors.recall}
    dataclasses.replace(manifest, facts=facts).write(folder, folder.rglob("*"))
    _log.info(
        "Encoded %s of %s products. %s",
        f"{count:,}",
        f"{len(products):,}",
        index.vectors.describe(),
    )


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # Not every disk has hard links.
        shutil.copyfile(source, target)
