"""An index of format 2 to one of today's."""

import logging
from pathlib import Path

from amzn_match import artifacts
from amzn_match.artifacts import index_versions
from amzn_match.artifacts.exports import weights_digest
from amzn_match.artifacts.manifest import FORMAT_VERSION
from amzn_match.config import PublishSettings
from amzn_match.retrieval.build import catalog as stored_catalog
from amzn_match.retrieval.index import MODEL_FOLDER
from amzn_match.stages.index_version import convert_model, new_version, write_version

_log = logging.getLogger(__name__)


def migrate_index(
    index_dir: artifacts.PathLike, output_dir: artifacts.PathLike | None = None
) -> None:
    """Publishes an index of format 2 in today's format, in its own folder or in `output_dir`."""
    version = index_versions.live_version(index_dir)
    old = artifacts.read_manifest(version, "index", verify=True)
    if old.format_version == FORMAT_VERSION:
        _log.info("%s is up to date.", index_dir)
        return
    with new_version(Path(output_dir or index_dir), PublishSettings()) as folder:
        convert_model(version / MODEL_FOLDER, old, folder)
        manifest = old.derive("index", old.fingerprint, weights=weights_digest(old))
        write_version(folder, stored_catalog.read_products(version), manifest, None)
    _log.info("Migrated %s. Run `index` or `fit` to add variants, pictures and links.", index_dir)
