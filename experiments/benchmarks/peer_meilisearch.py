"""A Meilisearch server on this machine, with a catalogue in its index `shop`."""

import contextlib
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from absl import flags

from experiments.benchmarks.http_load import Server

_PROGRAM = flags.DEFINE_string("meilisearch", "meilisearch", "Its program.")
_DOCUMENTS_AT_ONCE = 250_000


def meilisearch_version() -> str:
    return subprocess.check_output([_PROGRAM.value, "--version"], text=True).strip()


@contextlib.contextmanager
def meilisearch(documents: Sequence[object], settings: object, work: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(path: str, content: object = None, method: str | None = None) -> Any:
        body = json.dumps(content).encode() if content else None
        kind = {"Content-Type": "application/json"}
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}{path}", body, kind, method=method
        )
        return json.load(opener.open(request))

    command = [_PROGRAM.value, "--no-analytics", f"--http-addr=127.0.0.1:{port}", "--log-level=OFF"]
    quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with tempfile.TemporaryDirectory(dir=work) as folder:
        start, process = time.perf_counter(), subprocess.Popen(command, cwd=folder, **quiet)
        try:
            time.sleep(2)
            call("/indexes/shop/settings", settings, "PATCH")
            for at in range(0, len(documents), _DOCUMENTS_AT_ONCE):
                part = documents[at : at + _DOCUMENTS_AT_ONCE]
                task = call("/indexes/shop/documents?primaryKey=id", part)["taskUid"]
            while (status := call(f"/tasks/{task}")["status"]) != "succeeded":
                assert status != "failed"
                time.sleep(0.2)
            # A new process, so that the memory of indexing is not held against it.
            process.terminate()
            process.wait()
            process = subprocess.Popen(command, cwd=folder, **quiet)
            time.sleep(2)
            yield Server(process.pid, port, time.perf_counter() - start)
        finally:
            process.terminate()
            process.wait()
