"""The text of cells that are written in HTML."""

import html
import html.entities
import re

import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

# These may lie within a word. Any other tag ends one.
_INLINE = ("a", "b", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u")
# Feeds often escape twice. Without its semicolon, `R&not` is no entity here.
_ENTITY = r"&(?:amp;)*(#?\w+;)"


def unescape_entities(cells: pa.Array) -> pa.Array:
    """`Salt &amp; pepper` gives `Salt & pepper`. Tags stay, as a title may hold a `<`."""
    has_entity = pc.match_substring_regex(cells, _ENTITY)
    if not has_entity.true_count:
        return cells
    texts = [re.sub(_ENTITY, _character, text) for text in cells.filter(has_entity).to_pylist()]
    return pc.replace_with_mask(cells, has_entity, pa.array(texts, cells.type))


def _character(entity: re.Match[str]) -> str:
    is_known = entity[1].startswith("#") or entity[1] in html.entities.html5
    return html.unescape(f"&{entity[1]}") if is_known else f"&{entity[1]}"


def without_links(cells: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(cells, r"(?:https?://|\bwww\.)[^\s\x1f]+", " ")


def strip_html(cells: pa.Array) -> pa.Array:
    has_markup = pc.match_substring_regex(cells, r"<[a-zA-Z/!]")
    parser = etree.HTMLParser(remove_comments=True, remove_pis=True, encoding="utf-8")
    texts = [_text(markup, parser) for markup in cells.filter(has_markup).to_pylist()]
    return pc.replace_with_mask(cells, has_markup, pa.array(texts, cells.type))


def _text(markup: str, parser: etree.HTMLParser) -> str:
    root = etree.fromstring(f"<div>{markup}".encode(), parser)
    etree.strip_elements(root, "script", "style", with_tail=False)
    etree.strip_tags(root, *_INLINE)
    return " ".join(root.itertext())
