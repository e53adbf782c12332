"""The server as one application: its routes, its page, and what a request passes first."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import prometheus_client
from fastapi import APIRouter, Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp

from amzn_match.errors import UserError
from amzn_match.server import messages
from amzn_match.server.access import Keys, RequireKey
from amzn_match.server.fast_path import AnswerSearches
from amzn_match.server.metrics import TimeRequests, make_registry
from amzn_match.server.routes import add_routes, json_response
from amzn_match.server.storefront import Storefront

_STATIC = Path(__file__).parent / "static"
_PAGE_HEADERS = {
    # The products' pictures are wherever the catalogue says.
    "Content-Security-Policy": "default-src 'self'; img-src * data:",
    "Referrer-Policy": "no-referrer",
}
_ERRORS: dict[int | str, dict[str, Any]] = {
    **{status: {"model": messages.ErrorResponse} for status in (401, 403, 404, 409, 422, 503)},
    400: {"model": messages.ErrorResponse, "content": {"text/plain": {}}},
    413: {"description": f"The body is over {messages.MAX_BODY_BYTES >> 20} MB."},
}


def create_app(
    storefront: Storefront,
    keys: Keys,
    own_names: list[str],
    origins: Sequence[str],
    metrics_dir: Path,
) -> ASGIApp:
    """Without a token it answers only to `own_names`, so no web page can reach it by DNS."""
    app = FastAPIOffline(title="amzn_match", redoc_url=None, responses=_ERRORS)
    live = storefront.live
    registry = make_registry(live, metrics_dir)
    # The dependency only tells the API's reference of the token. `RequireKey` checks it.
    guarded = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))] if keys.token else [])
    add_routes(guarded, storefront, bool(keys.token))

    @guarded.get("/status")
    async def status() -> messages.Status:
        """Why the latest index, rules or prices are not being served, or events not written."""
        return messages.Status(
            problems=storefront.problems, unknown_ids=live.current.rulebook.unknown_ids
        )

    @guarded.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        content = prometheus_client.generate_latest(registry)
        return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> messages.Health:
        index = live.current
        return messages.Health(
            status="stale" if storefront.problems else "ok",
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
    answering: ASGIApp = AnswerSearches(app, storefront)
    answering = (
        RequireKey(answering, keys) if keys.token else TrustedHostMiddleware(answering, own_names)
    )
    if origins:
        answering = CORSMiddleware(answering, origins, ("GET", "POST"), ["*"], max_age=7200)
    return TimeRequests(answering)


async def _explain_error(request: Request, error: Exception) -> Response:
    status, message, headers = 400, str(error), None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, message = 422, messages.describe_problem(error.errors())
    return json_response(messages.error_content(request.url.path, status, message), status, headers)
