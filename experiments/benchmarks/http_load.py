"""A real server process, and clients that time it over kept-alive connections."""

import contextlib
import dataclasses
import http.client
import itertools
import re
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

    def memory_gb(self, field: str = "VmRSS") -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(rf"{field}:\s*(\d+)", status)[0]) * 1024 / 1e9

    def milliseconds(self, requests: Iterable[Request]) -> np.ndarray:
        """One client, one request at a time. A failed one is NaN."""
        connection, times = http.client.HTTPConnection("127.0.0.1", self.port), []
        for path, body in requests:
            start = time.perf_counter()
            headers = {"Content-Type": "application/json"}
            connection.request("POST" if body else "GET", path, body, headers)
            response = connection.getresponse()
            response.read()
            times.append(1e3 * (time.perf_counter() - start) if response.status == 200 else np.nan)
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
def serving(index_dir: Path) -> Iterator[Server]:
    start, flags = time.perf_counter(), [f"--index_dir={index_dir}", "--port=0"]
    with start_module("amzn_match.serve", *flags, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout
            port = int(process.stdout.readline().rpartition(":")[2])
            yield Server(process.pid, port, time.perf_counter() - start)
        finally:
            process.terminate()
