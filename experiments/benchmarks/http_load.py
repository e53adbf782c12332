"""A real server process, and clients that time it over kept-alive connections."""

import contextlib
import dataclasses
import http.client
import itertools
import os
import re
import signal
import subprocess
import threading
import time
import urllib.parse
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from experiments.processes import start_module

Request = tuple[str, bytes | None]


def searches(queries: Iterable[str], **parameters: object) -> list[Request]:
    return [(f"/search?{urllib.parse.urlencode({'q': q, **parameters})}", None) for q in queries]


@dataclasses.dataclass(frozen=True)
class Server:
    pid: int
    port: int
    start_seconds: float
    notes: str = ""
    token: str = ""

    def shared_memory_gb(self) -> float:
        """Of the process and its children, with each shared page counted once."""
        children = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        maps = "".join(
            Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in (self.pid, *children)
        )
        return sum(map(int, re.findall(r"\nPss:\s*(\d+)", maps))) * 1024 / 1e9

    def memory_gb(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e9

    def milliseconds(self, requests: Iterable[Request], method: str = "POST") -> np.ndarray:
        """One client, one request at a time. A failed one is NaN. One without a body is a GET."""
        headers = {"Content-Type": "application/json"}
        headers |= {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection, times = http.client.HTTPConnection("127.0.0.1", self.port), []
        for path, body in requests:
            start = time.perf_counter()
            connection.request(method if body else "GET", path, body, headers)
            response = connection.getresponse()
            response.read()
            times.append(1e3 * (time.perf_counter() - start) if response.status < 300 else np.nan)
        return np.array(times)

    def under_load(
        self, requests: Sequence[Request], clients: int, seconds: int
    ) -> tuple[np.ndarray, list[float]]:
        """Every request's time, and the server's memory after each quarter of the run."""
        stopped, memory = threading.Event(), []

        def client(number: int) -> np.ndarray:
            own = itertools.cycle(requests[number::clients])
            return self.milliseconds(itertools.takewhile(lambda _: not stopped.is_set(), own))

        with ThreadPoolExecutor(clients) as pool:
            results = pool.map(client, range(clients))
            for _ in range(4):
                time.sleep(seconds / 4)
                memory.append(self.memory_gb())
            stopped.set()
            return np.concatenate(list(results)), memory


@contextlib.contextmanager
def serving(module: str, *arguments: object, env: dict[str, str] | None = None) -> Iterator[Server]:
    """Starts a server that prints `Serving ...:PORT`, perhaps after some notes."""
    start, notes = time.perf_counter(), ""
    with start_module(
        module, *arguments, stdout=subprocess.PIPE, start_new_session=True, env=env
    ) as process:
        try:
            assert process.stdout
            while not (line := next(process.stdout)).startswith("Serving"):
                notes += line.strip()
            port = int(line.rpartition(":")[2])
            token = (env or {}).get("AMZN_MATCH_TOKEN", "")
            yield Server(process.pid, port, time.perf_counter() - start, notes, token)
        finally:
            os.killpg(process.pid, signal.SIGTERM)
