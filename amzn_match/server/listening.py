"""Where the server listens. It is settled before the index loads, so mistakes show at once."""

import ipaddress
import os
import socket

from amzn_match.errors import UserError

TOKEN_VARIABLE, SEARCH_KEY_VARIABLE = "AMZN_MATCH_TOKEN", "AMZN_MATCH_SEARCH_KEY"
_MIN_TOKEN_CHARACTERS = 16


def read_keys(host: str) -> tuple[str | None, str | None]:
    """The token and the search key. Other users of a machine could read a command line."""
    token, key = (os.environ.get(n, "").strip() for n in (TOKEN_VARIABLE, SEARCH_KEY_VARIABLE))
    if len(token) < _MIN_TOKEN_CHARACTERS and (token or key or not _is_loopback(host)):
        raise UserError(
            f"Set {TOKEN_VARIABLE} to a secret of at least {_MIN_TOKEN_CHARACTERS} characters. "
            "The server needs one with a search key, and to listen anywhere but on 127.0.0.1."
        )
    if token and token in key:
        raise UserError(f"{SEARCH_KEY_VARIABLE} is public, so it must not hold the token.")
    return token or None, key or None


def bind(host: str, port: int, count: int) -> list[socket.socket]:
    """A socket for each worker, among which the system spreads the connections.

    They are not yet listening, so that clients are refused and not kept waiting.
    """
    alone = _bind(host, port, is_shared=False)  # Only this fails if another server has the port.
    if count == 1:
        return [alone]
    with alone:
        port = alone.getsockname()[1]
    return [_bind(host, port, is_shared=True) for _ in range(count)]


def _bind(host: str, port: int, is_shared: bool) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, is_shared)
    try:
        listener.bind((host, port))
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Check --host and --port."
        ) from None
    return listener


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
