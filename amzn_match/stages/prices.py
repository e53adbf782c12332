"""A list of prices and stock to the changes that every version of an index is read with."""

import logging
from pathlib import Path

from amzn_match.errors import UserError
from amzn_match.readers.catalogs.price_list import PriceList
from amzn_match.retrieval.lookup import Lookup
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.offers.patches import write_patches

_log = logging.getLogger(__name__)


def change_prices(index_dir: Path, price_list: PriceList, path: str) -> None:
    changes = price_list.changes
    with in_current_format(index_dir) as version:
        _, found = Lookup.load(version / "offers.by_id").find_all(name for name, _, _ in changes)
    known = {changes[place][0] for place in found.tolist()}
    unknown = list(dict.fromkeys(name for name, _, _ in changes if name not in known))
    if unknown and not known:
        raise UserError(f"{index_dir} has none of the ids in {path}, such as {unknown[0][:80]!r}.")
    write_patches(index_dir, (change for change in changes if change[0] in known))
    _log.info("%s Changed %s products and variants.", price_list.description, f"{len(known):,}")
    if unknown:
        _log.warning(
            "%s ids are not in the index, such as %r.", f"{len(unknown):,}", unknown[0][:80]
        )
