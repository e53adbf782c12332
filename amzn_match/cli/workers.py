"""Runs the server in this process, or in several forked ones."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Sequence

import uvicorn
from starlette.types import ASGIApp

from amzn_match.server.storefront import Storefront

GRACE_SECONDS = 5
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_SWITCH_SECONDS, _RESTART_SECONDS = 0.0005, 1
_log = logging.getLogger(__name__)


def run_workers(app: ASGIApp, storefront: Storefront, listeners: Sequence[socket.socket]) -> None:
    """Serves until a stop signal, with a worker for each listener. One that dies is replaced."""
    gc.freeze()  # The collector then neither pauses for the libraries' objects, nor unshares them.
    sys.setswitchinterval(_SWITCH_SECONDS)  # A search waits no longer for another thread.
    if len(listeners) == 1:
        _serve(app, storefront, listeners[0])
        return
    # The workers stop if this pipe closes, as it also does if the supervisor is killed.
    lifeline = os.pipe()
    workers = {_fork(app, storefront, listener, lifeline): listener for listener in listeners}
    try:
        while True:
            listener = workers.pop(os.wait()[0], None)
            if listener:
                _log.warning("A worker died. Starting another.")
                time.sleep(_RESTART_SECONDS)
                workers[_fork(app, storefront, listener, lifeline)] = listener
    finally:
        for number in _STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        for each in listeners:
            each.close()
        os.close(lifeline[1])
        for worker in workers:
            os.waitpid(worker, 0)


def exit_on_signals() -> None:
    """So that `finally` blocks run. uvicorn raises a signal again once it has stopped."""
    for number in _STOP_SIGNALS:
        signal.signal(number, lambda *_: sys.exit(0))


def _fork(
    app: ASGIApp, storefront: Storefront, listener: socket.socket, lifeline: tuple[int, int]
) -> int:
    if worker := os.fork():
        return worker

    def stop_with_supervisor() -> None:
        os.read(lifeline[0], 1)
        os.kill(os.getpid(), signal.SIGTERM)

    try:
        os.close(lifeline[1])
        threading.Thread(target=stop_with_supervisor, daemon=True).start()
        with contextlib.suppress(SystemExit):
            _serve(app, storefront, listener)
    finally:
        os._exit(0)  # The supervisor's own clean-up is not this process's.


def _serve(app: ASGIApp, storefront: Storefront, listener: socket.socket) -> None:
    config = uvicorn.Config(
        app,
        access_log=False,  # It would hold shoppers' queries.
        log_level="error",
        proxy_headers=False,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_not_a_cancelled_request)
    storefront.start()
    try:
        uvicorn.Server(config).run([listener])
    finally:
        storefront.stop()


def _is_not_a_cancelled_request(record: logging.LogRecord) -> bool:
    """uvicorn says that the grace period is over, and would add a traceback for each request."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))
