"""Which of a shop's pages and lists show search results, and for what."""

import re
import urllib.parse
from typing import NamedTuple

# The parameters in which GA4's own site-search measurement looks for the term.
_TERM_PARAMETERS = ("q", "s", "search", "query", "keyword")
# PrestaShop puts its facets there, such as `Color-Red/Size-M`, and SAP's shops `:relevance:...`.
_FACET = re.compile(r"[A-ZÀ-Þ][^-/]*-.+|:\w[\w-]*(:.*)?")
_HOME = re.compile(r"/?([a-z]{2}([-_][a-zA-Z]{2})?/?)?(index\.\w+)?")


class Page(NamedTuple):
    is_search: bool
    term: str
    """The query in its address, or '' if there is none, or more than one candidate."""
    facet: str
    """What GA4 would take for a query, but is a filter."""


class SearchPages:
    def __init__(self, search_lists: str) -> None:
        # `Search results` and `search_results`, but not `Research` or `Searchlights`.
        self.name_pattern = rf"(?i)(?:^|[^a-z])(?:{search_lists})(?:_?results?|page|[^a-z]|$)"
        # `/search/`, `/catalogsearch/result` and `/search-results.php`, but not `/search-light`.
        self._path = re.compile(
            rf"(?i)(^|/)((catalog|site|product)[-_]?)?(({search_lists})([-_]?results?)?|find)"
            r"(\.\w+)?(/|$)"
        )

    def read(self, address: str) -> Page:
        path, _, query = re.sub(r"^\w+://[^/?]*|#.*", "", address).partition("?")
        pairs = urllib.parse.parse_qsl(query)
        values = list(dict.fromkeys(value for name, value in pairs if name in _TERM_PARAMETERS))
        path = urllib.parse.unquote(path)
        is_search = bool(self._path.search(path) or (values and _HOME.fullmatch(path)))
        # Alone on a search page, `T-Shirt` is a query.
        may_filter = not is_search or len(values) > 1
        facets = [v for name, v in pairs if name == "q" and may_filter and _FACET.fullmatch(v)]
        terms = [value for value in values if value not in facets]
        return Page(is_search, terms[0] if len(terms) == 1 else "", "".join(facets[:1]))
