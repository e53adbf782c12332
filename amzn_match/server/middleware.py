"""What happens to a request before, or in place of, FastAPI's routing."""

import contextlib
import secrets
import urllib.parse
from typing import Any

import orjson
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from amzn_match.errors import UserError
from amzn_match.server import answers
from amzn_match.server.live_index import LiveIndex
from amzn_match.server.messages import SearchRequest

_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/static-offline-docs/")


class RequireToken:
    """Refuses a request by its headers alone, before any of its body is read."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or self._admits(scope):
            await self._app(scope, receive, send)
            return
        error = {"message": "Send the server's token as `Authorization: Bearer TOKEN`."}
        await JSONResponse({"error": error}, 401, {"WWW-Authenticate": "Bearer"})(
            scope, receive, send
        )

    def _admits(self, scope: Scope) -> bool:
        if scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDERS):
            return True
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        is_right = secrets.compare_digest(given.strip().encode("latin-1"), self._token)
        return is_right and scheme.lower() == "bearer"


class AnswerSearches:
    """Answers a sound search at once. FastAPI's routing, and a thread, would take as long again.

    A faulty one, and one to be explained, go on to the route, which knows how to say what is wrong.
    """

    def __init__(self, app: ASGIApp, live: LiveIndex, route: object) -> None:
        self._app, self._live, self._route = app, live, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_search = scope["type"] == "http" and (scope["method"], scope["path"]) == (
            "GET",
            "/search",
        )
        if not (is_search and (body := self._answer(scope["query_string"]))):
            await self._app(scope, receive, send)
            return
        scope["route"] = self._route  # For the metrics.
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _answer(self, query_string: bytes) -> bytes | None:
        pairs = urllib.parse.parse_qsl(query_string.decode("latin-1"), keep_blank_values=True)
        filters = [value for name, value in pairs if name == "filter"]
        parameters: dict[str, Any] = dict(pairs, filter=filters)
        with contextlib.suppress(ValidationError, UserError):
            if not (request := SearchRequest.model_validate(parameters)).explain:
                return orjson.dumps(answers.search(self._live.current, request))
        return None
