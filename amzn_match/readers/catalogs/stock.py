"""The words with which shops say whether a product is in stock."""

import re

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


_PATTERNS = {
    state: re.compile(words.replace("\n    ", "").strip())
    for state, words in ((IN_STOCK, _IN_STOCK), (OUT_OF_STOCK, _OUT_OF_STOCK))
}


def stock_state(text: str) -> int:
    """IN_STOCK, OUT_OF_STOCK or UNKNOWN. The text may be schema.org's address."""
    words = re.sub(r"^https?://schema\.org/", "", text.strip().lower())
    words = re.sub(r"(?<=[^\W\d_])[-_\s]+", " ", words)
    return next(
        (state for state, pattern in _PATTERNS.items() if pattern.fullmatch(words)), UNKNOWN
    )
