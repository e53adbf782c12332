"""Runs each measurement in a process of its own, for a clean clock, allocator and peak memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parent.parent
PAPER_FLAGS = f"--flagfile={ROOT / 'experiments/paper.flags'}"
# glibc then keeps freed memory, and saves the page faults of mapping it again.
TUNED_ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 36)}


class Finished(NamedTuple):
    seconds: float
    peak_gb: float
    output: str

    @property
    def result(self) -> Any:
        """What the process printed last, as JSON."""
        return json.loads(self.output.splitlines()[-1])


def start_module(
    module: str, *arguments: object, python: str | None = None, **options: Any
) -> subprocess.Popen[str]:
    command = [python or sys.executable, "-m", module, *map(str, arguments)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **(options.pop("env", None) or {})}
    return subprocess.Popen(command, env=environment, text=True, **options)


def run_module(
    module: str, *arguments: object, env: Mapping[str, str] | None = None, python: str | None = None
) -> Finished:
    """The peak is never below the caller's own memory, so callers stay small."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = start_module(
            module, *arguments, stdout=output, stderr=errors, env=env, python=python
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        output.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{module} {arguments} failed:\n{errors.read()[-3000:]}")
        peak_gb = usage.ru_maxrss * 1024 / 1e9
        return Finished(seconds, peak_gb, output.read())
