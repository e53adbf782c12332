"""The words with which shops say whether a product is in stock."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from amzn_match.readers.cells import distinct, matching

IN_STOCK, OUT_OF_STOCK, UNKNOWN = 1, 0, -1

_IN_STOCK = r"""
    true|t|yes|y|0*[1-9][\d.,]*\+?|0[.,]\d*[1-9]\d*|(\d+ ?(left )?)?in ?stock|available( now)?
    |(low|limited) ?(stock|availability)|(only )?(\d+|few) left|online ?only
    |ja|oui|s[ií]|sim|auf lager|lieferbar|verfügbar|en stock|disponible|dispon[ií]vel|em estoque
    |op voorraad|在庫あり
"""
# What must be waited for is not in stock.
_OUT_OF_STOCK = r"""
    false|f|no|n|0+([.,]0+)?|-[\d.,]+|out ?of ?stock|sold ?out|unavailable|not (available|in stock)
    |no stock|discontinued|pre ?(order|sale)|(on ?)?back ?order(ed)?
    |nein|non|n[aã]o|ausverkauft|nicht (lieferbar|verfügbar|auf lager)|épuisé|rupture de stock
    |agotado|esgotado|indispon[ií]vel|uitverkocht|在庫なし
"""


def stock_states(cells: pa.Array) -> np.ndarray:
    """IN_STOCK, OUT_OF_STOCK or UNKNOWN for each cell, which may be schema.org's address."""
    values, value_of_row = distinct(cells)
    values = pc.replace_substring_regex(pc.utf8_lower(values), r"^https?://schema\.org/", "")
    values = pc.replace_substring_regex(values, r"(\pL)[-_ ]+", r"\1 ")
    cases = [
        matching(values, words.replace("\n    ", "").strip())
        for words in (_IN_STOCK, _OUT_OF_STOCK)
    ]
    return np.select(cases, [IN_STOCK, OUT_OF_STOCK], UNKNOWN)[value_of_row]
