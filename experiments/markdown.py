"""Results as Markdown."""

import os
import platform
import re
import timeit
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from amzn_match.artifacts import write_text
from amzn_match.evaluation.metrics import Interval


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def signed(interval: Interval) -> str:
    return "{:+.3f} [{:+.3f}, {:+.3f}]".format(*interval)


def machine(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    names = re.findall(r"model name\s*: (.*)", info.read_text()) if info.exists() else []
    versions = ", ".join(f"{name} {version(name)}" for name in ("tensorflow", *packages))
    # A virtual machine's speed varies with its host's load, which its name does not tell.
    seconds = min(timeit.repeat("sum(range(10**7))", number=1, repeat=5))
    return (
        f"Measured on {os.cpu_count()} cores ({(*names, platform.machine())[0]}), "
        f"Python {platform.python_version()}, {versions}. There, `sum(range(10**7))` took "
        f"{1000 * seconds:.0f} ms."
    )


def publish(path: Path, *sections: str) -> None:
    text = "\n\n".join(sections) + "\n"
    write_text(path, text)
    print(text)
