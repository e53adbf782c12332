"""The API's routes that need a key, if the server has one."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import anyio
import orjson
from fastapi import APIRouter, Query, Request, Response
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from amzn_match.errors import UnknownProductError, UserError
from amzn_match.server import algolia, answers, messages
from amzn_match.server.access import is_storefront
from amzn_match.server.listening import TOKEN_VARIABLE
from amzn_match.server.storefront import Storefront

_EVENT_SCHEMA = messages.ShopperEvent.model_json_schema()
_EVENT_BODY = {
    "requestBody": {
        "content": {
            "application/json": {
                "schema": {"anyOf": [_EVENT_SCHEMA, {"type": "array", "items": _EVENT_SCHEMA}]},
                "example": {"event": "click", "product_id": "00001", "query_id": "FROM_A_SEARCH"},
            }
        }
    }
}


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def add_routes(router: APIRouter, storefront: Storefront, has_token: bool) -> None:
    live = storefront.live
    # Each kind of slow work has its own threads, so that none waits for another.
    searching, encoding, writing = map(anyio.CapacityLimiter, (2, 2, 1))

    async def in_thread(limiter: anyio.CapacityLimiter, work: Callable[[], object]) -> Response:
        return await anyio.to_thread.run_sync(lambda: json_response(work()), limiter=limiter)

    @router.get("/search", response_model=messages.SearchResponse)
    async def search(asked: Annotated[messages.SearchRequest, Query()], http: Request) -> Response:
        """A page of the products for a query, or of all products."""
        is_public = is_storefront(http.scope)
        return await in_thread(searching, lambda: storefront.search(asked, is_public))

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
            searching, lambda: algolia.answer_queries(storefront, body, is_public)
        )

    @router.post("/events", response_model=messages.AcceptedEvents, openapi_extra=_EVENT_BODY)
    async def events(http: Request) -> Response:
        """Logs a click, an add_to_cart or a purchase, or a list of them."""
        if not (log := storefront.events):
            raise HTTPException(404, "To collect events, start the server with --event_dir.")
        body = await _small_body(http)  # A browser that is leaving a page sends it as plain text.
        try:
            sent = messages.EVENTS.validate_json(
                body if body.lstrip()[:1] == b"[" else b"[%b]" % body
            )
        except ValidationError as error:
            raise HTTPException(422, messages.describe_problem(error.errors())) from None
        if log.error or not log.has_room(len(sent)):
            raise HTTPException(503, "Events cannot be written just now. Send them again later.")
        for each in sent:
            log.add(each.visitor_id, storefront.event_record(each))
        return json_response({"accepted": len(sent)})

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
