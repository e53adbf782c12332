"""Answers a sound search at once. FastAPI's routing, and a thread, would take as long again."""

import contextlib
import types
import urllib.parse
from typing import Any

import orjson
from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from amzn_match.errors import UserError
from amzn_match.server.access import is_storefront
from amzn_match.server.messages import SearchRequest
from amzn_match.server.storefront import Storefront

_ROUTE = types.SimpleNamespace(path="/search")
"""All that the metrics read of a route."""


class AnswerSearches:
    """A faulty search goes on to the route, which knows how to say what is wrong.

    So does a slow one, which the route gives a thread: one to be explained, or one of all products.
    """

    def __init__(self, app: ASGIApp, storefront: Storefront) -> None:
        self._app, self._storefront = app, storefront

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_search = scope.get("method") == "GET" and scope["path"] == _ROUTE.path
        if not (is_search and (body := self._answer(scope))):
            await self._app(scope, receive, send)
            return
        scope["route"] = _ROUTE
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _answer(self, scope: Scope) -> bytes | None:
        parameters: dict[str, Any] = {}
        for name, value in urllib.parse.parse_qsl(scope["query_string"].decode("latin-1"), True):
            is_list = name in ("filter", "facets", "ranking")
            parameters[name] = [*parameters.get(name, ()), value] if is_list else value
        with contextlib.suppress(ValidationError, UserError, HTTPException):
            request = SearchRequest.model_validate(parameters)
            if request.q.strip() and not request.explain:
                return orjson.dumps(self._storefront.search(request, is_storefront(scope)))
        return None
