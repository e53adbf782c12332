"""The API's routes that need a key, if the server has one."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import anyio
import orjson
from fastapi import APIRouter, Query, Request, Response
from starlette.exceptions import HTTPException

from amzn_match.errors import UnknownProductError, UserError
from amzn_match.server import algolia, answers, messages
from amzn_match.server.access import is_storefront
from amzn_match.server.listening import TOKEN_VARIABLE
from amzn_match.server.live_index import LiveIndex


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def add_routes(router: APIRouter, live: LiveIndex, has_token: bool) -> None:
    # Each kind of slow work has its own threads, so that none waits for another.
    searching, encoding, writing = map(anyio.CapacityLimiter, (2, 2, 1))

    async def in_thread(limiter: anyio.CapacityLimiter, work: Callable[[], object]) -> Response:
        return await anyio.to_thread.run_sync(lambda: json_response(work()), limiter=limiter)

    @router.get("/search", response_model=messages.SearchResponse)
    async def search(asked: Annotated[messages.SearchRequest, Query()], http: Request) -> Response:
        """A page of the products for a query, or of all products."""
        is_public = is_storefront(http.scope)
        return await in_thread(searching, lambda: answers.search(live.current, asked, is_public))

    @router.get("/suggest", response_model=messages.SuggestResponse)
    async def suggest(asked: Annotated[messages.SuggestRequest, Query()]) -> Response:
        """Queries that complete a text. Each has results."""
        return await in_thread(
            searching, lambda: {"suggestions": live.current.suggest(asked.q, asked.k)}
        )

    @router.get("/filters", response_model=messages.FiltersResponse)
    async def filters() -> Response:
        """The fields that a search can filter, count and sort by."""
        return await in_thread(searching, lambda: {"filters": live.current.filters()})

    @router.post("/1/indexes/*/queries", include_in_schema=False)
    async def instantsearch(http: Request) -> Response:
        # The client calls its JSON plain text, which spares a browser the CORS preflight.
        body, is_public = await _small_body(http), is_storefront(http.scope)
        return await in_thread(
            searching, lambda: algolia.answer_queries(live.current, body, is_public)
        )

    @router.patch("/products/{id:path}", response_model=messages.ChangedProduct)
    async def change_product(id: str, change: messages.ProductChange) -> Response:
        """Sets the price or stock of a variant, or of all of a product's. It needs the token."""
        if not has_token:
            raise HTTPException(403, f"To change products, start the server with {TOKEN_VARIABLE}.")

        def write() -> dict[str, Any]:
            try:
                live.current.change_product(id, change.price, change.in_stock)
            except UserError as error:
                raise HTTPException(
                    404 if isinstance(error, UnknownProductError) else 503, str(error)
                ) from None
            return {"id": id, **change.model_dump(exclude_none=True)}

        return await in_thread(writing, write)

    @router.post("/v1/embeddings", response_model=messages.EmbeddingResponse)
    async def embeddings(asked: messages.EmbeddingRequest) -> Response:
        """Unit vectors, as OpenAI's API gives them. A text without words gets zeros."""
        return await in_thread(
            encoding, lambda: answers.embeddings(live.current, live.earlier_models, asked)
        )

    @router.post("/v2/rerank", include_in_schema=False)
    @router.post("/v1/rerank", response_model=messages.RerankResponse)
    async def rerank(asked: messages.RerankRequest) -> Response:
        """Orders another engine's candidates, as Cohere's API does. Give ids or exact titles."""
        return await in_thread(encoding, lambda: answers.rerank(live.current, asked))


async def _small_body(http: Request) -> bytes:
    """Anyone may have the search key, so it does not get the limit of the embeddings."""
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        if len(body) > messages.MAX_SEARCH_BODY_BYTES:
            raise HTTPException(413, f"The body is over {messages.MAX_SEARCH_BODY_BYTES >> 20} MB.")
    return bytes(body)
