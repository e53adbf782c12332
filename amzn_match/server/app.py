"""The routes, and who may call them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import anyio
import orjson
import prometheus_client
from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from amzn_match.errors import UserError
from amzn_match.server import answers, messages
from amzn_match.server.live_index import LiveIndex
from amzn_match.server.metrics import TimeRequests, make_registry
from amzn_match.server.middleware import AnswerSearches, RequireToken

_STATIC = Path(__file__).parent / "static"
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:"}
_ERRORS: dict[int | str, dict[str, Any]] = {
    **{status: {"model": messages.ErrorResponse} for status in (401, 409, 422)},
    400: {"model": messages.ErrorResponse, "content": {"text/plain": {}}},
    413: {"description": f"The body is over {messages.MAX_BODY_BYTES >> 20} MB."},
}
_EMBEDDING_THREADS = 2


def create_app(
    live: LiveIndex, token: str | None, own_names: list[str], metrics_dir: Path
) -> ASGIApp:
    """Without a token it answers only to `own_names`, so no web page can reach it by DNS."""
    app = FastAPIOffline(title="amzn_match", redoc_url=None, responses=_ERRORS)
    registry = make_registry(live, metrics_dir)
    # The dependency only tells the API's reference of the token. `RequireToken` checks it.
    guarded = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [])
    # Each kind of slow work has its own threads, so that neither waits for the other.
    explaining, embedding = anyio.CapacityLimiter(1), anyio.CapacityLimiter(_EMBEDDING_THREADS)

    @guarded.get("/search", response_model=messages.SearchResponse)
    async def search(request: Annotated[messages.SearchRequest, Query()]) -> Response:
        """The best products for a query, best first."""
        return await anyio.to_thread.run_sync(
            lambda: _json(answers.search(live.current, request)), limiter=explaining
        )

    @guarded.post("/v1/embeddings", response_model=messages.EmbeddingResponse)
    async def embeddings(request: messages.EmbeddingRequest) -> Response:
        """Unit vectors, as OpenAI's API gives them. A text without words gets zeros."""
        return await anyio.to_thread.run_sync(
            lambda: _json(answers.embeddings(live.current, request)), limiter=embedding
        )

    @guarded.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        content = prometheus_client.generate_latest(registry)
        return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> messages.Health:
        index = live.current
        return messages.Health(
            status="stale" if live.error else "ok",
            index=index.fingerprint,
            model=index.model_fingerprint,
            products=len(index.products),
        )

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_STATIC / "page.html", headers=_PAGE_HEADERS)

    app.include_router(guarded)
    app.mount("/static", StaticFiles(directory=_STATIC))
    for kind in (UserError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain_error)
    app.add_middleware(RequestBodyLimitMiddleware, messages.MAX_BODY_BYTES)
    answering = AnswerSearches(app, live, guarded.routes[0])
    if token:
        return TimeRequests(RequireToken(answering, token))
    return TimeRequests(TrustedHostMiddleware(answering, own_names))


async def _explain_error(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        # Of a field that may have several types, the complaint about its content says the most.
        first = min(error.errors(), key=lambda each: each["type"].endswith("_type"))
        problem = (
            "There is no such parameter" if first["type"] == "extra_forbidden" else first["msg"]
        )
        status, message = 422, f"{str(first['loc'][:2][-1])[:80]}: {problem}."
    return _json({"error": {"message": message}}, status, headers)


def _json(content: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")
