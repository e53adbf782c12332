"""The API's requests and responses, with its limits."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)

from amzn_match.schema import MAX_QUERY_CHARACTERS, MAX_TEXT_CHARACTERS, NO_ID_PATTERN

MAX_K, MAX_FILTERS, MAX_BATCH = 1000, 100, 2048
# A character takes up to 12 bytes, in an address as in JSON. An address must stay below 64 KB.
MAX_FILTER_CHARACTERS = 4000
MAX_BODY_BYTES, MAX_SEARCH_BODY_BYTES = 100 << 20, 1 << 20
_MAX_OFFSET, _MAX_SUGGESTIONS, _MAX_DOCUMENTS = 100_000_000, 20, 10_000

Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARACTERS)]
Id = Annotated[str, StringConstraints(max_length=500)]


def _without_placeholder(name: str | None) -> str | None:
    """Once it is hashed, `undefined` would pass for one very busy visitor."""
    return None if re.fullmatch(f"{NO_ID_PATTERN}|0", (name or "").strip()) else name


VisitorId = Annotated[Id | None, AfterValidator(_without_placeholder)]


class SearchRequest(BaseModel, extra="forbid"):
    q: str = Field("", max_length=MAX_QUERY_CHARACTERS, description="Without it, all products.")
    k: int = Field(10, ge=1, le=MAX_K, description="Most results.")
    offset: int = Field(0, ge=0, le=_MAX_OFFSET, description="How many results to skip.")
    mode: Literal["semantic", "lexical", "hybrid"] | None = Field(
        default=None, description="Default: hybrid, or the visitor's arm."
    )
    filter: list[str] = Field(
        [],
        max_length=MAX_FILTERS,
        description="Such as brand=Acme, size!=XL or price<50. One variant must meet them all, "
        "but only one of a name's several = values.",
    )
    sort: str | None = Field(None, max_length=200, description="Such as price:asc or price:desc.")
    facets: list[Annotated[str, StringConstraints(max_length=2000)]] = Field(
        [], max_length=MAX_FILTERS, description="Fields to count the results by, as brand,size."
    )
    multi_select: bool = Field(
        default=False, description="Count each facet without its own filters."
    )
    as_typed: bool = Field(
        default=False, description="Neither respell the query, nor take a price out."
    )
    highlight: bool = Field(
        default=False, description="Also give each title as escaped HTML with <mark>."
    )
    cutoff: bool = Field(default=True, description="Drop results below the score cut-off.")
    explain: bool = Field(
        default=False, description="Say what drove each of the first 100 matches."
    )
    visitor_id: VisitorId = Field(default=None, description="For the log, and for an online test.")
    ranking: Annotated[list[Id], Field(max_length=MAX_K)] | None = Field(
        default=None,
        description="For a test with the arm `caller`: your engine's ids, from its first.",
    )
    log: bool = Field(default=True, description="false keeps it out of the log and the metrics.")

    @field_validator("filter")
    @classmethod
    def _fit_an_address(cls, filters: list[str]) -> list[str]:
        if sum(map(len, filters)) > MAX_FILTER_CHARACTERS:
            raise ValueError(f"all filters together may have {MAX_FILTER_CHARACTERS} characters")
        return filters


class Token(BaseModel):
    token: str
    weight: float = Field(description="Its BM25 score, or else its cosine with the product.")
    matches: str | None = Field(description="The title's word that is nearest to it.")


class Hit(BaseModel):
    product_id: str
    title: str
    score: float
    variant_id: str | None = Field(description="The variant that `fields` are of.")
    fields: dict[str, Any] = Field(description="Such as price, in_stock, image, url and brand.")
    highlighted_title: str | None = None
    passes_cutoff: bool | None = None
    reasons: list[str] | None = Field(None, description="Rules, a part number, or the history.")
    tokens: list[Token] | None = None


class Bounds(BaseModel):
    min: float
    max: float


class SearchResponse(BaseModel):
    hits: list[Hit]
    total: int
    facets: dict[str, dict[str, int]]
    bounds: dict[str, Bounds] = Field(description="Of the price, and of each facet of numbers.")
    corrected_query: str | None
    inferred_filters: list[str] = Field(description="Such as price<50, for `under 50`.")
    redirect: str | None = Field(description="Where a rule sends this query.")
    rules: list[str] | None = Field(None, description="With explain: those that fired.")
    index: str = Field(description="The fingerprint of the index that answered.")
    query_id: str = Field(description="Send it with this search's events.")
    arm: str | None = Field(None, description="In an A/B test: the visitor's.")
    cutoff: float | None = Field(None, description="With explain: the lowest passing cosine.")


class SuggestRequest(BaseModel, extra="forbid"):
    q: str = Field(max_length=MAX_QUERY_CHARACTERS, description="What has been typed so far.")
    k: int = Field(8, ge=1, le=_MAX_SUGGESTIONS)


class SuggestResponse(BaseModel):
    suggestions: list[str]


class Filter(BaseModel):
    kind: Literal["text", "number", "flag"]
    values: dict[str, int] | None = Field(None, description="The 20 commonest.")
    min: float | None = Field(None, description="A field that has one takes ranges and sorts.")
    max: float | None = None


class FiltersResponse(BaseModel):
    filters: dict[str, Filter]


class ProductChange(BaseModel, extra="forbid", strict=True):
    price: float | None = Field(None, ge=0, allow_inf_nan=False, examples=[9.5])
    in_stock: bool | None = None

    @model_validator(mode="after")
    def _change_something(self) -> Self:
        if self.price is None and self.in_stock is None:
            raise ValueError("give price, in_stock or both")
        return self


class ShopperEvent(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    event: Literal["click", "add_to_cart", "purchase"]
    product_id: Id = Field(min_length=1)
    query_id: Id | None = None
    visitor_id: VisitorId = None
    revenue: float | None = Field(None, ge=0, lt=1e15, strict=True, description="Of this product.")
    order_id: Id | None = None

    @model_validator(mode="after")
    def _have_a_link(self) -> Self:
        if not (self.query_id or self.visitor_id):
            raise ValueError("give query_id, visitor_id or both")
        return self


EVENTS = TypeAdapter(Annotated[list[ShopperEvent], Field(max_length=1000)])


class AcceptedEvents(BaseModel):
    accepted: int


class ChangedProduct(BaseModel):
    id: str
    price: float | None = None
    in_stock: bool | None = None


def _example(**example: object) -> dict[str, Any]:
    """For the API's reference, which would otherwise offer made-up values that are refused."""
    return {"examples": [example]}


class RerankRequest(
    BaseModel,
    extra="forbid",
    json_schema_extra=_example(query="red sneakers", documents=["Warm hat", "Running shoes"]),
):
    query: str = Field(max_length=MAX_QUERY_CHARACTERS)
    documents: list[Text | dict[str, Text]] = Field(
        max_length=_MAX_DOCUMENTS, description="Products' ids or titles, or other texts."
    )
    top_n: int | None = Field(None, ge=1, strict=True)
    rank_fields: list[str] | None = Field(None, max_length=MAX_FILTERS)
    return_documents: bool | None = Field(default=False, strict=True)
    model: str | None = Field(None, description="Cohere's clients may send it. It is not used.")
    max_chunks_per_doc: Any = Field(None, description="Not used.")
    max_tokens_per_doc: Any = Field(None, description="Not used.")


class Reranked(BaseModel):
    index: int
    relevance_score: float
    document: dict[str, str] | None = None


class RerankResponse(BaseModel):
    results: list[Reranked]


class EmbeddingRequest(
    BaseModel, extra="forbid", json_schema_extra=_example(input=["red sneakers"], model="query")
):
    input: Text | Annotated[list[Text], Field(min_length=1, max_length=MAX_BATCH)]
    model: str = Field(
        pattern=r"^(query|product)(@[0-9a-f]{16})?$",
        description="query or product. With @FINGERPRINT, only that model answers.",
    )
    encoding_format: Literal["float", "base64"] | None = "float"
    dimensions: int | None = Field(None, strict=True, description="Must be the model's own.")
    user: str | None = Field(None, description="OpenAI's clients may send it. It is not used.")


class Embedding(BaseModel):
    object: Literal["embedding"]
    index: int
    embedding: list[float] | str


class Usage(BaseModel):
    prompt_tokens: int = Field(description="Words, as white space separates them.")
    total_tokens: int


class EmbeddingResponse(BaseModel):
    object: Literal["list"]
    data: list[Embedding]
    model: str
    usage: Usage


class Health(BaseModel):
    status: Literal["ok", "stale"] = Field(description="stale: /status says what was refused.")
    index: str
    model: str
    products: int


class Status(BaseModel):
    problems: list[str]
    unknown_ids: list[str] = Field(description="Those in the rules that no product has.")


class Problem(BaseModel):
    message: str


class ErrorResponse(BaseModel):
    """In OpenAI's shape, which its clients show."""

    error: Problem


def error_content(path: str, status: int, message: str) -> dict[str, Any]:
    """Algolia's clients look for the message at the top."""
    return (
        {"message": message, "status": status}
        if path.startswith("/1/")
        else {"error": {"message": message}}
    )


def describe_problem(
    errors: Sequence[Mapping[str, Any]], unknown: str = "There is no such parameter"
) -> str:
    """Pydantic's most telling complaint, as one sentence."""
    # Of a field that may have several types, the complaint about its content says the most.
    first = min(errors, key=lambda each: each["type"].endswith("_type"))
    is_unknown, place = first["type"] == "extra_forbidden", first["loc"] or ("body",)
    name = place[-1] if is_unknown or place[0] == "requests" else place[:2][-1]
    return f"{str(name)[:80]}: {unknown if is_unknown else first['msg']}."
