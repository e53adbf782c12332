"""An export and a catalogue to an index folder."""

import logging
import shutil
from pathlib import Path

import pyarrow.parquet as pq

from amzn_match import artifacts, storage
from amzn_match.config import DataSettings, InputSettings, as_dict
from amzn_match.readers.audit import summarize
from amzn_match.readers.catalog import read_catalog
from amzn_match.retrieval.behavior import BEHAVIOR_FILE
from amzn_match.retrieval.calibration import Calibration
from amzn_match.retrieval.encoder import SavedEncoder
from amzn_match.retrieval.index import MODEL_FOLDER, Index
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
    digests = storage.digests(files)
    fingerprint = artifacts.fingerprint(manifest.fingerprint, digests, as_dict(inputs))
    if artifacts.is_current(index_dir, "index", fingerprint):
        _log.info("%s is up to date.", index_dir)
        return
    with artifacts.replacing(index_dir, "index") as folder:
        data = DataSettings.pick(manifest.settings)
        products, audit = read_catalog(files, inputs, data.text_columns, data.catalog_columns)
        with artifacts.reading(version, "export"):
            encoder, extras = SavedEncoder(version), version / EXTRA_ASSETS_FOLDER
            history = pq.ParquetFile(extras / BEHAVIOR_FILE).read()
            calibration = Calibration.load(extras)
        products = products.append_column("words", encoder.normalize(products["text"]))
        language = manifest.settings["language"]
        Index.build(products, encoder, history, calibration, language).save(folder)
        left_out = shutil.ignore_patterns(EXTRA_ASSETS_FOLDER, artifacts.MANIFEST_FILE)
        shutil.copytree(version, folder / MODEL_FOLDER, ignore=left_out)
        facts = {"products": len(products), "model_fingerprint": manifest.fingerprint}
        manifest.derive("index", fingerprint, **facts).write(folder, folder.rglob("*"))
    _log.info("%s", summarize(f"Indexed in {index_dir}", audit.as_json()))
