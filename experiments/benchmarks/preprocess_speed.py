"""Times `preprocess` on generated logs of each format, beside other ways to count them."""

import glob
import shutil

from absl import app, flags

from amzn_match.storage import digests
from experiments import markdown, options
from experiments.benchmarks.generated_logs import (
    HITS,
    QUERIES,
    generate,
    with_ten_times_the_queries,
)
from experiments.processes import Finished, run_module

_EVENTS = flags.DEFINE_integer("events", 40_000_000, "Events in the plain log.")
_PEERS: dict[str | None, str] = {
    "bare_group_by": "DuckDB, the bare GROUP BY",
    "duckdb_and_writer": "DuckDB and a TFRecordWriter loop",
}
_TRIES = 2
_ATTRIBUTED = {"ubi": "UBI", "ga4_json": "GA4, JSON Lines", "ga4_parquet": "GA4, Parquet"}


def main(_: list[str]) -> None:
    catalog, work, events = options.CATALOG.value, options.work_dir(), _EVENTS.value
    output = work / "preprocessed"

    def measure(logs: str, peer: str | None = None) -> Finished:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir(parents=True)
        digests(glob.glob(logs))  # Every run finds the files in the page cache.
        if peer:
            return run_module("experiments.benchmarks.peer_counts", peer, logs, catalog, output)
        paths = [f"--logs={logs}", f"--catalog={catalog}", f"--data_dir={output}"]
        return run_module("amzn_match.preprocess", *paths)

    plain = generate(catalog, work, "plain", events)
    runs = []
    for peer, title in ({None: "**`preprocess`, plain CSV**"} | _PEERS).items():
        runs.append((title, events, min(measure(plain, peer) for _ in range(_TRIES))))
    tenth = measure(generate(catalog, work, "plain", events // 10), "beam_by_event")
    runs.append(("Beam, one element an event", events // 10, tenth))
    for name, title in _ATTRIBUTED.items():
        logs = generate(catalog, work, name, events // 2)
        runs.append((f"`preprocess`, {title}, with attribution", events // 2, measure(logs)))
    small = generate(catalog, work, "plain", events // 1000)
    runs.append(("`preprocess`, plain CSV", events // 1000, measure(small)))
    large = measure(with_ten_times_the_queries(plain))
    runs.append(("`preprocess`, Parquet, ten times the distinct pairs", events * 10, large))

    usual = events / runs[0][2].seconds
    rows = [
        (
            title,
            f"{size:,}",
            f"{run.seconds:.1f}",
            f"{size / run.seconds:,.0f}",
            f"{size / run.seconds / usual:.2f}",
            "" if run is tenth else f"{run.peak_gb:.2f}",
        )
        for title, size, run in runs
    ]
    markdown.publish(
        options.results_dir() / "preprocess_speed.md",
        "# Preprocessing speed",
        f"Generated events: {QUERIES:,} queries made of title words, each showing {HITS} products. "
        "An event is one product shown, clicked, carted or bought, so a UBI or GA4 row may hold "
        f"{HITS}. A time is that of a whole process, with its imports, and in the first three "
        "rows the better of two. The other scripts write no hold-out, audit or vocabulary.",
        markdown.table(["", "Events", "Seconds", "Events/s", "Relative rate", "Peak GB"], rows),
        markdown.machine("apache-beam", "duckdb", "pyarrow"),
    )


if __name__ == "__main__":
    app.run(main)
