"""The API's requests and responses, with its limits."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints, field_validator

from amzn_match.schema import MAX_QUERY_CHARACTERS, MAX_TEXT_CHARACTERS

MAX_K, MAX_FILTERS, MAX_BATCH = 1000, 100, 2048
# A character takes up to 12 bytes, in an address as in JSON. An address must stay below 64 KB.
MAX_FILTER_CHARACTERS = 4000
MAX_BODY_BYTES = 100 << 20

Text = Annotated[str, StringConstraints(max_length=MAX_TEXT_CHARACTERS)]


class SearchRequest(BaseModel, extra="forbid"):
    q: str = Field(max_length=MAX_QUERY_CHARACTERS, description="The query.")
    k: int = Field(10, ge=1, le=MAX_K, description="Most results.")
    mode: Literal["semantic", "lexical", "hybrid"] = "hybrid"
    filter: list[str] = Field(
        [],
        max_length=MAX_FILTERS,
        description="Such as brand=Acme or in_stock=true. A product needs one value of each name.",
    )
    cutoff: bool = Field(True, description="Drop results below the score cut-off.")
    explain: bool = Field(False, description="Say what drove each of the first 100 matches.")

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
    passes_cutoff: bool | None = None
    tokens: list[Token] | None = None


class SearchResponse(BaseModel):
    hits: list[Hit]
    index: str = Field(description="The fingerprint of the index that answered.")
    cutoff: float | None = Field(None, description="With explain: the lowest passing cosine.")


class EmbeddingRequest(BaseModel, extra="forbid"):
    input: Text | Annotated[list[Text], Field(min_length=1, max_length=MAX_BATCH)]
    model: str = Field(
        pattern=r"^(query|product)(@[0-9a-f]{16})?$",
        description="query or product. With @FINGERPRINT, any other model refuses the request.",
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
    status: Literal["ok", "stale"] = Field(description="stale: the folder's index was refused.")
    index: str
    model: str
    products: int


class Problem(BaseModel):
    message: str


class ErrorResponse(BaseModel):
    """In OpenAI's shape, which its clients show."""

    error: Problem
