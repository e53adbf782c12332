"""The text of descriptions that are written in HTML."""

import pyarrow as pa
import pyarrow.compute as pc
from lxml import etree

# These may lie within a word. Any other tag ends one.
_INLINE = ("a", "b", "em", "font", "i", "small", "span", "strong", "sub", "sup", "u")


def strip_html(cells: pa.Array) -> pa.Array:
    has_markup = pc.match_substring_regex(cells, r"<[a-zA-Z/!]|&#?\w+;")
    parser = etree.HTMLParser(remove_comments=True, remove_pis=True, encoding="utf-8")
    texts = [_text(html, parser) for html in cells.filter(has_markup).to_pylist()]
    return pc.replace_with_mask(cells, has_markup, pa.array(texts, cells.type))


def _text(html: str, parser: etree.HTMLParser) -> str:
    root = etree.fromstring(f"<div>{html}".encode(), parser)
    etree.strip_elements(root, "script", "style", with_tail=False)
    etree.strip_tags(root, *_INLINE)
    return " ".join(root.itertext())
