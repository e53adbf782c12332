"""A searchable catalogue."""

import dataclasses
import itertools
import logging
import math
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from amzn_match.artifacts import Manifest, PathLike, reading
from amzn_match.config import SearchSettings
from amzn_match.errors import UnknownProductError, UserError
from amzn_match.retrieval.migration import in_current_format
from amzn_match.retrieval.offers.patches import Position, read_patches, write_patches
from amzn_match.retrieval.query.lexicon import Lexicon
from amzn_match.retrieval.query.parsing import corrected_text, parse_queries
from amzn_match.retrieval.query.price_limits import split_price_limit
from amzn_match.retrieval.query.thesaurus import Thesaurus
from amzn_match.retrieval.ranking.calibration import Calibration
from amzn_match.retrieval.ranking.match import DEPTHS, Match
from amzn_match.retrieval.results.page import Hit, Page, describe_filters, make_hits, summarize
from amzn_match.retrieval.results.reranking import score_documents
from amzn_match.retrieval.results.result_set import full_matches
from amzn_match.retrieval.results.search import Search
from amzn_match.retrieval.results.suggestions import find_suggestions
from amzn_match.retrieval.results.variant_choice import VariantChooser
from amzn_match.retrieval.rules.rulebook import NO_RULES, Rulebook
from amzn_match.retrieval.rules.syntax import read_rules
from amzn_match.retrieval.stores.contents import ARRAY_STORES, Stores
from amzn_match.retrieval.stores.encoder import Encoder
from amzn_match.retrieval.stores.vector_index import VectorIndex
from amzn_match.schema import IN_STOCK, PRICE, Tower

MODEL_FOLDER = "model"
_QUERIES_AT_ONCE = 1024
_TRIES_PER_SUGGESTION = 3
_log = logging.getLogger(__name__)


class Index:
    """Threads and forked processes may share it. Its files are mapped, so never overwrite them."""

    def __init__(
        self,
        stores: Stores,
        calibration: Calibration,
        fingerprint: str = "",
        model_fingerprint: str = "",
    ) -> None:
        self.stores, self.calibration, self.products = stores, calibration, stores.products
        self.fingerprint, self.model_fingerprint = fingerprint, model_fingerprint
        self.lexicon = Lexicon(stores)
        # Each of these two is replaced whole, and a search reads it once.
        self.offers = self.lexicon.offers
        self.rulebook = Rulebook([], self.lexicon, self.offers)
        self._chooser = VariantChooser(self.offers, stores.encoder.normalizer)
        self._patches_dir: Path | None = None
        self._seen, self._refreshing = Position(), threading.Lock()

    def save(self, folder: Path) -> None:
        """Writes all but the model."""
        for name in ARRAY_STORES:
            getattr(self.stores, name).save(folder / name)
        self.stores.vectors.save(folder)
        self.calibration.save(folder)

    @classmethod
    def load(cls, index_dir: PathLike, rules: PathLike | None = None) -> Index:
        with in_current_format(index_dir) as folder, reading(folder, "index") as manifest:
            arrays: dict[str, Any] = {n: kind.load(folder / n) for n, kind in ARRAY_STORES.items()}
            encoder, vectors = Encoder.load(folder / MODEL_FOLDER), VectorIndex.load(folder)
            stores = Stores(encoder, stored_language(manifest), vectors, **arrays)
            model = manifest.facts["model_fingerprint"]
            index = cls(stores, Calibration.load(folder), manifest.fingerprint, model)
        index.follow(Path(index_dir))
        if rules:
            index.use_rules(rules)
        return index

    def use_rules(self, path: PathLike) -> None:
        """Reads a rules file. If that is refused, the earlier rules stay."""
        rulebook = Rulebook(read_rules(path), self.lexicon, self.offers)
        if rulebook.faults:
            raise UserError(f"{path}, {rulebook.faults[0]}")
        if unknown := rulebook.unknown_ids:
            _log.warning("%s has %d ids of no product, such as %r.", path, len(unknown), unknown[0])
        self.rulebook = rulebook

    def follow(self, index_dir: Path) -> None:
        """Takes up this folder's changes of price and stock, and writes later ones there."""
        self._patches_dir = index_dir.absolute()
        self.refresh()

    def refresh(self) -> None:
        """Takes up the changes of price and stock that others have made since."""
        with self._refreshing:
            patches, seen = read_patches(self._folder(), self._seen)
            self.offers, self._seen = self.offers.patched(patches) if patches else self.offers, seen

    def change_product(
        self, name: str, price: float | None = None, in_stock: bool | None = None
    ) -> None:
        """Sets the price or the stock of a variant, or of all of a product's, durably."""
        if not len(self.offers.products_of(name)):
            raise UnknownProductError(f"No product or variant has the id {name[:80]!r}.")
        if price is not None and not 0 <= price < math.inf:
            raise UserError(f"A price is 0 or more, not {price}.")
        changes = {PRICE: price, IN_STOCK: in_stock}
        write_patches(
            self._folder(), ((name, f, float(v)) for f, v in changes.items() if v is not None)
        )
        self.refresh()

    def search(
        self, query: str, settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> list[Hit]:
        """The best products for a query, best first. Keywords such as `k=5` change settings."""
        return next(self.search_all([query], settings, **changes))

    def search_all(
        self, queries: Sequence[str], settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> Iterator[list[Hit]]:
        """`search` for each query. In a large catalogue it is much faster than one at a time."""
        settings = dataclasses.replace(settings, **changes) if changes else settings
        searches = self.searches(queries, settings, may_browse=False)
        return (self.hits(search, *search.page()) for search in searches)

    def page(
        self, query: str = "", settings: SearchSettings = SearchSettings(), **changes: Any
    ) -> Page:
        """The hits of `search`, with all else that a results page shows. No query lists all."""
        (search,) = self.searches([query], dataclasses.replace(settings, **changes))
        hits = self.hits(search, *search.page())
        return Page(hits, **self.overview(query, search))

    def overview(self, query: str, search: Search) -> dict[str, Any]:
        """A `Page`'s fields, except for its hits."""
        facets, bounds = summarize(search)
        fixes = search.match.query.corrections if search.match else {}
        return {
            "total": len(search.results),
            "facets": facets,
            "bounds": bounds,
            "corrected_query": corrected_text(query, fixes, self.lexicon) if fixes else None,
            "inferred_filters": list(search.inferred_filters),
            "redirect": search.fired.redirect,
            "rules": search.rule_names,
        }

    def filters(self) -> dict[str, dict[str, Any]]:
        """The fields that a search can filter and count by, with their values or bounds."""
        (search,) = self.searches([""], SearchSettings())
        return describe_filters(search.offers, search.selection)

    def suggest(self, text: str, k: int = 8) -> list[str]:
        """Queries that complete this text. Each has results."""
        options = itertools.islice(find_suggestions(text, self.lexicon), _TRIES_PER_SUGGESTION * k)
        return list(itertools.islice(filter(self._has_results, options), k))

    def _has_results(self, query: str) -> bool:
        """A full match settles it without a search, unless a price or a rule could remove that."""
        rulebook = self.rulebook
        if not rulebook.hides and query == split_price_limit(query, self.lexicon)[0]:
            (parsed,) = parse_queries([query], self.lexicon, "hybrid", rulebook.thesaurus)
            if len(full_matches(parsed, self.stores)):
                return True
        return len(next(self.searches([query], SearchSettings())).results) > 0

    def rerank(self, query: str, documents: Sequence[str]) -> list[float]:
        """A score from 0 to 1 for each document: a product's id, its title, or any text."""
        match = next(self.match([query], thesaurus=self.rulebook.thesaurus))
        return score_documents(match, self.offers, _as_texts(documents)).tolist()

    def search_vector(self, vector: np.ndarray, model_fingerprint: str, k: int = 10) -> list[Hit]:
        """The products nearest to a vector that this index's model made elsewhere."""
        if model_fingerprint != self.model_fingerprint:
            raise UserError(
                f"The vector is of model {model_fingerprint}, and the index of "
                f"{self.model_fingerprint}. Encode the text again with the index's model."
            )
        vectors, width = np.array([vector], np.float32), self.stores.vectors.width
        if vectors.shape != (1, width) or k < 1:
            raise UserError(f"Give one vector of {width} numbers, and a k of 1 or more.")
        ((products, scores),) = self.stores.vectors.search(vectors, max(k, DEPTHS["semantic"]))
        best = self.products.order(products, scores)[:k]
        offers = self.offers.store.offsets[products[best]]
        return make_hits(self.products, self.offers, products[best], scores[best], offers)

    def encode(self, texts: Sequence[str], tower: str = "query") -> np.ndarray:
        """Unit vectors of queries or of products. A text without words gets zeros."""
        if isinstance(texts, str):
            return self.encode([texts], tower)[0]
        return self.stores.encoder.encode(_as_texts(texts), Tower[tower.upper()])

    def searches(
        self, queries: Sequence[str], settings: SearchSettings, may_browse: bool = True
    ) -> Iterator[Search]:
        offers, rulebook, texts = self.offers, self.rulebook, _as_texts(queries)
        split: list[tuple[str, tuple[str, ...]]] = [(text, ()) for text in texts]
        if PRICE in offers.public and not settings.as_typed:
            split = [split_price_limit(text, self.lexicon) for text in texts]
        matches = self.match([text for text, _ in split], settings, rulebook.thesaurus)
        for (text, limits), match in zip(split, matches, strict=True):
            is_blank = not text.strip()
            fired = NO_RULES
            if rulebook.rules and (may_browse or limits or not is_blank):
                words, fixes = match.query.text.split(), match.query.corrections
                fired = rulebook.fire(
                    [match.query.text, " ".join(map(fixes.get, words, words, strict=True))]
                )
            browses = is_blank and (may_browse or limits)
            yield Search(None if browses else match, settings, limits, fired, self.products, offers)

    def match(
        self,
        queries: Sequence[str],
        settings: SearchSettings = SearchSettings(),
        thesaurus: Thesaurus | None = None,
    ) -> Iterator[Match]:
        queries, depth = _as_texts(queries), DEPTHS[settings.mode]
        for at in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[at : at + _QUERIES_AT_ONCE]
            parsed = parse_queries(
                some, self.lexicon, None if settings.as_typed else settings.mode, thesaurus
            )
            neighbors = [np.zeros(0, np.int64)] * len(parsed)
            if settings.mode != "lexical" and any(query.text for query in parsed):
                vectors = np.array([query.rewrites[0].vector for query in parsed])
                neighbors = [each.products for each in self.stores.vectors.search(vectors, depth)]
            for query, nearest in zip(parsed, neighbors, strict=True):
                yield Match(query, nearest, depth, self.lexicon, self.calibration)

    def hits(self, search: Search, products: np.ndarray, scores: np.ndarray) -> list[Hit]:
        offers = self._chooser.choose(search, products)
        return make_hits(self.products, search.offers, products, scores, offers)

    def warm_up(self) -> None:
        """Does the work that the first searches would otherwise wait for."""
        title, fields = self.products.titles.take([0])[0], self.offers.public.values()
        self.search(f"{title} wrmup without it")
        self.page(f"{title} {title[:3]}", facets=[field.name for field in fields])

    def _folder(self) -> Path:
        if not self._patches_dir:
            raise UserError("Only an index from `Index.load` has a folder for changes.")
        return self._patches_dir


def stored_language(manifest: Manifest) -> str:
    """The stemmer that `train` chose. In format 2 it is always the setting."""
    return manifest.facts.get("language", manifest.settings["language"])


def _as_texts(texts: Sequence[object]) -> list[str]:
    """A data frame's column may hold numbers and None."""
    if set(map(type, texts)) == {str}:
        return list(texts)  # type: ignore[arg-type]
    return [text if type(text) is str else "" if text is None else str(text) for text in texts]
