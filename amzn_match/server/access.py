"""Who may call what: the token opens all, and the search key what a storefront needs."""

import secrets
import urllib.parse
from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from amzn_match.server.messages import error_content

_OPEN_PATHS = ("/", "/health", "/docs", "/openapi.json")
_OPEN_FOLDERS = ("/static/", "/static-offline-docs/")
_STOREFRONT_PATHS = ("/search", "/suggest", "/filters", "/events", "/1/indexes/*/queries")
_ALGOLIA_KEY = "x-algolia-api-key"
_IS_STOREFRONT = "amzn_match.is_storefront"


class Keys(NamedTuple):
    token: str | None
    search_key: str | None


def is_storefront(scope: Scope) -> bool:
    """Whether the request came with the search key, which anyone can read in a shop's pages."""
    return _IS_STOREFRONT in scope


class RequireKey:
    """Refuses a request by its headers alone, before any of its body is read."""

    def __init__(self, app: ASGIApp, keys: Keys) -> None:
        self._app, self._keys = app, keys

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and (refusal := self._refusal(scope)):
            content = error_content(scope["path"], *refusal)
            await JSONResponse(content, refusal[0], {"WWW-Authenticate": "Bearer"})(
                scope, receive, send
            )
        else:
            await self._app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[int, str] | None:
        if scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDERS):
            return None
        if not (given := _key_of(scope)):
            return 401, "Send the server's token or search key as `Authorization: Bearer KEY`."
        is_token, is_search_key = (
            key and secrets.compare_digest(given, key.encode()) for key in self._keys
        )
        if is_token:
            return None
        if not is_search_key:
            return 401, "That is neither the server's token nor its search key."
        if scope["path"] not in _STOREFRONT_PATHS:
            return 403, "The search key only searches. This needs the server's token."
        scope[_IS_STOREFRONT] = True
        return None


def _key_of(scope: Scope) -> bytes:
    headers = Headers(scope=scope)
    scheme, _, key = headers.get("authorization", "").partition(" ")
    key = key if scheme.lower() == "bearer" else ""
    if not key and scope["path"].startswith("/1/"):  # Algolia's clients use either place.
        parameters = dict(
            urllib.parse.parse_qsl(scope["query_string"].decode("latin-1"), encoding="latin-1")
        )
        key = headers.get(_ALGOLIA_KEY) or parameters.get(_ALGOLIA_KEY, "")
    return key.strip().encode("latin-1")
