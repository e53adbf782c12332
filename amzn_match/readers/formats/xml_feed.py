"""RSS and Atom product feeds, as Google Merchant Center takes them: an item is a row."""

import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from lxml import etree

from amzn_match.config import InputSettings
from amzn_match.errors import UserError
from amzn_match.readers.batches import Batch, Columns
from amzn_match.readers.cells import VALUE_SEPARATOR
from amzn_match.readers.formats.files import Piece, open_bytes

_GOOGLE = "base.google.com"
_BATCH_ITEMS = 1 << 14
_ATOM_NAMES = {"summary": "description"}
_SINGLE = ("id", "title", "item_group_id")
_MAY_HOLD_MARKUP = ("title", "description", "content")


def headers(file: Piece, settings: InputSettings) -> list[list[str]]:
    items = itertools.islice(_items(file), 100)
    return [list(dict.fromkeys(name for _, item in items for name in item))]


def split(file: Piece, encoding: str, piece_bytes: int) -> list[Piece]:
    return [file]


def read(piece: Piece, columns: Columns, settings: InputSettings) -> Iterator[Batch]:
    """XML declares its own encoding. A row's number is the line on which its item starts."""
    (names,), items = headers(piece, settings), _items(piece)
    columns.check(piece.path, names)
    while chunk := list(itertools.islice(items, _BATCH_ITEMS)):
        lines, records = zip(*chunk, strict=True)
        names = list(dict.fromkeys(itertools.chain(names, *records)))
        cells = {
            name: pa.array([record.get(key) for record in records], pa.string())
            for key, name in columns.select(names).items()
        }
        yield Batch(piece.path, pa.table(cells), np.array(lines))


def _items(file: Piece) -> Iterator[tuple[int, dict[str, str]]]:
    with open_bytes(file) as stream:
        parser = etree.iterparse(stream, tag=["{*}item", "{*}entry"], resolve_entities=False)
        try:
            for number, (_, item) in enumerate(parser):
                if not number:
                    _refuse_entities(file.path, item.getroottree().docinfo.internalDTD)
                yield item.sourceline, _fields(item)
                item.clear()
                del item.getparent()[: item.getparent().index(item)]
        except etree.XMLSyntaxError as error:
            raise UserError(
                f"{file.path} is not well-formed XML: {error.msg}. Export the feed again."
            ) from None


def _refuse_entities(path: str, definition: etree.DTD | None) -> None:
    if definition is not None and definition.entities():
        raise UserError(f"{path} declares XML entities. Remove its DOCTYPE, and write them out.")


def _fields(item: etree._Element) -> dict[str, str]:
    """A repeated tag gives several values. Google's own tag hides another: Atom has an `id` too."""
    ours: dict[str, list[str]] = {}
    others: dict[str, list[str]] = {}
    for child in item.iterchildren("*"):
        name = child.tag.rpartition("}")[2]
        for path, text in _texts(_ATOM_NAMES.get(name, name), child):
            (ours if _GOOGLE in child.tag else others).setdefault(path, []).append(text)
    return {
        name: texts[0] if name in _SINGLE else VALUE_SEPARATOR.join(texts)
        for name, texts in (others | ours).items()
    }


def _texts(path: str, element: etree._Element) -> Iterator[tuple[str, str]]:
    """Nested tags give fields such as `shipping.price`, except for the markup within a text."""
    if len(element) and path not in _MAY_HOLD_MARKUP:
        for child in element.iterchildren("*"):
            yield from _texts(f"{path}.{child.tag.rpartition('}')[2]}", child)
    else:
        yield path, " ".join(element.itertext()) if len(element) else element.text or ""
